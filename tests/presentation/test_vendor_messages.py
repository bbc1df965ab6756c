"""PagerDuty and Slack are told all that an email would say."""

import json

from redrive.core import arn as arns
from redrive.core.deployment.names import Names
from redrive.core.incidents.alert_state import AlertCondition, AlertType, DueAlert, Hold, Obstacles
from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import Cause, Origin, State
from redrive.presentation import alert_text, pagerduty, slack
from tests.support.messages import DLQ, QUEUE, RULE, arn


def incident(state, signature="NO_PERMISSIONS", cause=Cause.DENIED, target=QUEUE):
    made = Incident(DLQ, target, cause, signature, Origin.RULE, RULE)
    made.counts[state] = 3
    return made


def test_a_page_has_the_command_for_every_hold():
    holders = [incident(State.HELD, signature) for signature in ("NO_PERMISSIONS", "FAILED_TO_ASSUME_ROLE")]
    waiting = incident(State.WAITING, "THROTTLING", Cause.THROTTLED)
    obstacles = Obstacles(holds=tuple(Hold(each, 1) for each in holders))
    due = DueAlert(AlertType.OPEN, waiting, (AlertCondition.STALLED,), 0, obstacles=obstacles)

    (event,) = pagerduty.events([due], Names(), arns.of(DLQ))

    assert event["payload"]["custom_details"]["Then"].splitlines() == [
        f"redrive retry --incident {each.id} --region us-east-1" for each in holders
    ]


def test_a_long_digest_reaches_slack_whole():
    targets = (arn("sqs", f"{number:080}") for number in range(45))
    dues = [
        DueAlert(AlertType.OPEN, incident(State.HELD, target=each), (AlertCondition.HELD,), 0)
        for each in targets
    ]
    alert = alert_text.digest(dues, Names())

    blocks = slack.message(alert)["blocks"]

    assert alert.facts[-1] == "and 5 more"
    assert all(row in json.dumps(blocks) for row in alert.facts)
    assert max(len(json.dumps(block)) for block in blocks) < 3500
