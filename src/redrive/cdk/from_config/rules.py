"""The rule of one `[[rule]]`. It calls its targets under a role, so no target's policy need change."""

from collections.abc import Iterator

from aws_cdk import Stack
from aws_cdk import aws_events as events
from aws_cdk import aws_iam as iam
from constructs import Construct

from redrive.cdk import tokens
from redrive.cdk.iam import grants
from redrive.cdk.iam.builder import PolicyBuilder
from redrive.cdk.protect import dlq_queue, sources
from redrive.core import arn as arns
from redrive.core.config.rule import RuleSection, RuleTarget
from redrive.core.deployment.contract import Permission
from redrive.core.errors import InputError
from redrive.core.target_types import TargetType, target_type_of
from redrive.presentation.policy_statements import EVENTBRIDGE


class ConfiguredRule(Construct):
    """The EventBridge rule of one `[[rule]]`, and the role under which it calls its targets."""

    def __init__(self, scope: Construct, section: RuleSection) -> None:
        super().__init__(scope, f"{section.name}-{dlq_queue.digest(section.path)}")
        if (bus := arns.parse(section.bus)) and tokens.differ(bus.account, Stack.of(self).account):
            raise InputError(
                f"The bus of [[rule]] {section.name} is in account {bus.account}, and a rule's dead letters "
                "stay in its bus's account. Deploy Redrive there."
            )
        self.rule = events.CfnRule(
            self,
            "Rule",
            name=section.name,
            event_bus_name=None if section.bus_name == "default" else section.bus_name,
            schedule_expression=section.schedule,
            state="ENABLED" if section.enabled else "DISABLED",
        )
        if section.pattern:
            # As text: on its way through CDK, an object would lose the nulls that a pattern can match.
            self.rule.add_property_override("EventPattern", section.pattern)

        policy = PolicyBuilder()
        policy.add(*(permission for target in section.target for permission in _to_invoke(target.arn)))
        role = iam.Role(
            self,
            "Role",
            description=f"EventBridge calls the targets of the rule {section.name} under this role",
            assumed_by=iam.ServicePrincipal(EVENTBRIDGE).with_conditions(
                {"ArnEquals": {"aws:SourceArn": sources.of_rule(self.rule).arn}}
            ),
            inline_policies={"Targets": iam.PolicyDocument(statements=policy.statements())},
        )
        self.rule.targets = [_target(f"target-{n}", each, role) for n, each in enumerate(section.target, 1)]


def _to_invoke(target: str) -> Iterator[Permission]:
    target_type = target_type_of(target)
    spec = target_type.spec
    yield from grants.to_call(target_type, spec.eventbridge_actions, target)
    if target_type is TargetType.API_DESTINATION:
        # EventBridge authorizes the call on the ARN without its final id.
        yield Permission(spec.eventbridge_actions, "/".join(target.split("/")[:2]))
    if grants.needs_key(target_type, target):
        yield grants.to_use_keys(spec.key_actions, spec.service, arns.of(target).region)


def _target(id: str, target: RuleTarget, role: iam.IRole) -> events.CfnRule.TargetProperty:
    template, group, age = target.input_template, target.message_group, target.max_event_age
    transformer = queue = retry = None
    if template:
        transformer = events.CfnRule.InputTransformerProperty(
            input_template=template, input_paths_map=target.input_paths
        )
    if group:
        queue = events.CfnRule.SqsParametersProperty(message_group_id=group)
    if age or target.retry_attempts is not None:
        retry = events.CfnRule.RetryPolicyProperty(
            maximum_retry_attempts=target.retry_attempts, maximum_event_age_in_seconds=age and round(age)
        )
    return events.CfnRule.TargetProperty(
        id=id,
        arn=target.arn,
        role_arn=role.role_arn,
        input=target.input,
        input_path=target.input_path,
        input_transformer=transformer,
        sqs_parameters=queue,
        retry_policy=retry,
    )
