"""A function, alias or version, whoever invokes it asynchronously."""

from aws_cdk import aws_lambda as lambda_

from redrive.cdk.protect.destinations import Destinations
from redrive.cdk.protect.dlq import Dlq
from redrive.cdk.protect.protections.base import Protection


class FunctionProtection(Protection[lambda_.CfnFunction | lambda_.CfnAlias | lambda_.CfnVersion]):
    """Makes the DLQ the on-failure destination of a function, alias or version."""

    noun, service = "function", "Lambda"

    def finish(self, dlq: Dlq, destinations: Destinations) -> None:
        resource = self.resource
        arn = resource.attr_arn if isinstance(resource, lambda_.CfnFunction) else resource.ref
        destinations.add(arn, source=resource, scope=dlq, queue=dlq.queue)
        dlq.delivery_role.allow_target(arn)
