"""An SNS subscription."""

from aws_cdk import Stack
from aws_cdk import aws_sns as sns

from redrive.cdk import tokens
from redrive.cdk.protect import dlq_queue, sources
from redrive.cdk.protect.destinations import Destinations
from redrive.cdk.protect.dlq import Dlq
from redrive.cdk.protect.properties import Properties
from redrive.cdk.protect.protections.base import Protection
from redrive.core.deployment import contract
from redrive.core.errors import InputError


class SubscriptionProtection(Protection):
    """Names the DLQ in an SNS subscription's redrive policy."""

    noun, service, resource_class = "subscription", "SNS", sns.CfnSubscription

    @property
    def fifo(self) -> bool:
        return dlq_queue.is_fifo(Properties(self.resource).text("Endpoint"))

    @property
    def arn(self) -> str:
        """A letter names no subscription by itself, but one that can be delivered names its endpoint."""
        return Properties(self.resource).text("Endpoint")

    def begin(self, dlq: Dlq) -> None:
        self.require_own_account(dlq)
        topic, home = self._topic(), Stack.of(dlq).region
        region = Properties(self.resource).text("Region") or tokens.region(topic.arn)
        if tokens.differ(region, home):
            raise InputError(
                f"The topic of {self.resource.node.path} is in {region}, and SNS writes only to a "
                f"queue there, not in {home}. Define the subscription in a stack in {region}."
            )
        dlq.policy.check(topic)

    def finish(self, dlq: Dlq, destinations: Destinations) -> None:
        properties, topic = Properties(self.resource), self._topic()
        endpoint, protocol = properties.text("Endpoint"), properties.text("Protocol")
        dlq.policy.admit(topic)
        if not self.point(properties, dlq, ("RedrivePolicy", "deadLetterTargetArn")):
            return
        if protocol not in ("sqs", "lambda"):
            self.warn_of_undeliverable("Redrive delivers only to SQS and Lambda subscribers")
        elif properties.get("RawMessageDelivery") not in (None, False, "false"):
            self.warn_of_undeliverable("With raw delivery, a letter does not name its subscriber")
        else:
            dlq.delivery_role.allow(contract.Permission(contract.READ_SUBSCRIPTION, topic.arn))
            dlq.delivery_role.allow_target(endpoint)
        if protocol == "lambda":
            self.catch_handler_errors(endpoint, dlq, destinations)

    def outline(self) -> list[str]:
        properties = Properties(self.resource)
        return [properties.text("TopicArn"), properties.text("RedrivePolicy", "deadLetterTargetArn")]

    def _topic(self) -> sources.Source:
        properties = Properties(self.resource)
        arn = properties.text("TopicArn")
        account = tokens.account(arn, self.resource.stack)
        return sources.Source(self.resource, arn, account, properties.when, principal=sources.SNS)
