"""A name inside a signature must not change the diagnosis."""

import json

import pytest

from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import Cause, Origin
from redrive.presentation.diagnosis import diagnose
from tests.support.messages import DLQ, QUEUE, RULE


@pytest.mark.parametrize("name", ["db-connection-role", "HOP_DETECTED", "ZeroReservedConcurrency", "plain"])
def test_a_role_that_lacks_its_permission_gets_the_statement_whatever_its_name(name):
    signature = f"NO_PERMISSIONS role/{name} may not sqs:sendmessage"
    diagnosis = diagnose(Incident(DLQ, QUEUE, Cause.DENIED, signature, Origin.RULE, RULE))
    assert diagnosis.reason == f"Nothing in the policy of role/{name} lets role/{name} call sqs:SendMessage."
    statement = {"Effect": "Allow", "Action": "sqs:SendMessage", "Resource": QUEUE}
    assert json.loads(diagnosis.exhibits["Statement"]) == statement


@pytest.mark.parametrize("error", ["connectionError", "EVENT_DECRYPTION_FAILURE", "INVALID_JSON"])
def test_a_handler_that_throws_is_blamed_whatever_it_calls_its_error(error):
    incident = Incident(DLQ, QUEUE, Cause.CRASHED, f"handler raised {error}", Origin.LAMBDA, "")
    assert diagnose(incident).reason.startswith("The function ran and its handler threw")
