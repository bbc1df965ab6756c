"""Targets that are gone, that refuse EventBridge, or that lose what they accept."""

import hashlib
from collections.abc import Iterator
from functools import partial

from redrive.audit import fixes
from redrive.audit.findings import Finding, Fix, label, listing
from redrive.audit.iam import access, policies
from redrive.audit.snapshot import Resource, ScannedFunction, ScannedQueue, ScannedTarget, Snapshot, grouped
from redrive.core import arn as arns
from redrive.core.target_types import TargetType, iam_resource_of
from redrive.presentation import policy_statements
from redrive.presentation.policy_statements import ASSUME_ROLE, EVENTBRIDGE


def _actions(target: ScannedTarget) -> tuple[str, ...]:
    return target.target_type.spec.eventbridge_actions


def _rules_by_target(targets: list[ScannedTarget]) -> dict[str, list[str]]:
    return {arn: _rules(found) for arn, found in grouped(targets, lambda each: each.arn).items()}


def _rules(targets: list[ScannedTarget]) -> list[str]:
    return sorted({each.rule for each in targets})


def missing(snapshot: Snapshot) -> Iterator[Finding]:
    fix = Fix("Put it back, or replace it on the rule, or remove it from the rule.")
    for arn, rules in _rules_by_target(
        [each for each in snapshot.targets if each.arn in snapshot.missing]
    ).items():
        yield Finding("target-missing", arn, f"It is a target of {listing(rules)}.", fix, tuple(rules))


def deduplication(snapshot: Snapshot) -> Iterator[Finding]:
    for arn, rules in _rules_by_target(list(snapshot.targets)).items():
        resource = snapshot.resources.get(arn)
        if resource is None or not resource.needs_deduplication_id:
            continue
        if isinstance(resource, ScannedQueue):
            command = fixes.set_attributes(snapshot, resource, ContentBasedDeduplication="true")
        else:
            setting = {"attribute_name": "ContentBasedDeduplication", "attribute_value": "true"}
            command = fixes.aws(snapshot, "sns set-topic-attributes", topic_arn=arn, **setting)
        problem = f"It is a target of {listing(rules)}, and EventBridge sends no deduplication id."
        fix = Fix("Turn it on. Equal bodies within five minutes then count as one:", command)
        yield Finding("target-deduplication", arn, problem, fix, tuple(rules))


def policy(snapshot: Snapshot) -> Iterator[Finding]:
    direct = [each for each in snapshot.targets if not each.role and each.arn in snapshot.resources]
    for arn, targets in grouped(direct, lambda each: each.arn).items():
        # No policy was read for the types that only a role can reach.
        resource_policies = snapshot.resources[arn].policies
        if not resource_policies and targets[0].target_type is not TargetType.LOGS:
            continue
        action = _actions(targets[0])[0]
        rulings = {
            rule: policies.read(resource_policies, access.as_service(rule, action, _resource(targets[0])))
            for rule in _rules(targets)
        }
        fix = partial(_fix_resource_policy, snapshot, targets[0])
        yield from access.judge("target-policy", arn, f"call {action}", rulings, fix)


def _resource(target: ScannedTarget) -> str:
    return iam_resource_of(target.arn).arn


def _fix_resource_policy(snapshot: Snapshot, target: ScannedTarget, rules: list[str]) -> Fix:
    action = _actions(target)[0]
    if target.target_type is TargetType.LAMBDA:
        commands = (
            fixes.aws(
                snapshot,
                "lambda add-permission",
                function_name=target.arn,
                statement_id=f"events-{hashlib.sha256(rule.encode()).hexdigest()[:12]}",
                action=action,
                principal=EVENTBRIDGE,
                source_arn=rule,
            )
            for rule in rules
        )
        return Fix("Add the permission:", "\n".join(commands))
    statement = policy_statements.for_service(EVENTBRIDGE, action, _resource(target), rules=rules)
    if target.target_type is TargetType.LOGS:
        statement["Principal"] = {"Service": [EVENTBRIDGE, "delivery.logs.amazonaws.com"]}
        statement["Action"] = ["logs:CreateLogStream", action]
        return fixes.add("a CloudWatch Logs resource policy", statement)
    return fixes.add("its policy", statement)


def role_trust(snapshot: Snapshot) -> Iterator[Finding]:
    for arn, targets in grouped(snapshot.targets, lambda each: each.role).items():
        rules = _rules(targets)
        if arn in snapshot.missing:
            fix = Fix("Put it back, or give the targets another role.")
            yield Finding(
                "target-role", arn, f"It is gone, and is used by {listing(rules)}.", fix, tuple(rules)
            )
        elif role := snapshot.roles.get(arn):
            rulings = {
                each: policies.read([role.trust], access.as_service(each, ASSUME_ROLE, "")) for each in rules
            }
            yield from access.judge("target-role", arn, "assume it", rulings, partial(_fix_trust_policy, arn))


def _fix_trust_policy(role: str, rules: list[str]) -> Fix:
    return fixes.add(
        "the role's trust policy", policy_statements.for_service(EVENTBRIDGE, ASSUME_ROLE, role, rules=rules)
    )


def role_permissions(snapshot: Snapshot) -> Iterator[Finding]:
    # A target of our own that could not be read may have a policy that admits the role.
    unread = snapshot.unread
    with_role = [
        each
        for each in snapshot.targets
        if each.role in snapshot.roles and _actions(each) and arns.parse(each.arn) and each.arn not in unread
    ]
    for (role, arn), targets in grouped(with_role, lambda each: (each.role, each.arn)).items():
        resource_policies = snapshot.resources.get(arn, Resource()).policies
        actions = _actions(targets[0])
        resource, qualifier = iam_resource_of(arn)
        found = [
            access.through_role(snapshot.roles[role], resource_policies, each, resource, qualifier=qualifier)
            for each in actions
        ]
        best = next((each for each in found if each.admits is True), found[0])
        rulings = dict.fromkeys(_rules(targets), best)
        what = f"call {actions[0]} on {label(arn)}"
        yield from access.judge("target-role", role, what, rulings, partial(_fix_role_policy, targets[0]))


def _fix_role_policy(target: ScannedTarget, rules: list[str]) -> Fix:
    actions = _actions(target)
    statement = policy_statements.for_role(actions[0], _resource(target))
    return fixes.add("the role's policy", statement | {"Action": list(actions)})


def destinations(snapshot: Snapshot) -> Iterator[Finding]:
    for arn, rules in _rules_by_target(list(snapshot.targets)).items():
        function = snapshot.resources.get(arn)
        if not isinstance(function, ScannedFunction) or function.failures_go_to:
            continue
        dlq = next(
            (each.dlq for each in snapshot.targets if each.arn == arn and each.dlq in snapshot.queues), ""
        )
        wanted = {**(function.destinations or {}), "OnFailure": dlq or "QUEUE_ARN"}
        # Only put can make the first configuration, and only update keeps the rest of one.
        verb = "put" if function.destinations is None else "update"
        command = fixes.aws(
            snapshot,
            f"lambda {verb}-function-event-invoke-config",
            function_name=arn,
            destination_config={when: {"Destination": to} for when, to in wanted.items()},
        )
        fix = Fix("Let the function's role call sqs:SendMessage on the queue. Then:", command)
        yield Finding("lambda-no-destination", arn, f"It is a target of {listing(rules)}.", fix, tuple(rules))
