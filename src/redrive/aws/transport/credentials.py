"""Credentials that can be replaced under clients that are already using them."""

from botocore.credentials import CredentialProvider, Credentials, ReadOnlyCredentials

from redrive.aws.transport.session import Session


class ReloadableCredentials(Credentials):
    """A profile's credentials, which can be read again. botocore reads a file of keys only once."""

    def __init__(self, source: Credentials, profile: str | None) -> None:
        first = source.get_frozen_credentials()
        super().__init__(first.access_key or "", first.secret_key or "", first.token)
        self._source, self._named_profile = source, profile

    def reload(self) -> None:
        self._source = Session(profile_name=self._named_profile).get_credentials() or self._source

    def get_frozen_credentials(self) -> ReadOnlyCredentials:
        """It is called for each request that is signed."""
        return self._source.get_frozen_credentials()

    def session(self, region: str) -> Session:
        """A session with these credentials, and the profile's other settings."""
        session = Session(profile_name=self._named_profile, region_name=region)
        session.take_credentials_from(_Provider(self))
        return session


class _Provider(CredentialProvider):
    """Gives botocore credentials that are already made."""

    METHOD = "shared"

    def __init__(self, credentials: Credentials) -> None:
        super().__init__()
        self._given = credentials

    def load(self) -> Credentials:
        return self._given
