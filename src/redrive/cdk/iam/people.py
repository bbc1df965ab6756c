"""The managed policies for people. Each includes the one before it, so a person needs only one."""

from collections.abc import Mapping

import jsii
from aws_cdk import AspectPriority, Aspects, CfnOutput, IAspect, Stack
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from constructs import Construct, IConstruct

from redrive.aws.ledger.records import RECORD_TYPES
from redrive.cdk.iam import function_roles
from redrive.cdk.iam.function_roles import OwnResource
from redrive.core.deployment.names import Names
from redrive.core.jobs.controls import Limit, Pause

_Permissions = Mapping[OwnResource, tuple[str, ...]]

# The index projects only keys, so nothing that a viewer can read holds a payload.
_VIEWER: _Permissions = {
    OwnResource.BOOKS_TABLE: ("dynamodb:Query",),
    OwnResource.ORDERS_TABLE: ("dynamodb:Query",),
    OwnResource.LETTERS_BY_INCIDENT: ("dynamodb:Query",),
    OwnResource.RESIDENCY_PARAMETER: ("ssm:GetParameter",),
    OwnResource.DISPATCH: ("lambda:GetFunctionConfiguration",),  # To notice that the functions are gone.
}
_PAYLOAD_READER: _Permissions = {
    **_VIEWER,
    OwnResource.LETTERS: ("dynamodb:BatchGetItem", "dynamodb:Query", "dynamodb:Scan"),
    OwnResource.PAYLOADS: ("s3:GetObject",),
    OwnResource.BUCKET: (
        "s3:ListBucket",
    ),  # Or S3 would report a payload that has just been erased as a denial.
}
# An operator only writes jobs. Dispatch carries them out, so it alone reaches letters and targets.
_OPERATOR: _Permissions = {
    **_PAYLOAD_READER,
    OwnResource.ORDERS_TABLE: ("dynamodb:Query", "dynamodb:PutItem"),
    OwnResource.ATTACHMENTS: ("s3:PutObject",),
    OwnResource.DISPATCH: ("lambda:GetFunctionConfiguration", "lambda:InvokeFunction"),
    OwnResource.QUEUE_PARAMETERS: ("ssm:GetParametersByPath",),
    OwnResource.RULES: ("events:ListTargetsByRule",),  # For a diagnosis to name a lost target's successor.
}


@jsii.implements(IAspect)
class PeoplePolicies(Construct):
    """Three managed policies. `viewer` sees no payload, `payload_reader` does, `operator` also acts."""

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        names: Names,
        arns: Mapping[OwnResource, str],
        key: kms.IKey | None,
    ) -> None:
        super().__init__(scope, id)
        self._names, self._arns, self._key = names, arns, key
        self.viewer = self._policy("viewer", _VIEWER, ("kms:Decrypt",), "dynamodb")
        self.payload_reader = self._policy(
            "payload-reader", _PAYLOAD_READER, ("kms:Decrypt",), "dynamodb", "s3"
        )
        self.operator = self._policy("operator", _OPERATOR, function_roles.USE_KEY, "dynamodb", "s3")

        # A pause or a limit is lifted by deleting it. The same table holds the audit trail.
        resume = function_roles.allow(("dynamodb:DeleteItem",), arns[OwnResource.ORDERS_TABLE])
        resume.add_condition(
            "ForAllValues:StringEquals",
            {"dynamodb:LeadingKeys": [RECORD_TYPES[each].partition for each in (Pause, Limit)]},
        )
        self.operator.add_statements(resume, function_roles.read_encrypted_rules(Stack.of(self)))

        self._outputs = {
            "ViewerPolicyArn": (self.viewer, "Sees totals, incidents and jobs, but no payload"),
            "PayloadReaderPolicyArn": (self.payload_reader, "Also reads, searches and exports payloads"),
            "OperatorPolicyArn": (self.operator, "Also retries, repairs, discards, erases and pauses"),
        }
        Aspects.of(self).add(self, priority=AspectPriority.MUTATING)

    def visit(self, node: IConstruct) -> None:
        """Add the stack's outputs. At synthesis, since the app or a second deployment may use their names."""
        stack = Stack.of(self)
        while self._outputs:
            name, (policy, description) = self._outputs.popitem()
            if stack.node.try_find_child(name):
                name += self._names.deployment.title().replace("-", "")
            CfnOutput(stack, name, value=policy.managed_policy_arn, description=description)

    def _policy(
        self, name: str, granted: _Permissions, key_actions: tuple[str, ...], *key_services: str
    ) -> iam.ManagedPolicy:
        stack = Stack.of(self)
        statements = [
            function_roles.allow(actions, self._arns[resource]) for resource, actions in granted.items()
        ]
        # To find the region's deployments. IAM cannot narrow it.
        statements.append(function_roles.allow(("dynamodb:ListTables",), "*"))
        statements += function_roles.in_other_regions(stack, self._names, granted)
        if self._key:
            statements.append(
                function_roles.use_key_through(
                    stack, *key_services, actions=key_actions, key_arn=self._key.key_arn
                )
            )
        # No description: changing one replaces the policy, which its fixed name would not allow.
        return iam.ManagedPolicy(
            self, name, managed_policy_name=self._names.policy(name, stack.region), statements=statements
        )
