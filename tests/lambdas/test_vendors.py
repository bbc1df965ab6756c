import json
import logging

import boto3
import pytest

from lambdas import runtime
from redrive.aws.alerts import webhooks
from redrive.core.incidents.channels import ChannelError, ChannelFailure
from tests.support import vendors
from tests.support.messages import arn, dead_letter, denial, event
from tests.support.vendors import HANG, ROUTING_KEY


@pytest.fixture
def pagerduty():
    yield (vendor := vendors.PagerDuty())
    vendor.close()


@pytest.fixture
def slack():
    yield (vendor := vendors.Slack())
    vendor.close()


@pytest.fixture
def connect(account, pagerduty, slack, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def connect(section="[alerts]", key=ROUTING_KEY, address=slack.url):
        secrets = boto3.client("secretsmanager")
        secrets.create_secret(Name="redrive/pagerduty", SecretString=key)
        secrets.create_secret(Name="redrive/slack", SecretString=address)
        account.configure(
            f'{section}\npagerduty_secret = "redrive/pagerduty"\npagerduty_url = "{pagerduty.url}"\n'
            'slack_secret = "redrive/slack"'
        )

    return connect


TEAM = '[[team]]\nname = "payments"\nrules = ["*"]'


def denied(**how):
    return dead_letter("NO_PERMISSIONS", denial(), **how)


def discard_all(account):
    account.records("discard", "--state=held", "--yes", "--no-wait")
    account.sweep()


def test_one_incident_is_one_page_which_closes_itself(account, connect, pagerduty, slack):
    connect()
    account.triage(denied())
    account.sweep()
    account.triage(*(denied() for _ in range(20)))
    account.wait(3)
    (incident,) = account.ledger.incidents()
    assert (pagerduty.pages, len(pagerduty.requests)) == (1, 2)
    page = pagerduty.open[incident.id]
    assert (page["severity"], page["summary"].endswith("for sqs:fulfilment")) == ("critical", True)
    assert f"redrive retry --incident {incident.id}" in page["custom_details"]["Then"]

    discard_all(account)
    account.wait(1)
    assert pagerduty.open == {}
    titles = [message["blocks"][0]["text"]["text"] for message in slack.messages]
    assert [title.split()[0] for title in titles] == ["[critical]", "[critical]", "[info]"]


def assert_drill_asks(account, warning):
    account.add_drill()
    for answer, status in (("n\n", 1), ("", 2)):
        result = account.redrive("drill", "--timeout=1s", input=answer)
        said = " ".join(result.stderr.split())
        assert warning in said
        assert (result.exit_code, "Nothing was changed" in said) == (status, True)
    assert account.count("PutEvents") == 0

    account.redrive("drill", "--yes", "--timeout=1s")
    assert account.count("PutEvents") == 1


def test_a_drill_names_whom_it_would_page_and_asks_first(account, connect):
    connect(TEAM)
    assert_drill_asks(account, "It pages the PagerDuty service of team payments, which can wake")


def test_a_drill_asks_when_it_cannot_know_whom_it_would_page(account):
    account.dispatch_answers = None
    assert_drill_asks(account, "So the drill may page someone")


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_a_drill_says_that_a_deployment_is_missing_before_it_asks(account, connect, options):
    connect(TEAM)
    result = account.redrive("drill", *options)
    assert (result.exit_code, "Check --region" in result.stderr) == (1, True)
    assert "It pages" not in result.stderr


def test_a_storm_is_a_page_for_each_incident_and_one_message(account, connect, pagerduty, slack):
    connect()
    account.triage(*(denied(target=arn("sqs", f"queue-{n}")) for n in range(12)))
    account.sweep()
    assert (pagerduty.pages, len(slack.messages)) == (12, 1)


def test_slack_gets_one_message_a_second_and_a_name_is_never_markup(account, connect, slack):
    connect()
    hostile = "<!channel>*bold*&amp;:smile:" + "x" * 200
    account.triage(*(dead_letter("NO_RESOURCE", target=arn("sqs", f"{n}{hostile}")) for n in range(3)))
    account.sweep()
    assert len(slack.messages) == len(slack.requests) == 3
    for message in slack.messages:
        assert "<" not in message["text"]
        assert '"type": "mrkdwn"' not in json.dumps(message)
        assert '"text": "redrive show i-' in json.dumps(message)


@pytest.mark.parametrize("vendor", ["pagerduty", "slack"])
@pytest.mark.parametrize("answer", [HANG, (500, "rollup_error"), (429, ""), (403, "action_prohibited")])
def test_a_refused_alert_comes_later_and_delays_no_other(
    account, connect, request, monkeypatch, vendor, answer
):
    monkeypatch.setattr(webhooks, "TIMEOUT", 0.3)
    connect()
    failing, other = map(request.getfixturevalue, sorted(("pagerduty", "slack"), key=vendor.__ne__))
    failing.scripted = [answer]
    account.triage(denied())
    with pytest.RaisesGroup(ChannelError):  # So that the sweep's alarm goes off if it lasts.
        account.sweep()
    assert (len(other.requests), len(account.alerts())) == (1, 1)
    assert list(account.records("status")[0]["failing_channels"]) == [vendor]

    account.wait(2)
    assert (len(failing.requests), len(other.requests), account.alerts()) == (2, 1, [])
    assert account.records("status")[0]["failing_channels"] == {}


def test_a_channel_is_left_alone_for_as_long_as_it_asks(account, connect, slack):
    connect(TEAM)
    slack.scripted = [(429, "rate_limited", {"Retry-After": "150"})]
    account.triage(denied())
    account.sweep()
    account.wait(2)
    assert len(slack.requests) == 1
    account.wait(1)
    assert len(slack.messages) == 1


def test_an_incident_does_not_wait_for_channels_that_ask_for_a_long_rest(account, connect, pagerduty, slack):
    connect(TEAM)
    for vendor in (pagerduty, slack):
        vendor.scripted = [(429, "rate_limited", {"Retry-After": "900"})]
    account.triage(denied())
    account.wait(2)
    assert "open" in [each["MessageAttributes"]["news"]["Value"] for each in account.alerts()]


def test_a_teams_dead_channels_are_reported_once_and_its_incidents_go_to_the_main_ones(
    account, connect, slack
):
    connect(TEAM, key="f" * 32, address=f"{slack.origin}/services/revoked")
    account.triage(denied())
    account.wait(5)
    assert account.alerts() == []
    account.wait(10)
    alerts = account.alerts()
    assert sorted(each["MessageAttributes"]["news"]["Value"] for each in alerts) == [
        "channel failing",
        "channel failing",
        "open",
    ]
    assert {each["MessageAttributes"]["team"]["Value"] for each in alerts} == {"payments"}
    assert "Slack answered 404 no_service" in " ".join(" ".join(each["Message"] for each in alerts).split())


@pytest.mark.parametrize("remedy", ["a new secret", "no such channel"])
def test_the_page_about_a_failing_channel_survives_a_refusal_and_closes_itself(
    account, connect, pagerduty, slack, remedy
):
    connect(address="revoked")
    main = f'[alerts]\npagerduty_secret = "redrive/pagerduty"\npagerduty_url = "{pagerduty.url}"\n'
    team = f'{main}{TEAM}\ntopic_arn = "{account.sns.create_topic(Name="payments")["TopicArn"]}"\n'
    account.configure(f'{team}slack_secret = "redrive/slack"')
    pagerduty.scripted = [(500, "")]
    account.triage(denied())
    account.wait(10)
    assert (len(pagerduty.open), len(pagerduty.requests), len(account.alerts())) == (1, 2, 1)

    if remedy == "a new secret":
        boto3.client("secretsmanager").put_secret_value(SecretId="redrive/slack", SecretString=slack.url)
    else:
        account.configure(team)
    account.wait(3)
    assert (pagerduty.open, account.ledger.read(ChannelFailure)) == ({}, [])
    assert [each["MessageAttributes"]["news"]["Value"] for each in account.alerts()] == ["resolved"]


def test_a_page_that_two_teams_share_stays_open_until_both_have_finished(account, connect, pagerduty):
    connect()
    service = f'pagerduty_secret = "redrive/pagerduty"\npagerduty_url = "{pagerduty.url}"\n'
    account.configure("".join(f'[[team]]\nname = "{name}"\nrules = "{name}"\n{service}' for name in "ab"))
    account.triage(*(denied(rule=arn("events", f"rule/{name}")) for name in "ab"))
    account.sweep()
    for team, still_open in (("a", 1), ("b", 0)):
        account.records("discard", f"--team={team}", "--yes", "--no-wait")
        account.wait(2)
        assert len(pagerduty.open) == still_open


def test_a_listener_that_hangs_is_tried_once_a_sweep_however_many_channels_fail(
    account, connect, pagerduty, monkeypatch
):
    monkeypatch.setattr(webhooks, "TIMEOUT", 0.3)
    connect()
    main = f'[alerts]\npagerduty_secret = "redrive/pagerduty"\npagerduty_url = "{pagerduty.url}"\n'
    topic = account.sns.create_topic(Name="teams")["TopicArn"]
    channels = f'topic_arn = "{topic}"\nslack_secret = "missing"\n'
    account.configure(
        main + "".join(f'[[team]]\nname = "t{n}"\nrules = "r{n}"\n{channels}' for n in range(12))
    )
    account.triage(*(denied(rule=arn("events", f"rule/r{n}")) for n in range(12)))
    pagerduty.scripted = [HANG]
    for _ in range(7):
        if not pagerduty.requests:
            account.wait(1)
    assert len(pagerduty.requests) == 1
    account.wait(2)
    assert (len(pagerduty.open), len(account.alerts())) == (12, 12)


@pytest.mark.parametrize("saved", ["{}\n", " {} ", '{{"key": "{}"}}', '"{}"', "\ufeff{}\r\n"])
def test_a_secret_works_as_people_save_it(account, connect, pagerduty, slack, saved):
    connect(key=saved.format(ROUTING_KEY), address=saved.format(slack.url))
    account.triage(denied())
    account.sweep()
    assert (pagerduty.pages, len(slack.messages)) == (1, 1)


def test_no_secret_or_payload_is_logged_stored_or_sent(account, connect, pagerduty, slack, caplog, capsys):
    connect(TEAM)
    runtime.logger.addHandler(caplog.handler)
    pagerduty.scripted, slack.scripted = [(400, ROUTING_KEY)], [(404, slack.url)]
    with caplog.at_level(logging.INFO):
        account.triage(denied(body=event({"card": "Zq7xPayload"})))
        account.sweep()
        status = " ".join(account.redrive("status").output.split())
        account.wait(2)
    runtime.logger.removeHandler(caplog.handler)
    logged = str([vars(record) for record in caplog.records]) + capsys.readouterr().out + status
    assert "PagerDuty answered 400" in status
    assert "channel failed" in logged
    assert not [secret for secret in (ROUTING_KEY, "Zq7x") if secret in logged]
    assert "Zq7xPayload" not in str(pagerduty.requests + slack.requests)
    assert (pagerduty.pages, len(slack.messages)) == (1, 1)


def test_a_webhook_is_never_sent_in_the_clear(account, connect):
    connect(TEAM, address="http://hooks.invalid/services/T000")
    account.triage(denied())
    account.sweep()
    (problem,) = account.records("status")[0]["failing_channels"].values()
    assert problem == "the secret redrive/slack does not hold an https address"
