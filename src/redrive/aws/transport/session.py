"""A boto3 session whose clients can leave the sending to `Connections`."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, cast

import boto3
import botocore.session
from botocore.config import Config
from botocore.credentials import (
    CredentialProvider,
    CredentialResolver,
    Credentials,
    ReadOnlyCredentials,
    RefreshableCredentials,
)
from botocore.exceptions import BotoCoreError, CredentialRetrievalError
from botocore.hooks import HierarchicalEmitter
from botocore.loaders import create_loader

# Or each session would parse the endpoints and models again, at a tenth of a second of CPU.
_shared_loader = cache(create_loader)


class _Events(HierarchicalEmitter):
    """A request goes to `before-send` handlers only until one has answered it, so it is never sent twice."""

    def emit(self, event_name: str, **kwargs: Any) -> list[Any]:
        if event_name.startswith("before-send."):
            return [self.emit_until_response(event_name, **kwargs)]
        return list(super().emit(event_name, **kwargs))


@contextmanager
def _as_credential_error(provider: str) -> Iterator[None]:
    """botocore lets out Python's own errors for expired keys, a missing file or a bad credential_process."""
    try:
        yield
    except BotoCoreError:
        raise
    except (RuntimeError, OSError, ValueError) as error:
        raise CredentialRetrievalError(provider=provider, error_msg=error) from None


class _GuardedCredentials:
    """Credentials that refresh, and fail to do so only with botocore's errors, which every caller handles."""

    def __init__(self, credentials: RefreshableCredentials) -> None:
        self._credentials = credentials

    def __getattr__(self, name: str) -> Any:
        with _as_credential_error(self._credentials.method):
            return getattr(self._credentials, name)

    def get_deferred_property(self, name: str) -> Callable[[], Any]:
        return lambda: getattr(self, name, None)

    def get_frozen_credentials(self) -> ReadOnlyCredentials:
        with _as_credential_error(self._credentials.method):
            return self._credentials.get_frozen_credentials()


class _BotocoreSession(botocore.session.Session):
    """Gives `_GuardedCredentials` to every client."""

    def get_credentials(self) -> Credentials | None:
        with _as_credential_error("your AWS settings"):
            found = super().get_credentials()
        if isinstance(found, RefreshableCredentials):
            return cast(Credentials, _GuardedCredentials(found))
        return found


class Session(boto3.Session):
    """Takes what `boto3.Session` takes."""

    def __init__(self, *credentials: str | None, **settings: Any) -> None:
        self._botocore = _BotocoreSession(event_hooks=_Events())
        self._botocore.lazy_register_component(
            "data_loader", lambda: _shared_loader(self._botocore.get_config_variable("data_path"))
        )
        super().__init__(*credentials, botocore_session=self._botocore, **settings)  # type: ignore[arg-type,misc]

    def take_credentials_from(self, provider: CredentialProvider) -> None:
        """In place of the usual chain. Call it before any client is made."""
        self._botocore.register_component("credential_provider", CredentialResolver([provider]))

    def limit_sign_in(self, timeout: float, attempts: int) -> None:
        """botocore makes its own clients for STS and SSO, which would wait five minutes for an answer."""
        self._botocore.set_default_client_config(
            Config(
                connect_timeout=timeout,
                read_timeout=timeout,
                retries={"mode": "standard", "total_max_attempts": attempts},
            )
        )

    @property
    def ca_bundle(self) -> str | None:
        """From the same settings as botocore's own. None means botocore's bundle."""
        configured: str | None = self._botocore.get_config_variable("ca_bundle")
        return configured or os.environ.get("REQUESTS_CA_BUNDLE")
