"""Data residency at synthesis: inherit the organisation's list, refuse, and provide the buckets."""

import json
from typing import cast

import jsii
from aws_cdk import CfnParameter, CfnResource, CfnRule, Environment, Fn, Stack, Stage, Token
from aws_cdk import aws_events as events
from aws_cdk import aws_ssm as ssm
from constructs import Construct, IValidation

from redrive.aws.operator.residency import check_names
from redrive.cdk import tokens
from redrive.cdk.deployment.functions import Functions
from redrive.cdk.deployment.storage import kept_bucket, payload_bucket
from redrive.cdk.iam.delivery_role import PARAMETER_LIMIT
from redrive.cdk.protect import dlq_queue, sources
from redrive.cdk.protect.properties import Properties
from redrive.core.config import residency
from redrive.core.config.schema import Config
from redrive.core.deployment import stack_names
from redrive.core.deployment.names import Names
from redrive.core.errors import InputError


def resolve(scope: Construct, config: Config) -> Config:
    """The settings under the organisation's list, as it stands at this deployment."""
    stack, name = Stack.of(scope), config.residency.organisation_parameter
    if (name or config.region_lists) and Token.is_unresolved(stack.region):
        raise InputError(
            f"[residency] depends on the region, and {stack.node.path} has none. Give the stack an env, "
            "or list the region in `regions`."
        )
    if name:
        value = ssm.StringParameter.value_from_lookup(scope, name)
        # The first time, the CDK CLI has yet to look it up, and will run the app again when it has.
        if not value.startswith("dummy-value-for-"):
            config = config.under(residency.of_organisation(value, name))
            _require_current(scope, name, value)
    check_names(config, "[residency]")
    _check_region(stack, config)
    return config


def guard(source: CfnResource, config: Config) -> None:
    """Refuse a protected source in a forbidden region, and a rule's FIFO target in an excluded one."""
    _check_region(source, config)
    if config.region_lists and isinstance(source, events.CfnRule):
        source.node.add_validation(_FifoTargets(source, config))


def publish(scope: Construct, names: Names, config: Config, functions: Functions) -> None:
    """Give the functions and the CLI the policy in force."""
    policy = config.about_residency()
    if len(value := json.dumps(policy, separators=(",", ":"))) > PARAMETER_LIMIT:
        raise InputError(
            f"The residency settings come to {len(value):,} bytes, and their SSM parameter holds "
            f"{PARAMETER_LIMIT:,}. Merge the [[target]] tables that have the same allowed_regions, "
            "or match their targets with a wildcard."
        )
    ssm.CfnParameter(
        scope,
        "ResidencyParameter",
        name=names.residency_parameter,
        type="String",
        value=value,
        description="Where this deployment may store and deliver payloads",
    )
    if policy["residency"]:
        for function in (functions.triage, functions.dispatch, functions.sweep):
            function.add_environment("REDRIVE_RESIDENCY", json.dumps(policy["residency"]))


def provide_buckets(scope: Construct, names: Names, config: Config, *, customer_key: bool) -> None:
    """A stack for each other region that payloads go to. Fixed names spare us references to it."""
    home = Stack.of(scope)
    for region in config.payload_regions(home.region):
        if customer_key:
            raise InputError(
                f"Payloads would go to {region}, where the encryption_key of {home.region} cannot "
                "be used. Deploy Redrive in an allowed region, or leave encryption_key out."
            )
        stack = Stack(
            cast(Stage, Stage.of(scope)),
            stack_names.of_payloads(home.node.id, names, region),
            env=Environment(
                account=None if Token.is_unresolved(home.account) else home.account, region=region
            ),
            description=f"Redrive: the payloads of the deployment in {home.region}",
        )
        name = Names.bucket_elsewhere(names.bucket(stack.account, home.region), region)
        if region in config.reattach.payload_regions:
            kept_bucket(stack, name)
        else:
            payload_bucket(stack, name, None)
        home.add_stack_dependency(stack)


def _require_current(scope: Construct, name: str, value: str) -> None:
    # The CDK keeps a look-up in cdk.context.json for good. CloudFormation reads the parameter anew.
    current = CfnParameter(
        scope, "OrganisationResidency", type="AWS::SSM::Parameter::Value<String>", default=name
    )
    CfnRule(scope, "OrganisationResidencyIsCurrent").add_assertion(
        Fn.condition_equals(current.value_as_string, value),
        f"{name} has changed since synthesis. Write the template again, or run `cdk context --clear`, "
        "and deploy again.",
    )


def _check_region(construct: Construct, config: Config) -> None:
    if not config.residency.enforce_in_transit:
        return
    region = Stack.of(construct).region
    for allowed in config.region_lists:
        if region not in allowed:
            raise InputError(
                f"{construct.node.path} is in {tokens.readable(region)}, "
                f"and enforce_in_transit allows only {', '.join(allowed)}. Deploy it in one of those."
            )


@jsii.implements(IValidation)
class _FifoTargets:
    """The validation that no FIFO target of a rule is in a region that [residency] excludes."""

    def __init__(self, rule: events.CfnRule, config: Config) -> None:
        self._rule, self._config = rule, config

    def validate(self) -> list[str]:
        region = Stack.of(self._rule).region
        problems = []
        for target in sources.targets_of(self._rule):
            queue = tokens.referent(target.arn)
            name = Properties(queue).text("QueueName") if queue else ""
            fifo = dlq_queue.is_fifo(target.arn)
            arn = f"arn:aws:sqs:{region}:{'0' * 12}:{name}" if name else target.arn
            if fifo and not Token.is_unresolved(region) and not self._config.allows(arn, region):
                problems.append(
                    f"The target {target.id} is a FIFO queue in {region}, which [residency] excludes. Its "
                    "order can be kept nowhere else. Allow that region, or move the rule and the queue."
                )
        return problems
