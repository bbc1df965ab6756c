import json
import logging
import shlex
import time
from datetime import UTC, datetime

import boto3
import pytest
from botocore.exceptions import ClientError

from lambdas import runtime
from tests.support.messages import (
    DESTINATION,
    FUNCTION,
    QUEUE,
    SIBLING,
    arn,
    dead_letter,
    denial,
    destination_record,
    event,
    message,
)

MARKER = "Zq7xSecret"


def test_an_alert_says_what_how_many_since_when_why_and_what_to_run(account):
    account.triage(*(dead_letter("NO_PERMISSIONS", denial()) for _ in range(3)))
    account.sweep()
    (alert,) = account.alerts()
    (incident,) = account.records("status")[0]["incidents"]
    text = " ".join(alert["Message"].split())
    assert alert["Subject"] == "[critical] Redrive: 3 letters held (denied) for sqs:fulfilment"
    assert (
        "Nothing in the resource policy of sqs:fulfilment lets events.amazonaws.com call sqs:SendMessage"
        in text
    )
    assert f"Since: {incident['since']}" in text
    attributes = {name: each["Value"] for name, each in alert["MessageAttributes"].items()}
    assert attributes.items() >= {"severity": "critical", "cause": "denied", "target": QUEUE}.items()

    show, retry = (shlex.split(line)[1:] for line in alert["Message"].splitlines() if "  redrive " in line)
    assert incident["id"] in account.redrive(*show).stdout
    assert "Retry 3 letters?" in account.redrive(*retry, input="n\n").stderr


def test_a_hostile_name_stays_text_in_the_subject_the_chat_and_the_command(account):
    chat = account.sns.create_topic(Name="chat")["TopicArn"]
    account.sns.subscribe(TopicArn=chat, Protocol="sqs", Endpoint=(inbox := account.create_queue("chat")))
    account.configure(f'alerts.chat_topic_arn = "{chat}"')
    account.triage(dead_letter("NO_RESOURCE", target=arn("sqs", "<!channel>```@here$(reboot)" + "x" * 200)))
    account.sweep()
    (alert,), (wrapped,) = account.alerts(), account.bodies(inbox)
    assert len(alert["Subject"]) == 99
    assert not any("reboot" in line for line in alert["Message"].splitlines() if "  redrive " in line)
    card = json.loads(json.loads(wrapped)["Message"])
    assert (card["version"], card["source"], card["content"]["description"].count("`")) == (
        "1.0",
        "custom",
        6,
    )
    assert not any(live in json.dumps(card, ensure_ascii=False) for live in ("<!", "@here"))


def test_an_alert_that_sns_refused_is_sent_by_the_next_sweep(account):
    def down(name, request, call):
        if name == "Publish":
            raise ClientError({"Error": {"Code": "InternalError"}}, name)
        return call()

    account.triage(dead_letter("NO_PERMISSIONS", denial()), dead_letter(target=SIBLING))
    healthy, account.intercept = account.intercept, down
    with pytest.raises(ExceptionGroup):
        account.sweep()
    account.intercept = healthy
    account.wait(2)
    assert len(account.alerts()) == 1


@pytest.mark.parametrize(("dimensions", "mended"), [({"EventBusName": "shop"}, True), ({}, False)])
def test_looks_mended_reads_the_metrics_of_the_rule_on_its_own_bus(account, dimensions, mended):
    account.triage(dead_letter("NO_PERMISSIONS", denial()))
    account.clock.shift(600)
    named = [{"Name": name, "Value": value} for name, value in {**dimensions, "RuleName": "placed"}.items()]
    boto3.client("cloudwatch").put_metric_data(
        Namespace="AWS/Events",
        MetricData=[
            {
                "MetricName": name,
                "Dimensions": named,
                "Value": value,
                "Timestamp": datetime.fromtimestamp(at, UTC),
            }
            for name, value in {
                "TriggeredRules": 3,
                "InvocationAttempts": 6,
                "SuccessfulInvocationAttempts": 6,
            }.items()
            for at in range(int(time.time()) - 600, int(time.time()) + 240, 60)
        ],
    )
    account.wait(4)
    assert any("working again" in alert["Subject"] for alert in account.alerts()) == mended
    assert ("working again" in account.redrive("status").stdout) == mended


def test_a_marker_in_payloads_replies_and_exceptions_reaches_no_log_metric_or_alert(account, capsys):
    lines = []
    handler = logging.Handler()
    handler.emit = lambda record: lines.append(runtime.logger.registered_formatter.format(record))
    runtime.logger.addHandler(handler)
    account.add_function()

    def quoting(name, request, call):
        if name == "SendMessageBatch":
            code = "RequestThrottled" if account.count(name) == 1 else "InvalidMessageContents"
            return {
                "Failed": [
                    {"Id": e["Id"], "Code": code, "Message": e["MessageBody"]} for e in request["Entries"]
                ]
            }
        if name == "Invoke" and request["FunctionName"] == FUNCTION:
            raise ClientError({"Error": {"Code": "InvalidRequestContentException", "Message": MARKER}}, name)
        return call()

    account.intercept = quoting
    body = event({"card": MARKER}, id=MARKER, source=MARKER, detail_type=MARKER)
    reply = f"ApiDestination returned HTTP status 400 with payload: {denial(MARKER, f'sqs:{MARKER}')}"
    account.triage(
        dead_letter(body=body),
        dead_letter(body=body, target=FUNCTION),
        dead_letter("INVALID_PARAMETER", reply, body=body, target=DESTINATION),
        dead_letter("INVALID_PARAMETER", f"Value {MARKER} is invalid.", body=body, target=SIBLING),
        dead_letter("INVALID_JSON", body=f"{{{MARKER}", target=SIBLING),
        destination_record(body, errorType="KeyError", errorMessage=MARKER, stackTrace=[MARKER]),
        message(body, {"RequestID": "r", "ErrorCode": "200", "ErrorMessage": MARKER}),
        message(MARKER, {MARKER: MARKER}),
    )
    account.wait(2)
    runtime.logger.removeHandler(handler)

    metrics, alerts = capsys.readouterr().out, account.alerts()
    assert account.totals() == {"parked": 8}
    assert len(alerts) == 8
    assert '"Heartbeat"' in metrics
    assert '"Throttled"' in metrics
    (throttled,) = (record for record in map(json.loads, lines) if record["message"] == "throttled")
    assert account.records("show", throttled["letters"][0])[0]["target"] == QUEUE
    assert throttled["incident"].startswith("i-")
    assert MARKER.lower() not in f"{lines}{metrics}{alerts}{account.ledger.incidents()}".lower()
