import json

import pytest

from redrive.audit.iam import access, policies
from redrive.audit.snapshot import Role
from tests.audit.estate import ACCOUNT, OTHER, OWNER, allow, arn, only, policy, rule_arn

RULE, QUEUE, TOPIC, KEY = rule_arn("placed"), arn("sqs", "dlq"), arn("sns", "news"), arn("kms", "key/1")
ROLE = f"arn:aws:iam::{ACCOUNT}:role/sender"
DOUBT = "doubt"


def verdict(ruling):
    return DOUBT if isinstance(ruling.admits, policies.Doubt) else ruling.admits


def deny(statement):
    return statement | {"Effect": "Deny"}


def swap(old, new, value):
    return {key: each for key, each in allow().items() if key != old} | {new: value}


@pytest.mark.parametrize(
    ("expected", "statements"),
    [
        (False, [allow("sqs:ReceiveMessage")]),
        (False, [allow(Principal={"AWS": f"arn:aws:iam::{ACCOUNT}:root"})]),
        (False, [allow(Principal={"Service": "sns.amazonaws.com"})]),
        (False, [allow(Resource=arn("sqs", "DLQ"))]),
        (False, [allow(Resource=arn("sqs", "[d]lq"))]),
        (False, [only("StringEquals", "aws:SourceArn", rule_arn("*"))]),
        (True, [only("ArnEquals", "aws:SourceArn", rule_arn("*"))]),
        (True, [only("StringEqualsIgnoreCase", "aws:SourceArn", RULE.upper())]),
        (True, [only("StringEquals", "aws:SourceAccount", int(ACCOUNT))]),
        (False, [only("StringEqualsIfExists", "aws:SourceAccount", OTHER)]),
        (True, [only("ForAnyValue:StringLike", "aws:SourceArn", ["x", "*placed"])]),
        (True, [only("Null", "aws:SourceArn", False)]),
        (True, [swap("Action", "NotAction", "sqs:Delete*")]),
        (False, [swap("Resource", "NotResource", QUEUE)]),
        (True, [allow(), deny(only("ArnNotEquals", "aws:SourceArn", ["x", RULE]))]),
        (False, [allow(), deny(only("ArnNotLike", "aws:SourceArn", rule_arn("other")))]),
        (True, [allow(), deny(only("Bool", "aws:SecureTransport", False))]),
        (DOUBT, [allow(), deny(only("NotIpAddress", "aws:SourceIp", "10.0.0.0/8"))]),
        (False, [deny(only("NotIpAddress", "aws:SourceIp", "10.0.0.0/8"))]),
        (False, [only("StringEquals", "aws:SourceVpc", "v") | {"Action": "sqs:PurgeQueue"}]),
        (DOUBT, [only("StringEqualsIfExists", "aws:SourceOrgID", "o-1")]),
        (DOUBT, [only("NumericEquals", "aws:SourceAccount", ACCOUNT)]),
        (DOUBT, [only("ArnLike", "aws:SourceArn", "arn:aws:events:*")]),
        (DOUBT, [only("StringEquals", "aws:SourceAccount", "${aws:ResourceAccount}")]),
        (DOUBT, [allow(), deny(swap("Principal", "NotPrincipal", {"AWS": ACCOUNT}))]),
        (DOUBT, [allow(Principal={"Service": "events.amazonaws.com.cn"})]),
        (DOUBT, [allow(), allow(Effect="allow")]),
        (DOUBT, [allow(Condition=[])]),
    ],
)
def test_a_queues_policy(expected, statements):
    request = access.as_service(RULE, "sqs:SendMessage", QUEUE)
    assert verdict(policies.read([policy(*statements)], request)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [(json.dumps({"Statement": allow()}), True), ("", False), ("{", DOUBT), ("[]", DOUBT)],
)
def test_a_policys_form(text, expected):
    assert verdict(policies.read([text], access.as_service(RULE, "sqs:SendMessage", QUEUE))) == expected


@pytest.mark.parametrize(
    ("operator", "key", "expected"),
    [
        ("StringEquals", "AWS:SourceOwner", False),
        ("StringEqualsIfExists", "AWS:SourceOwner", True),
        ("StringNotEquals", "AWS:SourceOwner", True),
        ("StringEquals", "aws:SourceAccount", DOUBT),
    ],
)
def test_a_topic_is_told_less_than_a_queue(operator, key, expected):
    statement = only(operator, key, ACCOUNT) | {"Action": "sns:Publish"}
    assert (
        verdict(policies.read([policy(statement)], access.as_service(RULE, "sns:Publish", TOPIC))) == expected
    )


@pytest.mark.parametrize(
    ("empowered", "statements", "action", "resource", "expected"),
    [
        (True, [], "sqs:SendMessage", QUEUE, True),
        (False, [allow(Principal={"AWS": ACCOUNT})], "sqs:SendMessage", QUEUE, False),
        (True, [deny(allow(Principal={"AWS": ACCOUNT}))], "sqs:SendMessage", QUEUE, False),
        (True, [], "kms:Decrypt", KEY, False),
        (True, [OWNER], "kms:Decrypt", KEY, True),
        (False, [OWNER], "kms:Decrypt", KEY, False),
        (False, [OWNER | {"Principal": {"AWS": ROLE}}], "kms:Decrypt", KEY, True),
    ],
)
def test_a_role_and_a_resource_together(empowered, statements, action, resource, expected):
    own = policy({"Effect": "Allow", "Action": "*", "Resource": "*"}) if empowered else ""
    ruling = access.through_role(Role(ROLE, "", (own,), ""), (policy(*statements),), action, resource)
    assert verdict(ruling) == expected
