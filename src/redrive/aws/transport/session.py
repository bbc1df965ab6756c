"""A boto3 session whose clients can leave the sending to `Connections`."""

import os
from typing import Any

import boto3
import botocore.session
from botocore.config import Config
from botocore.credentials import CredentialProvider, CredentialResolver
from botocore.hooks import HierarchicalEmitter


class _Events(HierarchicalEmitter):
    """A request goes to `before-send` handlers only until one has answered it, so it is never sent twice."""

    def emit(self, event_name: str, **kwargs: Any) -> list[Any]:
        if event_name.startswith("before-send."):
            return [self.emit_until_response(event_name, **kwargs)]
        return list(super().emit(event_name, **kwargs))


class Session(boto3.Session):
    """Takes what `boto3.Session` takes."""

    def __init__(self, *credentials: str | None, **settings: Any) -> None:
        self._botocore = botocore.session.Session(event_hooks=_Events())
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
