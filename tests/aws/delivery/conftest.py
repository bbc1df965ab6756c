import pytest

from redrive.aws.events import rules
from redrive.aws.transport.session import Session
from tests.aws.delivery.harness import Endpoint, Harness, StubbedClients


@pytest.fixture(scope="session")
def endpoint():
    with Endpoint() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def sessions():
    """Holds one boto3 session for all tests, since loading the services' models is most of their time."""
    return {}


@pytest.fixture
def harness(no_aws, monkeypatch, endpoint, sessions):
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint.url)
    if not sessions:
        sessions["boto3"] = Session()
    endpoint.clients = StubbedClients(sessions["boto3"])
    harness = Harness(endpoint.clients)
    monkeypatch.setattr(rules, "look_up", harness.rule)
    return harness
