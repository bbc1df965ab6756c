"""An SNS subscription."""

from aws_cdk import Stack
from aws_cdk import aws_sns as sns

from redrive.cdk import tokens
from redrive.cdk.iam import grants
from redrive.cdk.protect import dlq_queue, sources
from redrive.cdk.protect.destinations import Destinations
from redrive.cdk.protect.dlq import Dlq
from redrive.cdk.protect.protections.base import Protection
from redrive.core.errors import InputError


class SubscriptionProtection(Protection[sns.CfnSubscription]):
    """Names the DLQ in an SNS subscription's redrive policy."""

    noun, service = "subscription", "SNS"

    @property
    def fifo(self) -> bool:
        return dlq_queue.is_fifo(self.resource.endpoint or "")

    def begin(self, dlq: Dlq) -> None:
        topic, home = self.resource.topic_arn, Stack.of(dlq).region
        if tokens.differ(region := tokens.region(topic), home):
            raise InputError(
                f"The topic of {self.resource.node.path} is in {region}, and SNS writes only to a "
                f"queue there, not in {home}. Define the subscription in a stack in {region}."
            )
        dlq.policy.admit(sources.Source(self.resource, topic, principal=sources.SNS))

    def finish(self, dlq: Dlq, destinations: Destinations) -> None:
        subscription, endpoint = self.resource, self.resource.endpoint or ""
        present = sources.field(subscription.redrive_policy, "deadLetterTargetArn")
        if not self.point(dlq, "RedrivePolicy.deadLetterTargetArn", present):
            return
        if subscription.protocol not in ("sqs", "lambda"):
            self._only_kept("Redrive delivers only to SQS and Lambda subscribers")
        elif subscription.raw_message_delivery:
            self._only_kept("With raw delivery, a letter does not name its subscription")
        else:
            dlq.delivery_role.allow(grants.Permission(grants.READ_SUBSCRIPTION, subscription.topic_arn))
            dlq.delivery_role.allow_target(endpoint)
        # SNS, too, invokes a function asynchronously and never sees it throw.
        if subscription.protocol == "lambda":
            destinations.add(endpoint, source=subscription, scope=dlq, queue=dlq.queue)

    def _only_kept(self, reason: str) -> None:
        self.warn(
            "targetRights",
            f"{reason}, so this subscription's letters will be kept, but not delivered. "
            "Recover them with redrive export.",
        )
