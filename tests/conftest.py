import functools
import gc
import json
import marshal
import os
import signal

import pytest
from botocore.loaders import JSONFileLoader

_read_file = JSONFileLoader().load_file


@functools.cache
def _marshalled(path):
    return marshal.dumps(json.loads(json.dumps(_read_file(path))))


# Parsing the service models again for each session, and collecting them, would take a third of the time of
# a test on moto. Each session gets a copy, since botocore changes what it loads.
JSONFileLoader.load_file = lambda self, path: marshal.loads(_marshalled(path))
gc.set_threshold(50_000)

# A shell starts a background job with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "e2e" or {"moto", "sqs"} & set(item.fixturenames):
            item.add_marker(pytest.mark.emulator)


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

    from tests.simulation.scheduler import START
    from tests.support.account import Account

    # The sweep and retention go by the minute and the day, so every run starts at the same time.
    with time_machine.travel(START) as clock:
        yield Account(monkeypatch, tmp_path, clock)


@pytest.fixture
def sqs(no_aws, tmp_path, monkeypatch):
    from tests.support.loopback import Sqs

    monkeypatch.chdir(tmp_path)
    server = Sqs()
    yield server
    server.close()
