"""What protect() does for each type of source. A new type is one class, and one line here."""

from collections.abc import Mapping

from aws_cdk import CfnResource
from constructs import IConstruct

from redrive.cdk.protect.protections.base import Protection
from redrive.cdk.protect.protections.eventbridge import BusProtection, RuleProtection
from redrive.cdk.protect.protections.function import FunctionProtection
from redrive.cdk.protect.protections.queue import QueueProtection
from redrive.cdk.protect.protections.schedule import ScheduleProtection
from redrive.cdk.protect.protections.subscription import SubscriptionProtection
from redrive.core.errors import InputError

_PROTECTIONS: dict[str, type[Protection]] = {
    "AWS::Events::Rule": RuleProtection,
    "AWS::Events::EventBus": BusProtection,
    "AWS::Lambda::Function": FunctionProtection,
    "AWS::Lambda::Alias": FunctionProtection,
    "AWS::Lambda::Version": FunctionProtection,
    "AWS::Scheduler::Schedule": ScheduleProtection,
    "AWS::SQS::Queue": QueueProtection,
    "AWS::SNS::Subscription": SubscriptionProtection,
}


def of(source: IConstruct, options: Mapping[str, int]) -> Protection:
    resource = source.node.default_child or source
    if not isinstance(resource, CfnResource) or resource.cfn_resource_type not in _PROTECTIONS:
        raise InputError(
            f"{source.node.path} is not a rule, bus, function, schedule, queue or subscription that this app "
            "defines, so it cannot be changed here. Protect it in the app that defines it, with "
            "Triage.from_name()."
        )
    protection = _PROTECTIONS[resource.cfn_resource_type]
    if not isinstance(resource, protection.resource_class):
        raise InputError(
            f"{source.node.path} is a plain CfnResource. Define it with {protection.resource_class.__name__}."
        )
    return protection(resource, options)
