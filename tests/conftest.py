import os
import time

import pytest


@pytest.fixture
def no_aws(monkeypatch):
    """Fake credentials, and none of the settings of whoever runs the tests."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "REDRIVE_"))]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def moto(no_aws):
    from moto import mock_aws

    with mock_aws(config={"lambda": {"use_docker": False}, "core": {"reset_boto3_session": False}}):
        yield


@pytest.fixture
def account(moto, monkeypatch, tmp_path):
    import time_machine

    from tests.support.account import Account

    with time_machine.travel(time.time()) as clock:
        yield Account(monkeypatch, tmp_path, clock)


@pytest.fixture
def sqs(no_aws, tmp_path, monkeypatch):
    from tests.support.loopback import Sqs

    monkeypatch.chdir(tmp_path)
    server = Sqs()
    yield server
    server.close()
