"""Credentials that can be replaced under clients that are already using them."""

from botocore.credentials import CredentialProvider, Credentials, ReadOnlyCredentials

from redrive.aws.transport.session import Session


class SharedCredentials(Credentials):
    """The credentials that drain's main process gives a worker, so that nobody is asked twice for MFA."""

    def __init__(self, first: ReadOnlyCredentials) -> None:
        super().__init__(first.access_key or "", first.secret_key or "", first.token)
        self._latest = first

    def renew(self, latest: ReadOnlyCredentials) -> None:
        self._latest = latest

    def get_frozen_credentials(self) -> ReadOnlyCredentials:
        """It is called for each request that is signed."""
        return self._latest

    def session(self, profile: str | None, region: str) -> Session:
        """A session with these credentials, and the profile's other settings."""
        session = Session(profile_name=profile, region_name=region)
        session.take_credentials_from(_Provider(self))
        return session


class ReloadableCredentials(SharedCredentials):
    """A profile's credentials, which can be read again. botocore reads a file of keys only once."""

    def __init__(self, source: Credentials, profile: str | None) -> None:
        super().__init__(source.get_frozen_credentials())
        self._source, self._profile = source, profile

    def reload(self) -> None:
        self._source = Session(profile_name=self._profile).get_credentials() or self._source

    def get_frozen_credentials(self) -> ReadOnlyCredentials:
        return self._source.get_frozen_credentials()


class _Provider(CredentialProvider):
    """Gives botocore the shared credentials."""

    METHOD = "shared"

    def __init__(self, credentials: Credentials) -> None:
        super().__init__()
        self._shared = credentials

    def load(self) -> Credentials:
        return self._shared
