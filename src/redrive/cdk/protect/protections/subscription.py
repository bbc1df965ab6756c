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


class Subscription(Protection[sns.CfnSubscription]):
    noun, service = "subscription", "SNS"

    @property
    def fifo(self) -> bool:
        return dlq_queue.is_fifo(self.resource.endpoint or "")

    def begin(self, inbox: Dlq) -> None:
        topic, home = self.resource.topic_arn, Stack.of(inbox).region
        if tokens.differ(region := tokens.region(topic), home):
            raise InputError(
                f"The topic of {self.resource.node.path} is in {region}, and SNS writes only to a "
                f"queue there, not in {home}. Define the subscription in a stack in {region}."
            )
        inbox.admission.admit(sources.Source(self.resource, topic, principal=sources.SNS))

    def finish(self, inbox: Dlq, destinations: Destinations) -> None:
        subscription, endpoint = self.resource, self.resource.endpoint or ""
        present = sources.field(subscription.redrive_policy, "deadLetterTargetArn")
        if not self.point(inbox, "RedrivePolicy.deadLetterTargetArn", present):
            return
        if subscription.protocol not in ("sqs", "lambda"):
            self._only_kept("Redrive delivers only to SQS and Lambda subscribers")
        elif subscription.raw_message_delivery:
            self._only_kept("With raw delivery, a letter does not name its subscription")
        else:
            inbox.delivery.allow(grants.Right(grants.READ_SUBSCRIPTION, subscription.topic_arn))
            inbox.delivery.allow_target(endpoint)
        # SNS, too, invokes a function asynchronously and never sees it throw.
        if subscription.protocol == "lambda":
            destinations.add(endpoint, source=subscription, scope=inbox, queue=inbox.queue)

    def _only_kept(self, reason: str) -> None:
        self.warn(
            "targetRights",
            f"{reason}, so this subscription's letters will be kept, but not delivered. "
            "Recover them with redrive export.",
        )
