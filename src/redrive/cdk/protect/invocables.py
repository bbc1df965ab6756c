"""The functions, aliases and versions that an app defines, at L2, at L1 or in an included template."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from aws_cdk import Aws, CfnResource, Stack, Stage
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_

from redrive.cdk import tokens
from redrive.cdk.protect.conditions import When
from redrive.cdk.protect.properties import Properties
from redrive.core.target_types import LATEST

FUNCTION, ALIAS, VERSION = "AWS::Lambda::Function", "AWS::Lambda::Alias", "AWS::Lambda::Version"
_CONFIG = "AWS::Lambda::EventInvokeConfig"
# A resource of any type can also be a plain CfnResource.
_CLASSES = (lambda_.CfnFunction, lambda_.CfnAlias, lambda_.CfnEventInvokeConfig)
# Lambda takes a name, a partial ARN or a whole one, each with or without a qualifier.
_SPELLED_OUT = re.compile(
    r"(?:(?:arn:[^:]+:lambda:(?P<region>[^:]+):)?(?P<account>[^:]+):function:)?"
    r"(?P<name>[^:]+)(?::(?P<qualifier>[^:]+))?"
)


@dataclass(frozen=True)
class Invocable:
    """A function, or one alias or version of it. Lambda keeps asynchronous settings for each."""

    function: CfnResource
    qualifier: str
    path: str  # Part of deployed logical ids.
    resource: CfnResource | None  # None for a qualifier that the app names, and does not define.

    @cached_property
    def properties(self) -> Properties:
        """The function's."""
        return Properties(self.function)

    @cached_property
    def is_durable(self) -> bool:
        return is_durable(self.properties)

    @cached_property
    def when(self) -> When:
        if self.resource is None or self.resource is self.function:
            return self.properties.when
        return Properties(self.resource).when or self.properties.when

    @cached_property
    def role(self) -> CfnResource | None:
        """Its execution role, if this app may add to it."""
        owner = self.function.node.scope
        if isinstance(owner, lambda_.Function) and not isinstance(owner.role, iam.Role):
            return None
        return tokens.defined(self.properties.text("Role"))


class Invocables:
    """Finds one stage's functions, and their asynchronous settings, by reference or by name."""

    def __init__(self, stage: Stage) -> None:
        self._resources: dict[str, list[CfnResource]] = {FUNCTION: [], ALIAS: [], _CONFIG: []}
        for each in stage.node.find_all():
            if isinstance(each, _CLASSES) or type(each) is CfnResource:
                self._resources.get(each.cfn_resource_type, []).append(each)
        self.all_configs = [
            (invocable.path, config)
            for config in self._resources[_CONFIG]
            if (invocable := self._configured_by(config))
        ]
        self.configs = dict(self.all_configs)  # By the path of what each configures.

    def find(self, arn: str, stack: Stack) -> Invocable | None:
        """What an ARN or a name that is used in this stack refers to, if that is defined here."""
        if invocable := self._of(tokens.referent(arn)):
            qualifier = tokens.after_first(arn).removeprefix(":")
        elif (parts := _SPELLED_OUT.fullmatch(arn)) and _is_beside(stack, parts):
            invocable = self._of(
                tokens.referent(parts["name"]) or self._by_name.get((stack.node.path, parts["name"]))
            )
            qualifier = parts["qualifier"]
        else:
            return None
        return self._qualified(invocable, qualifier) if invocable and qualifier else invocable

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], CfnResource]:
        """By stack too. An app writes out the name of another stack's function so as not to depend on it."""
        functions = self._resources[FUNCTION]
        return {(each.stack.node.path, Properties(each).text("FunctionName")): each for each in functions}

    def _of(self, resource: CfnResource | None) -> Invocable | None:
        if resource is None or resource.cfn_resource_type not in (FUNCTION, ALIAS, VERSION):
            return None
        if resource.cfn_resource_type == FUNCTION:
            return Invocable(resource, LATEST, _path_of(resource), resource)
        if (function := self._function_of(resource)) is None:
            return None
        if resource.cfn_resource_type == VERSION:
            number = resource.get_att("Version").to_string()
            return Invocable(function.function, number, _path_of(resource), resource)
        name = Properties(resource).text("Name")
        return Invocable(function.function, name, f"{function.path}:{tokens.readable(name)}", resource)

    def _qualified(self, function: Invocable, qualifier: str) -> Invocable:
        if qualifier == LATEST:
            return function
        if defined := self._of(tokens.referent(qualifier)):
            return defined
        path = f"{function.path}:{tokens.readable(qualifier)}"
        aliases = (self._of(each) for each in self._resources[ALIAS])
        undefined = replace(function, qualifier=qualifier, path=path, resource=None)
        return next((alias for alias in aliases if alias and alias.path == path), undefined)

    def _function_of(self, resource: CfnResource) -> Invocable | None:
        """The function of an alias, a version or some asynchronous settings."""
        return self.find(Properties(resource).text("FunctionName"), resource.stack)

    def _configured_by(self, config: CfnResource) -> Invocable | None:
        # CDK's alias or version holds its own settings, under a qualifier that is only a token.
        holder = config.node.scope.node.scope if config.node.scope else None
        if isinstance(holder, lambda_.Alias | lambda_.Version):
            own = holder.node.default_child
            return self._of(own) if isinstance(own, CfnResource) else None
        function = self._function_of(config)
        return function and self._qualified(function, Properties(config).text("Qualifier"))


def _is_beside(stack: Stack, parts: re.Match[str]) -> bool:
    """Whether the ARN is known to be in the stack's account and region."""
    in_region = parts["region"] in (None, Aws.REGION, stack.region)
    return in_region and parts["account"] in (None, Aws.ACCOUNT_ID, stack.account)


def arn_of(resource: CfnResource) -> str:
    """The ARN of a function, an alias or a version."""
    return resource.get_att("Arn").to_string() if resource.cfn_resource_type == FUNCTION else resource.ref


def is_durable(function: Properties) -> bool:
    return function.get("DurableConfig") is not None


def durable_function_of(resource: CfnResource) -> CfnResource | None:
    """The durable function that this is, or is an alias or a version of."""
    function: CfnResource | None = resource
    if resource.cfn_resource_type in (ALIAS, VERSION):
        function = tokens.referent(Properties(resource).text("FunctionName"))
    if function is None or function.cfn_resource_type != FUNCTION:
        return None
    return function if is_durable(Properties(function)) else None


def _path_of(resource: CfnResource) -> str:
    owner = resource.node.scope
    return (owner if isinstance(owner, lambda_.Function | lambda_.Version) else resource).node.path
