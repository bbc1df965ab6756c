from pathlib import Path

import pytest

from tests.support.messages import QUEUE, dead_letter

SLOW = '[[target]]\nmatch = "fulfilment"\nrate = 20\n'


def test_a_limit_shows_in_status_and_the_audit_trail_until_it_is_lifted(account):
    account.triage(dead_letter())
    account.records("limit", "fulfilment", "--rate=5", "--reason=migration", "--yes")
    assert account.records("status")[0]["limits"] == [{"target": QUEUE, "rate": 5, "until": None}]
    assert "Limited to 5 a second: sqs:fulfilment (migration)" in account.redrive("status").stdout
    assert account.records("limit", "fulfilment", "--off", "--yes") == [{"lifted": [QUEUE]}]
    account.wait(1)
    assert account.records("status")[0]["limits"] == []
    assert sorted(each["verb"] for each in account.records("list", "--jobs")) == ["limit", "unlimit"]


def test_a_limit_ends_by_itself(account):
    account.records("limit", QUEUE, "--rate=5", "--for=2h", "--yes")
    account.clock.shift(7201)
    assert account.records("status")[0]["limits"] == []


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--rate=50"], "can only lower a rate, and that of sqs:fulfilment is 20 a second"),
        (["--rate=0"], "0.01 or more"),
        (["--rate=5", "--off"], "pass --off alone"),
        ([], "Give a rate"),
    ],
)
def test_a_limit_that_would_not_lower_the_deployed_rate_is_refused(account, options, says):
    account.configure(SLOW)
    Path("other.toml").write_text(SLOW.replace("20", "100"))
    result = account.redrive("limit", QUEUE, *options, "--config=other.toml", "--yes")
    assert (result.exit_code, says in " ".join(result.stderr.split())) == (2, True)


def test_settings_prints_what_is_deployed_and_how_the_file_differs(account):
    account.configure(f"# Deployed.\n{SLOW}")
    Path("mine.toml").write_text('alerts.page_at = 5\n[[Target]]\nRate = 30\nmatch = "fulfilment"')
    result = account.redrive("settings", "--config=mine.toml")
    assert result.stdout == f"# Deployed.\n{SLOW}"
    assert account.records("settings", "--config=mine.toml")[0]["differences"] == [
        {"key": "[[target]] 1: rate", "deployed": "20", "local": "30"},
        {"key": "[alerts]: page_at", "deployed": None, "local": "5"},
    ]
    assert "sets the same" in account.redrive("settings").stderr


def test_the_first_releases_dispatch_cannot_say_its_settings(account):
    account.dispatch_answers = lambda event, context: None
    result = account.redrive("settings")
    assert (result.exit_code, "deploy again" in " ".join(result.stderr.split())) == (1, True)
