"""A diagnosis blames what is at fault, whatever the names inside a signature."""

import json

import pytest

from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import Cause, Origin
from redrive.core.letters.signatures import Denial, KnownFailure, RouteCheck
from redrive.presentation.diagnosis import Evidence, diagnose
from tests.support.messages import DESTINATION, DLQ, QUEUE, RULE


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


def denied(*denial, route_check=None):
    signature = f"AccessDenied {Denial('role/deliver', *denial)}"
    signature = route_check.failed_with(signature) if route_check else signature
    return diagnose(Incident(DLQ, QUEUE, Cause.DENIED, signature, Origin.RULE, RULE))


@pytest.mark.parametrize(
    ("failure", "says"),
    [
        (KnownFailure.CONNECTION_DEAUTHORIZED, "refuses the credentials"),
        (KnownFailure.CONNECTION_GONE, "has been deleted"),
        (KnownFailure.CONNECTION_UNROUTABLE, "cannot reach its private API"),
    ],
)
def test_each_failure_of_a_connection_has_its_own_reason(failure, says):
    incident = Incident(DLQ, DESTINATION, failure.cause, failure.signature, Origin.RULE, RULE)
    assert says in diagnose(incident).reason


@pytest.mark.parametrize("evidence", [None, Evidence(exists=True)])
@pytest.mark.parametrize("check", [RouteCheck.RULE, RouteCheck.SCHEDULE])
def test_a_sender_that_is_gone_is_not_blamed_on_the_target(check, evidence):
    signature = check.failed_with("ResourceNotFoundException")
    incident = Incident(DLQ, QUEUE, Cause.MISSING, signature, Origin.RULE, RULE)
    assert diagnose(incident, evidence).reason.startswith("The rule or schedule")


def test_the_right_to_read_a_rule_is_given_on_the_rule():
    diagnosis = denied("events:DescribeRule", route_check=RouteCheck.RULE)
    assert json.loads(diagnosis.exhibits["Statement"])["Resource"] == RULE


def test_a_key_whose_own_policy_refuses_a_role_is_the_one_to_change():
    diagnosis = denied("kms:GenerateDataKey", "resource-based policy")
    assert diagnosis.fix == "Allow it in the policy of the KMS key of sqs:fulfilment."
    statement = json.loads(diagnosis.exhibits["Statement"])
    assert (statement["Principal"], statement["Resource"]) == (
        {"AWS": "arn:aws:iam::123456789012:role/deliver"},
        "*",
    )


def test_an_explicit_denial_reads_well():
    assert denied("sqs:SendMessage", "identity-based policy", True).reason.startswith("An identity-based")
