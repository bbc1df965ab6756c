"""The state machine through which dispatch reaches API destinations.

EventBridge has no call that invokes one. An HTTP Task can use the same connection, so the
credentials stay with AWS, and a synchronous execution returns the endpoint's own status.
"""

from typing import Any

from aws_cdk import Aws, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from redrive.cdk import tokens
from redrive.cdk.iam import grants
from redrive.cdk.iam.builder import PolicyBuilder
from redrive.cdk.iam.grants import Condition, Permission
from redrive.cdk.protect.conditions import When, guarded

_READ_SECRET = ("secretsmanager:GetSecretValue", "secretsmanager:DescribeSecret")


def _call(**body: str) -> dict[str, Any]:
    # No Retry and no Catch: the lane's pacer decides when to try again, from the task's own error.
    return {
        "Type": "Task",
        "Resource": "arn:${partition}:states:::http:invoke",
        "Parameters": {
            "ApiEndpoint.$": "$.url",
            "Method.$": "$.method",
            "InvocationConfig": {"ConnectionArn.$": "$.connection"},
            "Headers.$": "$.headers",
            "QueryParameters.$": "$.query",
            **body,
        },
        "TimeoutSecondsPath": "$.timeout",
        "ResultSelector": {"status.$": "$.StatusCode"},
        "End": True,
    }


# Its input is built in aws/delivery/targets/api_destination.py.
DEFINITION = {
    "Comment": "Redrive sends one letter to an API destination",
    "StartAt": "Has a body?",
    "States": {
        "Has a body?": {
            "Type": "Choice",
            "Choices": [{"Variable": "$.body", "IsPresent": True, "Next": "Call with it"}],
            "Default": "Call without",
        },
        "Call with it": _call(**{"RequestBody.$": "$.body"}),
        "Call without": _call(),
    },
}


class Relay(Construct):
    """The state machine for one DLQ's API destinations. Its role reaches only those."""

    def __init__(self, scope: Construct, id: str) -> None:
        super().__init__(scope, id)
        self.policy = PolicyBuilder()
        self._endpoints: list[str] = []
        self._role = iam.Role(
            self,
            "Role",
            description="Redrive calls the API destinations of one dead-letter queue under this role",
            assumed_by=iam.ServicePrincipal("states.amazonaws.com").with_conditions(
                {"StringEquals": {"aws:SourceAccount": Stack.of(self).account}}
            ),
        )
        # It logs nothing: its input is a payload, and its errors are an endpoint's text.
        self._machine = sfn.CfnStateMachine(
            self,
            "Machine",
            state_machine_type="EXPRESS",
            role_arn=self._role.role_arn,
            definition=DEFINITION,
            definition_substitutions={"partition": Aws.PARTITION},
        )
        self.arn = self._machine.attr_arn

    def allow(self, destination: str, connection: str, endpoint: str, when: When = ()) -> list[Permission]:
        """Reach one more destination. Returns what a caller needs in order to send to it."""
        stack, name = Stack.of(self), tokens.name_in(connection)
        # By name, since authorizing a connection again gives it a new secret.
        secrets = stack.format_arn(service="secretsmanager", resource=f"secret:events!connection/{name}/*")
        self.policy.add(
            Permission(("events:RetrieveConnectionCredentials",), guarded(connection, when)),
            Permission(_READ_SECRET, guarded(secrets, when)),
        )
        keys = []
        if grants.may_have(connection, "kmsKeyIdentifier"):
            self.policy.add(grants.to_use_keys(grants.DECRYPT, "secretsmanager", stack.region))
            # Describing a connection decrypts it as the caller, who still may not read its secret.
            keys = [
                grants.to_use_keys(grants.DECRYPT, via, stack.region) for via in ("events", "secretsmanager")
            ]
        # An endpoint's * stands for a path parameter, and means the same to IAM.
        self._endpoints += [guarded(each, when) for each in (endpoint, endpoint.partition("?")[0])]

        # EventBridge authorizes some calls on the ARN without its final id.
        described = (f"api-destination/{tokens.name_in(destination)}", f"connection/{name}")
        arns = [stack.format_arn(service="events", resource=path) for path in described]
        reads = [Permission(grants.READ_DESTINATION, arn + id) for arn in arns for id in ("", "/*")]
        return [*reads, *keys, Permission(grants.RUN_RELAY, self.arn)]

    def write(self, *, may_spill: bool = False) -> None:
        """Write the role's policy, once every destination is known."""
        endpoints = Condition("StringLike", "states:HTTPEndpoint", tuple(dict.fromkeys(self._endpoints)))
        self.policy.add(Permission(("states:InvokeHTTPEndpoint",), "*", endpoints))
        self._machine.node.add_dependency(*self.policy.write(self, "Policy", self._role, may_spill=may_spill))
