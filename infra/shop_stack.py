"""A sample workload: a small shop whose bus and rules Redrive protects."""

import json

from aws_cdk import CfnOutput, Duration, Environment, RemovalPolicy, Stack
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from redrive.cdk import TriageBase

SEND_RECEIPT = """\
import json
import os

import boto3

sqs = boto3.client("sqs")


def handler(event, context):
    if event.get("detail", {}).get("fail") is True:
        raise RuntimeError("The event asked this function to fail.")
    sqs.send_message(QueueUrl=os.environ["RECEIPTS_QUEUE_URL"], MessageBody=json.dumps(event))
"""


class ShopStack(Stack):
    """A bus and three protected rules, with queues and a function as their targets."""

    def __init__(
        self, scope: Construct, id: str, *, triage: TriageBase, env: Environment | None = None
    ) -> None:
        super().__init__(scope, id, env=env, description="A sample shop that Redrive protects")
        self._bus = events.EventBus(self, "Bus", event_bus_name="redrive-shop")
        triage.protect(self._bus)

        # Two targets on one rule, to show that a redrive reaches only the one that failed.
        orders = self._rule("OrderPlaced", "order-placed")
        orders.add_target(targets.SqsQueue(self._queue("Warehouse")))
        orders.add_target(targets.SqsQueue(self._queue("Analytics")))
        triage.protect(orders, retry_attempts=3)

        receipts = self._queue("Receipts")
        payments = self._rule("PaymentTaken", "payment-taken")
        payments.add_target(targets.LambdaFunction(self._send_receipt(receipts)))
        triage.protect(payments, retry_attempts=3)

        # This target's dead letters hold the transformer's output, not the event.
        notice = events.RuleTargetInput.from_object(
            {"orderId": events.EventField.from_path("$.detail.orderId"), "status": "shipped"}
        )
        shipments = self._rule("OrderShipped", "order-shipped")
        shipments.add_target(targets.SqsQueue(self._queue("Notices"), message=notice))
        triage.protect(shipments, retry_attempts=3)

        failing_payment = {
            "EventBusName": self._bus.event_bus_name,
            "Source": "shop",
            "DetailType": "PaymentTaken",
            "Detail": json.dumps({"fail": True}),
        }
        CfnOutput(self, "BusName", value=self._bus.event_bus_name)
        CfnOutput(self, "ReceiptsQueueUrl", value=receipts.queue_url)
        CfnOutput(
            self,
            "NextCommand",
            value=f"aws events put-events --region {self.region} --entries '{json.dumps([failing_payment])}'",
            description="Makes the function throw. A few minutes later, redrive status shows the letter",
        )

    def _rule(self, detail_type: str, name: str) -> events.Rule:
        pattern = events.EventPattern(source=["shop"], detail_type=[detail_type])
        return events.Rule(self, detail_type, rule_name=name, event_bus=self._bus, event_pattern=pattern)

    def _queue(self, id: str) -> sqs.Queue:
        return sqs.Queue(
            self,
            id,
            queue_name=f"shop-{id.lower()}",
            encryption=sqs.QueueEncryption.SQS_MANAGED,
            enforce_ssl=True,
        )

    def _send_receipt(self, receipts: sqs.Queue) -> lambda_.Function:
        role = iam.Role(self, "SendReceiptRole", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
        log_group = logs.LogGroup(
            self,
            "SendReceiptLogs",
            retention=logs.RetentionDays.ONE_WEEK,
            removal_policy=RemovalPolicy.DESTROY,
        )
        log_group.grant_write(role)
        receipts.grant_send_messages(role)
        return lambda_.Function(
            self,
            "SendReceipt",
            function_name="shop-send-receipt",
            runtime=lambda_.Runtime.PYTHON_3_13,
            architecture=lambda_.Architecture.ARM_64,
            handler="index.handler",
            code=lambda_.Code.from_inline(SEND_RECEIPT),
            timeout=Duration.seconds(10),
            role=role,
            log_group=log_group,
            environment={"RECEIPTS_QUEUE_URL": receipts.queue_url},
        )
