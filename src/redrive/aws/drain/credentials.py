"""A worker signs with the main process's credentials, so that nobody is asked twice for an MFA code."""

from botocore.credentials import CredentialProvider, Credentials, ReadOnlyCredentials

from redrive.aws.transport.session import Session


class SharedCredentials(Credentials):
    """Credentials that another process renews."""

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


class _Provider(CredentialProvider):
    """Gives botocore the shared credentials."""

    METHOD = "shared"

    def __init__(self, credentials: Credentials) -> None:
        super().__init__()
        self._shared = credentials

    def load(self) -> Credentials:
        return self._shared
