"""Builds a DLQ's relay, which `core/deployment/relay.py` describes."""

from aws_cdk import Aws, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_stepfunctions as sfn
from constructs import Construct

from redrive.cdk import tokens
from redrive.cdk.iam import grants
from redrive.cdk.iam.builder import PolicyBuilder
from redrive.cdk.protect.conditions import When, guarded
from redrive.core.deployment import contract, relay
from redrive.core.deployment.contract import Condition, Permission


class Relay(Construct):
    """The state machine for one DLQ's API destinations. Its role reaches only those."""

    def __init__(self, scope: Construct, id: str) -> None:
        super().__init__(scope, id)
        self.policy = PolicyBuilder()
        self._endpoints: list[str] = []
        self._role = iam.Role(
            self,
            "Role",
            description=relay.ROLE_DESCRIPTION,
            assumed_by=iam.ServicePrincipal(relay.SERVICE).with_conditions(
                {"StringEquals": {"aws:SourceAccount": Stack.of(self).account}}
            ),
        )
        # It logs nothing: its input is a payload, and its errors are an endpoint's text.
        self._machine = sfn.CfnStateMachine(
            self,
            "Machine",
            state_machine_type=relay.TYPE,
            role_arn=self._role.role_arn,
            definition=relay.DEFINITION,
            definition_substitutions={"partition": Aws.PARTITION},
        )
        self.arn = self._machine.attr_arn

    def allow(self, destination: str, connection: str, endpoint: str, when: When = ()) -> list[Permission]:
        """Reach one more destination. Returns what a caller needs in order to send to it."""
        stack, name = Stack.of(self), tokens.name_in(connection)
        secrets = stack.format_arn(service="secretsmanager", resource=f"{relay.SECRETS}{name}/*")
        self.policy.add(
            Permission(relay.USE_CONNECTION, guarded(connection, when)),
            Permission(relay.READ_SECRET, guarded(secrets, when)),
        )
        keys = []
        if grants.may_have(connection, "kmsKeyIdentifier"):
            self.policy.add(grants.to_use_keys(contract.DECRYPT, "secretsmanager", stack.region))
            keys = [
                grants.to_use_keys(contract.DECRYPT, via, stack.region) for via in relay.CALLER_KEY_SERVICES
            ]
        # An endpoint's * stands for a path parameter, and means the same to IAM.
        self._endpoints += [guarded(each, when) for each in (endpoint, endpoint.partition("?")[0])]

        # EventBridge authorizes some calls on the ARN without its final id.
        described = (f"api-destination/{tokens.name_in(destination)}", f"connection/{name}")
        arns = [stack.format_arn(service="events", resource=path) for path in described]
        reads = [Permission(contract.READ_DESTINATION, arn + id) for arn in arns for id in ("", "/*")]
        return [*reads, *keys, Permission(contract.RUN_RELAY, self.arn)]

    def write(self, *, may_spill: bool = False) -> None:
        """Write the role's policy, once every destination is known."""
        endpoints = Condition("StringLike", relay.ENDPOINT_KEY, tuple(dict.fromkeys(self._endpoints)))
        self.policy.add(Permission(relay.CALL_ENDPOINT, "*", endpoints))
        self._machine.node.add_dependency(*self.policy.write(self, "Policy", self._role, may_spill=may_spill))
