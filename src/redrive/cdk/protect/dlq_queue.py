"""Makes a DLQ, or refuses one that its source could not write to."""

import hashlib
import re
from collections.abc import Container
from dataclasses import dataclass

from aws_cdk import Duration, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from redrive.cdk import tokens
from redrive.cdk.deployment.storage import KEEP
from redrive.cdk.iam import function_roles
from redrive.cdk.protect.properties import Properties
from redrive.core.deployment import contract
from redrive.core.deployment.limits import RETENTION, TRIAGE_TIMEOUT, VISIBILITY_TIMEOUT
from redrive.core.deployment.names import Names
from redrive.core.errors import InputError

_AWS_MANAGED_KEY = "alias/aws/sqs"


@dataclass(frozen=True)
class OwnQueue:
    """The settings of a queue that Redrive makes, as opposed to one that the user passes in."""

    key: kms.IKey | None
    kept: Container[str]  # The names of those that a destroyed deployment has left behind.
    fifo: bool = False
    label: str = ""  # The end of its name. By default it is named for its stack.

    def build(self, scope: Construct, names: Names) -> sqs.IQueue:
        stack, key = Stack.of(scope), self.key
        name = names.queue_prefix + (self.label or stack_label(stack)) + (".fifo" if self.fifo else "")
        if name in self.kept:
            if key and key.stack is not stack:
                keep_exported(key)
            return sqs.Queue.from_queue_attributes(
                scope,
                "Queue",
                queue_arn=stack.format_arn(service="sqs", resource=name),
                queue_name=name,
                key_arn=key.key_arn if key else None,
            )
        return sqs.Queue(
            scope,
            "Queue",
            queue_name=name,
            retention_period=Duration.seconds(RETENTION),
            visibility_timeout=Duration.seconds(VISIBILITY_TIMEOUT),
            encryption=sqs.QueueEncryption.KMS if key else sqs.QueueEncryption.SQS_MANAGED,
            encryption_master_key=key,
            enforce_ssl=True,
            removal_policy=KEEP,
        )


def keep_exported(key: kms.IKey) -> None:
    """CDK drops an export with its last use, but CloudFormation cannot while a deployed DLQ imports it."""
    if tokens.defined(key.key_arn) and not key.stack.nested:
        key.stack.export_value(key.key_arn)


def is_fifo(arn: str) -> bool:
    queue = tokens.defined(arn)
    return arn.endswith(".fifo") or bool(queue and Properties(queue).get("FifoQueue") in (True, "true"))


def known_name(queue: sqs.IQueue) -> str:
    """The queue's name. Empty if only CloudFormation will know it."""
    resource = queue.node.default_child
    name = resource.queue_name if isinstance(resource, sqs.CfnQueue) else queue.queue_name
    return name if name and tokens.is_static(name) else ""


def statements_to_send(queue: sqs.IQueue, stack: Stack) -> list[iam.PolicyStatement]:
    """What a role needs in order to write to a DLQ."""
    statements = [function_roles.allow((contract.WRITE,), queue.queue_arn)]
    if queue.encryption_master_key:
        statements.append(function_roles.use_key_through(stack, "sqs", actions=function_roles.USE_KEY))
    return statements


def stack_label(stack: Stack) -> str:
    """At most 49 characters that tell a stack from every other in its account and region."""
    name = tokens.stack_name(stack)
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-")
    return f"{slug}-{digest(name)}"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def check_key(key: kms.IKey, where: str) -> None:
    if is_aws_managed(key.key_arn):
        raise aws_managed_error(where)


def check(queue: sqs.IQueue, stack: Stack, *, fifo: bool = False) -> None:
    """Refuse a queue that CloudFormation might accept, but that would never pass on a letter."""
    where = f"The dead-letter queue {queue.node.path}"
    if queue.fifo != fifo:
        found, needed = ("standard", "FIFO") if fifo else ("FIFO", "standard")
        raise InputError(
            f"{where} is a {found} queue, and this source writes only to {needed} ones. "
            f"Use a {needed} queue, or leave dead_letter_queue out."
        )
    if tokens.differ(queue.env.region, stack.region):
        raise InputError(
            f"{where} is in {queue.env.region}, and a source writes only within its own region. "
            f"Use a queue in {stack.region}, or leave dead_letter_queue out."
        )
    if key := queue.encryption_master_key:
        check_key(key, where)
    if isinstance(resource := queue.node.default_child, sqs.CfnQueue):
        properties = Properties(resource)
        if properties.when:
            raise InputError(
                f"{where} exists only under a condition, and its sources would be left without it. "
                "Remove the condition, or leave dead_letter_queue out."
            )
        if is_aws_managed(properties.text("KmsMasterKeyId")):
            raise aws_managed_error(where)
        given = properties.get("VisibilityTimeout")
        visibility = 30 if given is None else given
        # A number that is a token is negative.
        if isinstance(visibility, int | float) and 0 <= visibility < TRIAGE_TIMEOUT:
            raise InputError(
                f"{where} hides a message for {visibility} s, and Lambda refuses a queue that hides it "
                f"for less than triage's {TRIAGE_TIMEOUT} s. "
                f"Set visibility_timeout=Duration.seconds({VISIBILITY_TIMEOUT})."
            )


def is_aws_managed(key: str) -> bool:
    return key.endswith(_AWS_MANAGED_KEY)


def aws_managed_error(where: str) -> InputError:
    return InputError(
        f"{where} uses the AWS managed key {_AWS_MANAGED_KEY}, whose policy cannot admit EventBridge. "
        "Use QueueEncryption.SQS_MANAGED or a customer managed key."
    )
