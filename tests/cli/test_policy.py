import json
from pathlib import Path

import pytest

from tests.support.messages import FUNCTION, QUEUE, dead_letter

PARK_TIMEOUTS = '[[policy]]\nerror_code = "TIMEOUT"\naction = "park"\n'


def test_the_budget_is_attempts_times_timeout_plus_the_waits(account):
    account.configure('[[target]]\nmatch = "charge"\nretry = {max_attempts = 6, attempt_timeout = "5s"}')
    charge, others = account.records("policy", "budget")
    assert (charge["target"], charge["waits"]) == ("charge", [0, 0, 1, 1.6, 2.56])
    assert charge["worst_case"] == 35.992  # 6 * 5 + 1 + (1.6 + 2.56) * 1.2
    assert (others["attempts"], others["attempt_timeout"]) == (10, 20)
    assert [each["attempts"] for each in account.records("policy", "budget", FUNCTION, QUEUE)] == [6, 10]
    assert "Worst case    36s: 6 attempts of 5s" in account.redrive("policy", "budget").stdout


def test_check_passes_a_good_file_finds_a_dead_line_and_refuses_a_mistake(account):
    narrower = PARK_TIMEOUTS + 'target = "charge"\n'
    for toml, status, says in [
        (narrower + PARK_TIMEOUTS, 0, "is valid: 2 policy sections"),
        (PARK_TIMEOUTS + narrower, 1, "[[policy]] 2 never applies"),
        ("retry.jiter = 0.1", 2, 'did you mean "jitter"?'),
    ]:
        account.configure(toml)
        result = account.redrive("policy", "check")
        assert result.exit_code == status
        assert says in result.output


def test_a_change_is_tried_on_stored_letters_or_on_a_file(account):
    messages = [dead_letter("TIMEOUT"), dead_letter("TIMEOUT"), dead_letter("THROTTLING")]
    account.triage(*messages)
    Path("new.toml").write_text(PARK_TIMEOUTS)
    Path("messages.json").write_text(json.dumps([each.to_wire() for each in messages]))
    for source in ((), ("messages.json",)):
        changes = account.records("policy", "test", "new.toml", *source)
        assert [(each["was"], each["action"]) for each in changes] == [("redrive", "park")] * 2
        assert (
            "2 of 3 decisions would change" in account.redrive("policy", "test", "new.toml", *source).stdout
        )
    assert account.totals() == {"waiting": 3}


@pytest.mark.parametrize(
    ("first", "second", "overlap"),
    [
        ("shop/payment-*", "*-taken", True),
        ("shop/orders", "orders", True),
        ("shop/pay-*", "shop/ship-*", False),
    ],
)
def test_check_says_which_of_two_teams_gets_a_source_that_both_match(account, first, second, overlap):
    account.configure(f'[[team]]\nname = "a"\nrules = "{first}"\n[[team]]\nname = "b"\nrules = "{second}"')
    assert ("The first, a, gets" in " ".join(account.redrive("policy", "check").output.split())) == overlap
