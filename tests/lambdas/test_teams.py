import json
import os

import boto3
import pytest
from botocore.exceptions import ClientError

from tests.support.account import NAMES
from tests.support.messages import (
    ACCOUNT,
    DLQ,
    FUNCTION,
    QUEUE,
    RULE,
    arn,
    dead_letter,
    denial,
    destination_record,
)

PAYMENT, PARCEL = arn("events", "rule/shop/payment-taken"), arn("events", "rule/shop/parcel-sent")


@pytest.fixture
def inbox(account):
    """Subscribes to a team's topic, and gives a function that returns what has come."""

    def subscribe(team, **attributes):
        topic = account.sns.create_topic(Name=team)["TopicArn"]
        queue = account.create_queue(f"{team}-{len(attributes)}")
        account.sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=queue, Attributes=attributes)
        return lambda: [summary(json.loads(body)) for body in account.bodies(queue)]

    return subscribe


def summary(alert):
    return tuple(alert["MessageAttributes"][name]["Value"] for name in ("news", "team", "rule"))


def teams(**patterns):
    return "".join(
        f'[[team]]\nname = "{name}"\ntopic_arn = "{arn("sns", name)}"\n{keys}\n'
        for name, keys in patterns.items()
    )


TWO = teams(payments='rules = ["shop/payment-*"]', shipping='rules = ["shop/parcel-*"]')


def denied(rule, target=QUEUE):
    return dead_letter("NO_PERMISSIONS", denial(), rule=rule, target=target)


def crashed(count):
    return [destination_record(errorType="KeyError") for _ in range(count)]


def discard(account, *selectors):
    account.records("discard", *selectors, "--yes", "--no-wait")
    account.sweep()
    account.wait(1)


def test_each_team_hears_of_its_own_incident_and_its_end(account, inbox):
    payments, shipping = inbox("payments"), inbox("shipping")
    account.configure(TWO)
    account.triage(denied(PAYMENT), denied(PARCEL, arn("sqs", "labels")), denied(RULE, arn("sqs", "other")))
    account.sweep()
    assert (payments(), shipping()) == ([("open", "payments", PAYMENT)], [("open", "shipping", PARCEL)])
    assert list(map(summary, account.alerts())) == [("open", "none", RULE)]

    discard(account, "--team=payments")
    assert (payments(), shipping(), account.alerts()) == ([("resolved", "payments", PAYMENT)], [], [])
    assert account.totals() == {"held": 2, "discarded": 1}


def test_two_teams_that_share_a_target_are_both_told_and_each_selects_its_own(account, inbox):
    payments, shipping = inbox("payments"), inbox("shipping")
    account.configure(TWO)
    account.triage(denied(PAYMENT), denied(PARCEL), denied(PARCEL))
    account.sweep()
    assert ([each[:2] for each in payments() + shipping()], account.alerts()) == (
        [("open", "payments"), ("open", "shipping")],
        [],
    )
    counts = [
        len(account.records("list", each)) for each in ("--team=Shipping", "--rule=payment-*", "--team=none")
    ]
    assert counts == [2, 1, 0]
    assert "team payments, shipping" in account.redrive("status").stdout


def test_a_team_that_finishes_first_gets_its_resolution_and_is_told_of_a_return(account, inbox):
    payments, shipping = inbox("payments"), inbox("shipping")
    account.configure(TWO)
    account.triage(denied(RULE), denied(PAYMENT), denied(PARCEL))
    account.sweep()
    (opening,) = account.alerts()
    assert "add --team none." in " ".join(opening["Message"].split())
    payments(), shipping()

    discard(account, "--team=payments", "--team=none")
    assert ([each[:2] for each in payments()], shipping()) == ([("resolved", "payments")], [])
    (resolution,) = account.alerts()
    assert "stays open for 1 letter of team shipping." in " ".join(resolution["Message"].split())
    assert account.records("status")[0]["incidents"][0]["phase"] == "open"

    account.triage(denied(PAYMENT))
    account.wait(1)
    assert payments() == [("regressed", "payments", PAYMENT)]
    shipping()
    discard(account, "--state=held")
    assert [each[:2] for each in payments() + shipping()] == [
        ("resolved", "payments"),
        ("resolved", "shipping"),
    ]
    assert account.alerts() == []


@pytest.mark.parametrize(
    "policy", [{"team": ["payments"]}, {"team": ["shipping"]}, {"rule": [PAYMENT]}, {"rule": [PARCEL]}]
)
def test_a_filter_on_the_main_topic_gets_an_opening_alert_and_its_resolution(account, inbox, policy):
    subscriber = inbox(os.environ["REDRIVE_TOPIC_ARN"].rpartition(":")[2], FilterPolicy=json.dumps(policy))
    account.configure("\n".join(line for line in TWO.splitlines() if "topic_arn" not in line))
    for rule in (PAYMENT, PARCEL):
        account.triage(denied(rule))
        account.wait(1)
    assert {news for news, *_ in subscriber()} == {"open"}

    discard(account, "--state=held")
    assert [news for news, *_ in subscriber()] == ["resolved"]


def test_a_storm_is_one_digest_for_each_team(account, inbox):
    payments, shipping = inbox("payments"), inbox("shipping")
    account.configure(TWO)
    account.triage(*(denied(PAYMENT, arn("sqs", f"a{n}")) for n in range(10)), denied(PARCEL))
    account.sweep()
    assert [team for _, team, _ in payments() + shipping()] == ['["payments"]', "shipping"]


def test_a_pager_that_filters_on_critical_gets_100_parked_letters_and_their_resolution(account, inbox):
    pager = inbox("payments", FilterPolicy='{"severity": ["critical"]}')
    account.configure(teams(payments=f'targets = ["{FUNCTION}"]'))
    account.triage(*crashed(99))
    account.sweep()
    assert pager() == []
    account.triage(*crashed(1))
    account.wait(1)
    assert [each[0] for each in pager()] == ["escalating"]
    discard(account, "--state=parked")
    assert [each[0] for each in pager()] == ["resolved"]


@pytest.mark.parametrize(
    ("toml", "severity"),
    [
        ("", "warning"),
        ("alerts.page_at = 2", "critical"),
        ('[[target]]\nmatch = "*"\nseverity = "critical"', "critical"),
        ('[[team]]\nname = "a"\ntargets = "*"\npage_at = 2', "critical"),
        (
            '[[team]]\nname = "a"\ntargets = "*"\nseverity = "critical"\n'
            '[[target]]\nmatch = "*"\nseverity = "info"',
            "info",
        ),
    ],
)
def test_the_settings_say_how_much_an_incident_matters(account, toml, severity):
    account.configure(toml)
    account.triage(*crashed(2))
    account.sweep()
    assert [each["MessageAttributes"]["severity"]["Value"] for each in account.alerts()] == [severity]


def test_a_team_that_is_removed_leaves_its_incidents_to_the_main_channels(account, inbox):
    inbox("payments")
    account.configure(TWO)
    account.triage(denied(PAYMENT))
    account.sweep()
    account.configure("")
    account.wait(1)
    assert list(map(summary, account.alerts())) == [("open", "payments", PAYMENT)]


def claim(account, **claims):
    name = NAMES.role_parameter(ACCOUNT, DLQ.rpartition(":")[2])
    value = json.dumps({"role": account.role, **claims})
    boto3.client("ssm").put_parameter(Name=name, Value=value, Type="String", Overwrite=True)


def test_a_stacks_claim_comes_before_a_pattern(account):
    account.configure(TWO)
    claim(account, team="shipping", teams={"payments": [FUNCTION, RULE]})
    account.triage(denied(PAYMENT), denied(RULE), *crashed(1))
    owners = {each.sender if each.origin == "rule" else each.origin: each.team for each in account.letters()}
    assert owners == {PAYMENT: "shipping", RULE: "payments", "lambda": "payments"}


def test_a_letter_is_stored_though_the_claims_cannot_be_read(account):
    def refuse(operation, request, call):
        if operation == "GetParameter":
            raise ClientError({"Error": {"Code": "ThrottlingException"}}, operation)
        return call()

    account.configure(TWO)
    account.intercept = refuse
    assert account.triage(denied(PAYMENT)) == []
    assert [each.team for each in account.letters()] == ["payments"]
