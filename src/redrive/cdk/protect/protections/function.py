"""A function, alias or version, whoever invokes it asynchronously."""

from aws_cdk import aws_lambda as lambda_

from redrive.cdk.protect.destinations import Destinations
from redrive.cdk.protect.dlq import Dlq
from redrive.cdk.protect.protections.base import Protection


class Function(Protection[lambda_.CfnFunction | lambda_.CfnAlias | lambda_.CfnVersion]):
    noun, service = "function", "Lambda"

    def finish(self, inbox: Dlq, destinations: Destinations) -> None:
        resource = self.resource
        arn = resource.attr_arn if isinstance(resource, lambda_.CfnFunction) else resource.ref
        destinations.add(arn, source=resource, scope=inbox, queue=inbox.queue)
        inbox.delivery.allow_target(arn)
