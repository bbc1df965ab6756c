"""Queues and keys of the user's own."""

import json

import aws_cdk as cdk
import pytest
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sqs as sqs

from redrive.core.errors import InputError
from tests.cdk.deployed import ACCOUNT, HERE, REGION, Deployed, arn, grants, rule

OTHER_ACCOUNT = "222222222222"
TRIAGE_ROLE = f"redrive-prod-triage-{REGION}"


def own_queue(stack, **props):
    return sqs.Queue(stack, "Own", **{"visibility_timeout": cdk.Duration.minutes(7), **props})


def aws_managed_key(stack):
    return kms.Alias.from_alias_name(stack, "Key", "alias/aws/sqs")


def statements_in(warning):
    return json.JSONDecoder().raw_decode(warning, warning.index("[{"))[0]


UNUSABLE = {
    "fifo": (lambda s: own_queue(s, fifo=True), "FIFO queue.*Use a standard queue"),
    "imported fifo": (lambda s: sqs.Queue.from_queue_arn(s, "Own", arn("sqs", "own.fifo")), "FIFO queue"),
    "another region": (
        lambda s: sqs.Queue.from_queue_arn(s, "Own", arn("sqs", "own", region="eu-west-1")),
        f"is in eu-west-1.*Use a queue in {REGION}",
    ),
    "kms managed": (
        lambda s: own_queue(s, encryption=sqs.QueueEncryption.KMS_MANAGED),
        "alias/aws/sqs.*SQS_MANAGED or a customer managed key",
    ),
    "aws key by alias": (lambda s: own_queue(s, encryption_master_key=aws_managed_key(s)), "alias/aws/sqs"),
    "short visibility": (
        lambda s: sqs.Queue(s, "Own", visibility_timeout=cdk.Duration.seconds(20)),
        "for 20 s.*Set visibility_timeout",
    ),
}


@pytest.mark.parametrize(("make", "message"), UNUSABLE.values(), ids=UNUSABLE)
def test_a_queue_that_could_not_work_is_refused_with_the_remedy(stack, triage, make, message):
    with pytest.raises(InputError, match=f"Shop/Own.*{message}"):
        triage.protect(rule(stack, "Orders"), dead_letter_queue=make(stack))


def test_the_aws_managed_key_is_refused_for_the_shared_queue(stack, triage):
    with pytest.raises(InputError, match="alias/aws/sqs"):
        triage.protect(rule(stack, "Orders"), encryption_key=aws_managed_key(stack))


def test_an_own_queue_gets_the_policy_a_role_and_triage_as_its_reader(app, stack, triage):
    queue = own_queue(stack, queue_name="own")
    for name in "ab":
        triage.protect(rule(stack, name, rule_name=name), dead_letter_queue=queue)

    deployed = Deployed(app)

    assert deployed.dlq("Shop") == arn("sqs", "own")
    assert len(deployed.admission("Shop")["Condition"]["ArnEquals"]["aws:SourceArn"]) == 2
    assert deployed.one("Shop", "AWS::SSM::Parameter")["Name"] == f"/redrive/prod/queues/{ACCOUNT}/own"
    assert grants(deployed.role_policy("Shop", TRIAGE_ROLE)) == {
        (f"sqs:{action}", arn("sqs", "own"))
        for action in ("ReceiveMessage", "DeleteMessage", "GetQueueAttributes")
    }


def test_a_queue_in_another_stack_admits_a_named_rule_without_a_cycle(app, stack, triage):
    queue = own_queue(cdk.Stack(app, "Queues", env=HERE))
    triage.protect(rule(stack, "Orders", rule_name="orders"), dead_letter_queue=queue)

    deployed = Deployed(app)

    assert deployed.admission("Queues")["Condition"]["ArnEquals"]["aws:SourceArn"] == [
        arn("events", "rule/orders")
    ]
    assert deployed.depends_on("Queues") == set()


def test_a_queue_in_another_stack_is_refused_for_an_unnamed_rule(app, stack, triage):
    queue = own_queue(cdk.Stack(app, "Queues", env=HERE))

    with pytest.raises(InputError, match="Give the rule and its bus names"):
        triage.protect(rule(stack, "Orders"), dead_letter_queue=queue)


def test_one_queue_for_two_stacks_is_refused(app, stack, triage):
    def protect_in(each):
        queue = sqs.Queue.from_queue_arn(each, "Own", arn("sqs", "own"))
        triage.protect(rule(each, "Orders"), dead_letter_queue=queue)

    protect_in(stack)

    with pytest.raises(InputError, match="Use a queue for each stack"):
        protect_in(cdk.Stack(app, "Other", env=HERE))


def test_for_a_queue_in_another_account_the_owners_statements_are_printed(app, stack, triage):
    theirs = arn("sqs", "theirs", account=OTHER_ACCOUNT)
    queue = sqs.Queue.from_queue_arn(stack, "Theirs", theirs)
    triage.protect(rule(stack, "Orders", rule_name="orders"), dead_letter_queue=queue)

    deployed = Deployed(app)

    (warning,) = deployed.warnings("Shop")
    assert f"account {OTHER_ACCOUNT}" in warning
    assert statements_in(warning) == [
        {
            "Sid": "RedriveDeadLetters",
            "Effect": "Allow",
            "Principal": {"Service": "events.amazonaws.com"},
            "Action": "sqs:SendMessage",
            "Resource": theirs,
            "Condition": {"ArnEquals": {"aws:SourceArn": [arn("events", "rule/orders")]}},
        },
        {
            "Sid": "RedriveTriage",
            "Effect": "Allow",
            "Principal": {"AWS": arn("iam", "root")},
            "Condition": {"ArnEquals": {"aws:PrincipalArn": arn("iam", f"role/{TRIAGE_ROLE}")}},
            "Action": ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"],
            "Resource": theirs,
        },
    ]
    assert deployed.all("Shop", "AWS::SQS::QueuePolicy") == []
    assert (
        deployed.one("Shop", "AWS::SSM::Parameter")["Name"] == f"/redrive/prod/queues/{OTHER_ACCOUNT}/theirs"
    )


def test_a_stack_with_no_account_assumes_that_an_imported_queue_is_foreign(app, triage):
    stack = cdk.Stack(app, "Anywhere")
    queue = sqs.Queue.from_queue_arn(stack, "Theirs", arn("sqs", "theirs", account=OTHER_ACCOUNT))
    triage.protect(rule(stack, "Orders"), dead_letter_queue=queue)

    (warning,) = Deployed(app).warnings("Anywhere")

    assert [each["Sid"] for each in statements_in(warning)] == ["RedriveDeadLetters", "RedriveTriage"]


def test_an_unnamed_rules_arn_reaches_an_imported_queues_owner_in_an_output(app, stack, triage):
    triage.protect(
        rule(stack, "Orders"), dead_letter_queue=sqs.Queue.from_queue_arn(stack, "Own", arn("sqs", "own"))
    )

    deployed = Deployed(app)

    assert "<Shop/Orders/Resource>" in deployed.warnings("Shop")[0]
    (output,) = deployed.outputs("Shop").values()
    (statement,) = json.loads(output)
    assert statement["Condition"]["ArnEquals"]["aws:SourceArn"][0].startswith(
        arn("events", "rule/ShopOrders")
    )


def test_a_customer_key_in_another_stack_admits_eventbridge_without_a_cycle(app, stack, triage):
    key = kms.Key(cdk.Stack(app, "Keys", env=HERE), "Key")
    triage.protect(rule(stack, "Orders"), encryption_key=key)

    deployed = Deployed(app)

    assert deployed.one("Shop", "AWS::SQS::Queue")["KmsMasterKeyId"].startswith(arn("kms", "key/Keys"))
    assert {
        "Effect": "Allow",
        "Principal": {"Service": "events.amazonaws.com"},
        "Action": ["kms:Decrypt", "kms:GenerateDataKey"],
        "Resource": "*",
        "Condition": {"StringEquals": {"aws:SourceAccount": ACCOUNT}},
    } in deployed.one("Keys", "AWS::KMS::Key")["KeyPolicy"]["Statement"]
    assert deployed.warnings("Shop") == []


def test_for_an_imported_key_the_owners_statement_is_printed(app, stack, triage):
    triage.protect(
        rule(stack, "Orders"), encryption_key=kms.Key.from_key_arn(stack, "Key", arn("kms", "key/k"))
    )

    (warning,) = Deployed(app).warnings("Shop")

    (statement,) = statements_in(warning)
    assert statement["Principal"] == {"Service": "events.amazonaws.com"}
    assert statement["Action"] == ["kms:Decrypt", "kms:GenerateDataKey"]


def test_a_key_that_comes_after_the_shared_queue_is_refused(stack, triage):
    triage.protect(rule(stack, "First"))

    with pytest.raises(InputError, match="Pass the key to the stack's first protect"):
        triage.protect(rule(stack, "Second"), encryption_key=kms.Key(stack, "Key"))


def test_a_key_beside_an_own_queue_is_refused(stack, triage):
    with pytest.raises(InputError, match="Set the key on that queue"):
        triage.protect(
            rule(stack, "Orders"), dead_letter_queue=own_queue(stack), encryption_key=kms.Key(stack, "Key")
        )
