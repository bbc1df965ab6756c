import json

import pytest
from botocore.exceptions import ClientError

from tests.console.visitor import Visitor, words
from tests.support.messages import FUNCTION, QUEUE, SIBLING, arn, dead_letter, denial, event


def denied(**how):
    return dead_letter("NO_PERMISSIONS", denial(), **how)


def deny(account, *operations):
    def intercept(operation, request, call):
        if operation in operations:
            raise ClientError({"Error": {"Code": "AccessDeniedException", "Message": "no"}}, operation)
        return call()

    account.intercept = intercept


def preview(account, *arguments):
    result = account.redrive(*arguments, input="n\n")
    return result.exit_code, " ".join(result.stderr.split())


@pytest.mark.parametrize("dispatch_is_old", [False, True])
def test_a_retry_warns_of_a_rule_that_was_disabled_after_its_letters_came(account, dispatch_is_old):
    account.triage(denied(), dead_letter("INVALID_JSON", body="[1,,2]"))
    account.events.disable_rule(Name="placed", EventBusName="shop")
    if dispatch_is_old:
        account.dispatch_answers = lambda event, context: account.dispatch(event["lane"])
    said = preview(account, "retry")[1]
    assert "The sender of 1 letter is disabled" in said
    assert "1 not sent: the input transformer" in said
    assert ("Dispatch could not check this job: it is from an earlier release" in said) == dispatch_is_old
    assert account.bodies(QUEUE) == []


def test_without_the_permissions_a_preview_counts_what_it_can_and_says_what_it_could_not_check(account):
    account.triage(denied(), dead_letter("INVALID_JSON", body="[1,,2]"))
    account.events.disable_rule(Name="placed", EventBusName="shop")
    account.dispatch_answers = None
    deny(account, "Invoke", "DescribeRule", "ListTargetsByRule")
    said = preview(account, "retry")[1]
    assert "1 sent" in said
    assert "1 not sent: the input transformer" in said
    assert "Dispatch could not check this job: invoking it failed with AccessDenied" in said
    assert "may miss a disabled rule" in said


@pytest.mark.parametrize("redirect", [(), ("--to", SIBLING)])
def test_a_delivery_role_that_cannot_be_assumed_is_previewed_as_sending_nothing(account, redirect):
    account.triage(denied())
    deny(account, "AssumeRole")
    said = preview(account, "retry", *redirect)[1]
    assert "Will be 1 not sent" in said


def test_a_redirect_is_checked_against_the_target_and_the_delivery_role(account):
    account.triage(denied())
    topic, asked = account.topic, []
    assert "could not be told" not in preview(account, "retry", "--to", SIBLING)[1]
    for absent in (arn("sqs", "absent"), arn("sns", "absent")):
        assert "absent does not exist" in preview(account, "retry", "--to", absent)[1]
    assert "does not exist" in words(Visitor().signed_in().refusal("/retry", to=arn("sqs", "absent")))

    account.simulate = lambda request: asked.append(request) or {"EvalDecision": "explicitDeny"}
    status, said = preview(account, "retry", "--yes", "--to", topic)
    assert (status, f"may not send to {topic}" in said) == (2, True)
    assert asked == [
        {
            "PolicySourceArn": account.role,
            "ActionNames": ["sns:Publish"],
            "ResourceArns": [topic],
            "ContextEntries": [],
        }
    ]

    account.simulate = lambda _: {"EvalDecision": "implicitDeny", "MissingContextValues": ["aws:SourceVpc"]}
    assert "may send to sns:alerts could not be told" in preview(account, "retry", "--to", topic)[1]
    assert account.records("list", "--jobs") == []


@pytest.mark.parametrize(
    ("principal", "may_read_it", "is_refused"),
    [
        (None, True, True),
        ({"Service": "events.amazonaws.com"}, True, True),
        ({"AWS": "arn:aws:iam::123456789012:role/delivery"}, True, False),
        ("*", True, False),
        (None, False, False),
    ],
)
def test_a_redirect_outside_the_role_is_refused_unless_the_targets_policy_could_admit_it(
    account, principal, may_read_it, is_refused
):
    account.triage(denied())
    account.simulate = lambda _: {"EvalDecision": "implicitDeny"}
    if principal:
        statement = {"Effect": "Allow", "Principal": principal, "Action": "sqs:SendMessage", "Resource": "*"}
        url = account.sqs.get_queue_url(QueueName="analytics")["QueueUrl"]
        account.sqs.set_queue_attributes(
            QueueUrl=url, Attributes={"Policy": json.dumps({"Statement": [statement]})}
        )
    if not may_read_it:
        deny(account, "GetQueueAttributes")
    said = preview(account, "retry", "--to", SIBLING)[1]
    assert (f"may not send to {SIBLING}" in said) == is_refused
    assert ("no permission of its own to send to sqs:analytics" in said) != is_refused


def test_no_policy_of_a_target_makes_up_for_an_explicit_deny_or_for_another_account(account):
    account.triage(denied())
    account.add_function()
    foreign = arn("sns", "theirs", account="210987654321")
    for decision, to in [("explicitDeny", SIBLING), ("implicitDeny", foreign), ("implicitDeny", FUNCTION)]:
        account.simulate = lambda _, decision=decision: {"EvalDecision": decision}
        assert f"may not send to {to}" in preview(account, "retry", "--to", to)[1]
    account.simulate = lambda _: {"EvalDecision": "allowed"}
    assert "may send to sns:theirs could not be told" in preview(account, "retry", "--to", foreign)[1]


def test_a_restore_names_the_duplicates_that_it_leaves_out(account):
    body = event()
    account.triage(dead_letter(body=body), dead_letter(body=body))
    account.sweep()
    assert account.totals() == {"delivered": 1, "discarded": 1}
    assert "leaves out 1 duplicate" in preview(account, "restore")[1]
    assert "Restore 1 letter?" in preview(account, "restore", "--duplicates")[1]
    me = Visitor().signed_in()
    assert "Preview with duplicates" in words(me.refusal("/restore"))
    assert "Restore 1 letter?" in me.read(me.post("/restore?duplicates=yes").location)
