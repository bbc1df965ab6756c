import json

import pytest
from botocore.exceptions import ClientError

from tests.support.messages import QUEUE, RULE, arn, dead_letter, denial, event, message

EVENTS = {"Service": "events.amazonaws.com"}
FROM_RULE = {"ArnEquals": {"aws:SourceArn": RULE}}
SESSION = "arn:aws:sts::123456789012:assumed-role/sender/0a1b"
KEY, ROLE = arn("kms", "key/7f3c"), "arn:aws:iam::123456789012:role/sender"


def shown(account, letter):
    account.triage(letter)
    incident = account.records("status")[0]["incidents"][0]["id"]
    return account.records("show", incident)[0], " ".join(account.redrive("show", incident).stdout.split())


@pytest.mark.parametrize(
    ("text", "place", "statement"),
    [
        (
            denial(),
            "the resource policy of sqs:fulfilment",
            {"Principal": EVENTS, "Action": "sqs:SendMessage", "Resource": QUEUE, "Condition": FROM_RULE},
        ),
        (
            denial(SESSION, kind="identity"),
            "the policy of role/sender",
            {"Action": "sqs:SendMessage", "Resource": QUEUE},
        ),
        (
            f"User: events.amazonaws.com is not authorized to perform: sts:AssumeRole on resource: {ROLE}",
            f"the trust policy of {ROLE}",
            {"Principal": EVENTS, "Action": "sts:AssumeRole", "Condition": FROM_RULE},
        ),
        (
            denial(action="kms:GenerateDataKey", resource=KEY),
            f"the policy of {KEY}",
            {"Principal": EVENTS, "Action": ["kms:Decrypt", "kms:GenerateDataKey"], "Resource": "*"},
        ),
    ],
    ids=["resource policy", "role", "trust", "key"],
)
def test_denied_names_the_policy_and_the_statement_that_would_mend_it(account, text, place, statement):
    record, page = shown(account, dead_letter("NO_PERMISSIONS", text))
    assert f"Allow it in {place}." in page
    assert json.loads(record["diagnosis"]["exhibits"]["Statement"]) == {"Effect": "Allow", **statement}


def test_an_explicit_deny_gets_no_statement_that_could_not_help(account):
    text = f"User: {SESSION} is not authorized to perform: sqs:sendmessage"
    text += " with an explicit deny in a service control policy"
    diagnosis = shown(account, dead_letter("NO_PERMISSIONS", text))[0]["diagnosis"]
    assert diagnosis["reason"] == "A service control policy denies sqs:SendMessage to role/sender."
    assert diagnosis["exhibits"] == {}


def test_missing_but_there_is_forbidden(account):
    assert "It exists, so it is forbidden" in shown(account, dead_letter("NO_RESOURCE"))[1]


def test_a_queue_that_hides_from_the_operator_too_is_not_called_gone(account):
    def hidden(name, request, call):
        if name == "GetQueueUrl":
            raise ClientError({"Error": {"Code": "AWS.SimpleQueueService.NonExistentQueue"}}, name)
        return call()

    account.intercept = hidden
    assert "It exists" in shown(account, dead_letter("NO_RESOURCE"))[1]


def test_missing_and_replaced_names_the_successor(account):
    record, page = shown(account, dead_letter("NO_RESOURCE", target=arn("sqs", "fulfilment-old")))
    assert "sqs:fulfilment-old is gone. Its likely successor on the same rule is sqs:fulfilment." in page
    assert record["next"] == f"redrive retry --incident {record['id']} --to {QUEUE} --region us-east-1"


def test_a_target_with_an_unlike_name_is_not_offered_as_the_successor(account):
    record, page = shown(account, dead_letter("NO_RESOURCE", target=arn("sqs", "payroll")))
    assert "sqs:payroll is gone." in page
    assert "--to arn:" not in page
    assert record["next"] == f"redrive retry --incident {record['id']} --region us-east-1"


def test_a_sibling_is_not_offered_while_the_rule_still_lists_the_missing_target(account):
    account.add_target(gone := arn("sqs", "fulfilment-old"))
    record, page = shown(account, dead_letter("NO_RESOURCE", target=gone))
    assert "is gone" in page
    assert "--to" not in record["next"]


def test_invalid_json_shows_where_it_breaks_and_the_template(account):
    template = '{"who": "<customer>"}'
    account.add_target(
        QUEUE, InputTransformer={"InputTemplate": template, "InputPathsMap": {"customer": "$.detail"}}
    )
    exhibits = shown(account, dead_letter("INVALID_JSON", body='{"who": "{"id":7}"}'))[0]["diagnosis"][
        "exhibits"
    ]
    assert exhibits["Template"] == template
    assert (
        exhibits["Breaks at line 1, column 12 (Expecting ',' delimiter)"]
        == '{"who": "{"id":7}"}\n           ^'
    )


def test_a_letter_with_no_payload_says_what_it_is_how_to_recover_it_and_by_when(account):
    sealed = {
        "event-bus-arn": arn("events", "event-bus/shop"),
        "kms-key-arn": KEY,
        "encrypted-payload": "AgV4",
    }
    _, page = shown(account, message(event(sealed, source="aws.events", detail_type="Encrypted Events")))
    assert "left the event encrypted" in page
    page = account.redrive("show", account.records("list")[0]["id"]).stdout
    assert "aws-encryption-cli --decrypt" in page
    assert "By when: Before the KMS key is deleted." in page


def test_another_accounts_rule_is_not_taken_for_its_namesake_here(account):
    theirs, asked = RULE.replace("123456789012", "999999999999"), []

    def their_bus(name, request, call):
        if name != "ListTargetsByRule" or not request["EventBusName"].startswith("arn:"):
            return call()
        asked.append(request["EventBusName"].split(":")[4])
        return {"Targets": [{"Id": "1", "Arn": arn("sqs", "fulfilment-theirs")}]}

    account.intercept = their_bus
    _, page = shown(account, dead_letter("NO_RESOURCE", rule=theirs, target=arn("sqs", "fulfilment-old")))
    assert "successor on the same rule is sqs:fulfilment-theirs." in page
    assert set(asked) == {"999999999999"}
