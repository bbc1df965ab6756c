"""A function, alias or version, whoever invokes it asynchronously."""

from redrive.cdk.protect import invocables
from redrive.cdk.protect.destinations import Destinations
from redrive.cdk.protect.dlq import Dlq
from redrive.cdk.protect.protections.base import Protection


class FunctionProtection(Protection):
    """Makes the DLQ the on-failure destination of a function, alias or version."""

    noun, service = "function", "Lambda"

    @property
    def arn(self) -> str:
        return invocables.arn_of(self.resource)

    def finish(self, dlq: Dlq, destinations: Destinations) -> None:
        self.catch_handler_errors(self.arn, dlq, destinations)
        if not invocables.durable_function_of(self.resource):  # Its DLQ was made with that permission.
            dlq.delivery_role.allow_target(self.arn)
