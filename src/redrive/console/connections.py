"""The deployments that the console shows, each with what it keeps in memory between requests."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from redrive.aws.clients import Clients
from redrive.aws.operator.deployment import Deployment
from redrive.aws.operator.functions_check import FunctionsCheck
from redrive.aws.transport.credentials import ReloadableCredentials
from redrive.console.drafts import Drafts
from redrive.console.pending import PendingProposals
from redrive.console.search_texts import SearchTexts
from redrive.console.searches import OpenSearches

if TYPE_CHECKING:
    from wsgiref.types import StartResponse, WSGIApplication

NUMBER = "redrive.deployment"  # In a request's environment.


class Connection:
    """One deployment, under credentials that may expire and be renewed while the console runs."""

    def __init__(self, deployment: Deployment) -> None:
        # Kept apart, since the page that says that credentials have expired names the caller too.
        self.caller, self.account = deployment.caller, deployment.identity["Account"]
        source = deployment.clients.session.get_credentials()
        assert source  # They have just been used.
        self._credentials = ReloadableCredentials(source, deployment.profile)
        clients = Clients(self._credentials.session(deployment.region), attempts=3)
        self.deployment = replace(deployment, clients=clients)
        self.functions = FunctionsCheck(self.deployment)
        self.proposals, self.searches, self.drafts = PendingProposals(), OpenSearches(), Drafts()
        self.search_texts = SearchTexts()
        self.credentials_failed = False

    def renew_if_needed(self) -> None:
        """Raises an AWS error while the credentials still do not work."""
        if self.credentials_failed:
            self._credentials.reload()
            renewed = replace(self.deployment)  # A copy has nothing cached.
            self.caller, self.account = renewed.caller, renewed.identity["Account"]
            self.deployment, self.credentials_failed = renewed, False


def root_of(secret_root: str, number: int) -> str:
    return f"{secret_root}/in/{number}" if number else secret_root


def mounted(app: "WSGIApplication", secret_root: str) -> "WSGIApplication":
    """Serves the same pages under each deployment's root, which `url_for` then puts in every link."""
    roots = re.compile(rf"{secret_root}(?:/in/(\d{{1,4}}))?(?=/|$)")

    def application(environment: dict[str, Any], start_response: "StartResponse") -> Iterable[bytes]:
        if root := roots.match(path := environment["PATH_INFO"]):
            environment |= {
                "SCRIPT_NAME": root[0],
                "PATH_INFO": path[root.end() :],
                NUMBER: int(root[1] or 0),
            }
        return app(environment, start_response)

    return application
