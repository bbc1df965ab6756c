"""Stored text is read back as the value that wrote it, whatever names stand inside it."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from redrive.core.jobs.outcomes import Ending, JobStatus, Outcome, OutcomeType
from redrive.core.letters.enums import Exhausted
from redrive.core.letters.reasons import Reason
from redrive.core.letters.signatures import Denial, HttpProblem, KnownFailure, RouteCheck, Signature
from redrive.core.policy import classify

# Names that hold the words which a search for a substring would trip on.
AWKWARD = ["role/db-connection-role", "role/HOP_DETECTED", "role/max_age", "arn:aws:iam::1:user/INVALID_JSON"]


def built(**parts):
    return st.fixed_dictionaries(parts).map(lambda chosen: Signature(**chosen))


names = st.from_regex(r"[A-Z][A-Za-z_.]{4,20}", fullmatch=True)
denials = st.builds(
    Denial,
    st.sampled_from([*AWKWARD, "events.amazonaws.com"]),
    st.just("sqs:SendMessage"),
    st.just(""),
    st.just(False),
) | st.builds(
    Denial,
    st.sampled_from(AWKWARD),
    st.just("kms:Decrypt"),
    st.sampled_from(["identity-based policy", "VPC endpoint policy"]),
    st.booleans(),
)
checks, statuses = st.none() | st.sampled_from(RouteCheck), st.integers(100, 599).map(str)
codes = names | st.sampled_from(["no error code", "unnamed error"])
signatures = st.one_of(
    built(route_check=checks, code=codes, service_error=st.just("") | names, denial=st.none() | denials),
    built(route_check=checks, code=st.just("") | codes, http_status=statuses, denial=st.none() | denials),
    built(route_check=checks, code=codes, http_problem=st.sampled_from(HttpProblem)),
    built(route_check=checks, known=st.sampled_from(KnownFailure)),
    built(forbidden_region=st.just("eu-west-1")),
)


@given(signatures)
def test_a_signature_is_read_back_as_its_parts(signature):
    assert Signature.read(str(signature)) == signature


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("THROTTLING", Signature(code="THROTTLING")),
        ("UNKNOWN HTTP 403", Signature(code="UNKNOWN", http_status="403")),
        ("the rule is disabled", Signature(known=KnownFailure.RULE_DISABLED)),
        ("failed precondition: residency forbids us-east-1", Signature(forbidden_region="us-east-1")),
        (
            "looking up the rule: AccessDenied role/x may not events:DescribeRule "
            "(no session policy allows it)",
            Signature(
                RouteCheck.RULE,
                "AccessDenied",
                denial=Denial("role/x", "events:DescribeRule", "session policy"),
            ),
        ),
        ("handler raised connectionError", Signature()),
        ("handler raised ZeroReservedConcurrency", Signature()),
        ("it says the rule is disabled", Signature()),
    ],
)
def test_the_signatures_of_release_0_1_0_are_read(text, parts):
    assert Signature.read(text) == parts


def test_a_denial_keeps_its_bytes():
    message = (
        "User: arn:aws:sts::111122223333:assumed-role/db-connection-role/s is not authorized to perform: "
        "sqs:sendmessage on resource: q with an explicit deny in a service control policy"
    )
    signature = classify.of_rule("NO_PERMISSIONS", message, Exhausted.NONE, http=False).signature
    expected = (
        "NO_PERMISSIONS role/db-connection-role may not sqs:sendmessage (service control policy denies it)"
    )
    assert signature == expected


@pytest.mark.parametrize("reason", Reason)
@pytest.mark.parametrize("value", ["7", "max_age", Reason.MANUAL_MODE.text(), *AWKWARD])
def test_a_reason_is_read_back_as_itself(reason, value):
    text = reason.text(**dict.fromkeys(re.findall(r"{(\w+)}", reason.value), value) | {"origin": "sns"})
    assert Reason.read(text) is reason


def test_a_reason_inside_other_text_is_not_that_reason():
    assert Reason.read("role/max_age may not sqs:SendMessage") is None
    assert Reason.read(f"{Reason.MANUAL_MODE.text()}, or so") is None
    quoting = Reason.REDELIVERY_FAILED.text(error=Reason.NEXT_FAILURE_UNSEEN.text(origin="sns"))
    assert Reason.read(quoting) is Reason.REDELIVERY_FAILED


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("delivered", Outcome(OutcomeType.DELIVERED)),
        ("failed: redelivery failed with X: no", Outcome(OutcomeType.FAILED, "redelivery failed with X: no")),
        ("not sent: the rule is disabled", Outcome(OutcomeType.NOT_SENT, "the rule is disabled")),
        ("teleported: far", Outcome(None, "teleported: far")),
    ],
)
def test_an_outcome_is_read_and_written_back(text, outcome):
    assert Outcome.read(text) == outcome
    assert str(outcome) == text


def test_an_ending_that_is_no_status_is_the_reason_for_a_stop():
    assert Ending.read("done") == Ending(JobStatus.DONE)
    assert Ending.read("the canary failed") == Ending(JobStatus.STOPPED, "the canary failed")
