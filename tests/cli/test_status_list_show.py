import time

import pytest

from tests.support.messages import QUEUE, SIBLING, dead_letter, denial, event


@pytest.fixture
def shop(account):
    account.triage(
        dead_letter(body=event({"order": 8812}, at=time.time() - 7200), target=SIBLING),
        dead_letter("NO_PERMISSIONS", denial(), body=event({"order": 1, "city": "Genève"})),
        dead_letter("NO_PERMISSIONS", denial(), body='"order 8812 shipped"'),
        dead_letter("INVALID_JSON", "Invalid \x1b[2J input", body='{"a":[bold]\x1b]0;owned\x07\u202e}'),
    )
    account.sweep()
    return account


def test_status_adds_up_and_puts_the_most_urgent_first(shop):
    (status,) = shop.records("status")
    numbers = [status[key] for key in ("received", "waiting", "held", "parked", "delivered", "discarded")]
    assert numbers == [4, 0, 2, 1, 1, 0]
    incidents = [(each["target"], each["cause"], each["count"]) for each in status["incidents"]]
    assert incidents == [(QUEUE, "denied", 2), (QUEUE, "rejected", 1)]
    assert len(shop.records("status", "--all")[0]["incidents"]) == 3


@pytest.mark.parametrize(
    ("selectors", "states"),
    [
        ((), "held held parked delivered"),
        (("--state", "PARKED", "--state", "delivered"), "parked delivered"),
        (("--cause", "denied"), "held held"),
        (("--target", "analytics"), "delivered"),
        (("--since", "1h"), "held held parked"),
        (("--until", "90 minutes ago"), "delivered"),
        (("--contains", "8812"), "held delivered"),
        (("--contains", "Genève"), "held"),
        (("--where", "detail.order > `100`"), "delivered"),
        (("--limit", "3"), "held held parked"),
        (("--contains", "8812", "--limit", "1"), "held"),
    ],
)
def test_list_selects(shop, selectors, states):
    assert " ".join(each["state"] for each in shop.records("list", *selectors)) == states


def test_an_empty_answer_says_that_successes_are_not_tracked(shop):
    result = shop.redrive("list", "--contains", "9999")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "successes are not tracked" in " ".join(result.stderr.split())


def test_show_takes_the_start_of_an_id(shop):
    (listed,) = shop.records("list", "--state", "delivered")
    (letter,) = shop.records("show", listed["id"][:8].upper())
    assert '"order": 8812' in letter["payload"]
    assert [step["state"] for step in letter["history"]] == ["waiting", "delivered"]
    assert shop.records("show", listed["incident"][:8])[0]["delivered"] == 1
    assert shop.records("list", "--incident", listed["incident"][2:9]) == [listed]


def test_a_payload_cannot_drive_the_terminal(shop):
    shown = shop.redrive("show", shop.records("list", "--state", "parked")[0]["id"]).stdout
    assert r'{"a":[bold]\u001b]0;owned\u0007\u202e}' in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize("command", ["status", "list", "--help"])
def test_output_fits_80_columns(shop, command):
    assert max(map(len, shop.redrive(command).stdout.splitlines())) <= 80


@pytest.mark.parametrize(
    ("arguments", "status", "says"),
    [
        (("status", "--region", "eu-west-1"), 1, "No Redrive deployment named 'default' is in eu-west-1"),
        (("status", "--deployment", "prod"), 1, "No Redrive deployment named 'prod'"),
        (("status", "--profile", "absent"), 2, "aws configure list-profiles"),
        (("list", "--where", "detail.["), 2, "not JMESPath"),
        (("list", "--since", "01/02/2027"), 2, "write a time like 2h"),
        (("list", "--incident", "i-zz"), 2, "No incident has an id that starts with 'i-zz'"),
        (("show", "i-"), 2, "Give more of the id"),
        (("show", "ab"), 2, "at least four characters"),
        (("stauts",), 2, "No such command"),
    ],
)
def test_trouble_gets_one_line_with_the_remedy(shop, arguments, status, says):
    result = shop.redrive(*arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (status, "", 1)
    assert says in result.stderr
