"""The managed policies for people. Each includes the one before it, so a person needs only one."""

from collections.abc import Mapping

from aws_cdk import Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from constructs import Construct

from redrive.aws.ledger.records import RECORD_TYPES
from redrive.cdk.iam import function_roles
from redrive.cdk.iam.function_roles import On
from redrive.core.deployment.names import Names
from redrive.core.jobs.controls import Pause

_Rights = Mapping[On, tuple[str, ...]]

# The index projects only keys, so nothing that a viewer can read holds a payload.
_VIEWER: _Rights = {
    On.BOOKS: ("dynamodb:Query",),
    On.ORDERS: ("dynamodb:Query",),
    On.LETTERS_BY_INCIDENT: ("dynamodb:Query",),
    On.RESIDENCY_PARAMETER: ("ssm:GetParameter",),
}
_PAYLOAD_READER: _Rights = {
    **_VIEWER,
    On.LETTERS: ("dynamodb:BatchGetItem", "dynamodb:Query"),
    On.PAYLOADS: ("s3:GetObject",),
    On.BUCKET: ("s3:ListBucket",),  # Or S3 would report a payload that has just been erased as a denial.
}
# An operator only writes orders. Dispatch carries them out, so it alone reaches letters and targets.
_OPERATOR: _Rights = {
    **_PAYLOAD_READER,
    On.ORDERS: ("dynamodb:Query", "dynamodb:PutItem"),
    On.ATTACHMENTS: ("s3:PutObject",),
    On.DISPATCH: ("lambda:InvokeFunction",),
    On.QUEUE_PARAMETERS: ("ssm:GetParametersByPath",),
    On.RULES: ("events:ListTargetsByRule",),  # For a diagnosis to name a lost target's successor.
}


class Operators(Construct):
    """`viewer` sees no payload, `payload_reader` changes nothing, and `operator` gives orders."""

    def __init__(
        self, scope: Construct, id: str, *, names: Names, arns: Mapping[On, str], key: kms.IKey | None
    ) -> None:
        super().__init__(scope, id)
        self._names, self._arns, self._key = names, arns, key
        self.viewer = self._policy("viewer", _VIEWER, ("kms:Decrypt",), "dynamodb")
        self.payload_reader = self._policy(
            "payload-reader", _PAYLOAD_READER, ("kms:Decrypt",), "dynamodb", "s3"
        )
        self.operator = self._policy("operator", _OPERATOR, function_roles.USE_KEY, "dynamodb", "s3")

        # `resume` deletes a pause. The same table holds the jobs, which are the audit trail.
        resume = function_roles.allow(("dynamodb:DeleteItem",), arns[On.ORDERS])
        resume.add_condition(
            "ForAllValues:StringEquals", {"dynamodb:LeadingKeys": [RECORD_TYPES[Pause].partition]}
        )
        self.operator.add_statements(resume)

    def _policy(
        self, name: str, granted: _Rights, key_actions: tuple[str, ...], *key_services: str
    ) -> iam.ManagedPolicy:
        stack = Stack.of(self)
        statements = [
            function_roles.allow(actions, self._arns[resource]) for resource, actions in granted.items()
        ]
        statements += function_roles.elsewhere(stack, self._names, granted)
        if self._key:
            statements.append(
                function_roles.through(stack, *key_services, actions=key_actions, key_arn=self._key.key_arn)
            )
        # No description: changing one replaces the policy, which its fixed name would not allow.
        return iam.ManagedPolicy(
            self, name, managed_policy_name=self._names.policy(name, stack.region), statements=statements
        )
