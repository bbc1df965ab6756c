"""Drift: what writes to a DLQ that Redrive reads, or lies in its ledger, and could not be delivered."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from redrive.audit import fixes
from redrive.audit.findings import Finding, Fix, Severity, label, listing
from redrive.audit.iam import access, needs
from redrive.audit.iam.needs import Need
from redrive.audit.iam.policies import Doubt
from redrive.audit.snapshot import (
    Role,
    ScannedDeployment,
    ScannedDestination,
    ScannedTarget,
    Snapshot,
    grouped,
)
from redrive.aws import dlq_parameters
from redrive.core import arn as arns
from redrive.core.target_types import TargetType
from redrive.core.util import units
from redrive.presentation import policy_statements

_CHECK = "delivery-role"
_IN_ITS_STACK = (
    "pass each rule to protect(), with any imported destination in api_destinations, or name the rule "
    "and its targets in the template that made the delivery role"
)


def unserved(snapshot: Snapshot) -> Iterator[Finding]:
    for deployment in snapshot.deployments:
        for dlq in deployment.reads:
            yield from _Dlq(snapshot, deployment, dlq).findings()


def stranded(snapshot: Snapshot) -> Iterator[Finding]:
    for deployment in snapshot.deployments:
        for dlq, count in deployment.unfinished.items():
            if why := _why_no_role(snapshot, deployment, dlq):
                problem = (
                    f"The deployment {deployment.names.deployment!r} keeps {units.count(count)} "
                    f"from it, and {why}."
                )
                where = f"--deployment {deployment.names.deployment} --region {snapshot.region}"
                fix = Fix(
                    "Deploy its [[queue]] or the stack that made it again, and then retry them. If nobody "
                    "wants them, export or discard them. This shows their incidents:",
                    f"redrive status {where}",
                )
                yield Finding("letters-without-role", dlq, problem, fix)


def _why_no_role(snapshot: Snapshot, deployment: ScannedDeployment, dlq: str) -> str:
    """Why the DLQ has no delivery role. Empty if it has one, or may have."""
    parameter, delivery = dlq_parameters.name_of(deployment.names, dlq), deployment.deliveries.get(dlq)
    if delivery is None:
        return f"the parameter {parameter}, which names its delivery role, is gone"
    if not delivery.role:
        return f'the parameter {parameter} is not JSON with a role\'s ARN in "role"'
    return f"its delivery role {delivery.role} is gone" if delivery.role in snapshot.missing else ""


@dataclass(frozen=True)
class _Lack:
    """One reason why a DLQ's delivery role cannot serve a sender."""

    sender: str
    words: str
    need: Need | None = None  # If a statement in the delivery role would mend it.
    is_sure: bool = True


@dataclass(frozen=True)
class _Dlq:
    """One DLQ that one deployment reads."""

    snapshot: Snapshot
    deployment: ScannedDeployment
    arn: str

    def findings(self) -> Iterator[Finding]:
        snapshot, targets = self.snapshot, self.snapshot.writing_to(self.arn)
        functions = snapshot.functions_failing_to(self.arn)
        senders = (*sorted({each.rule for each in targets}), *functions)
        if not senders:
            return
        if why := _why_no_role(snapshot, self.deployment, self.arn):
            fix = Fix("Give it a [[queue]] and deploy, or deploy the stack that made it again.")
            yield Finding(_CHECK, self.arn, f"Redrive reads it, but {why}.", fix, senders)
            return
        role_arn = self.deployment.deliveries[self.arn].role
        if role := snapshot.roles.get(role_arn):
            yield from self._unassumable(role, senders)
            yield from self._lacking(role, targets, functions)
        elif not snapshot.owns(role_arn):
            problem = f"Its delivery role {role_arn} is another account's, and cannot be read from here."
            fix = Fix("Ask its owner whether it reaches these rules and their targets.")
            yield Finding(_CHECK, self.arn, problem, fix, senders, Severity.CANNOT_TELL)
        if others := [each for each in targets if each.target_type is TargetType.OTHER]:
            problem = f"Redrive cannot send to {listing([each.arn for each in others])}, whatever its role."
            fix = Fix("When such letters come, use `redrive retry --to` or `redrive export`.")
            rules = tuple(sorted({each.rule for each in others}))
            yield Finding(_CHECK, self.arn, problem, fix, rules, Severity.WARNING)

    def _unassumable(self, role: Role, senders: tuple[str, ...]) -> Iterator[Finding]:
        dispatch = self.snapshot.dispatch_role(self.deployment.names)
        ruling = access.to_assume(dispatch, self.snapshot.roles.get(dispatch), role)
        statement = policy_statements.for_principal(dispatch, policy_statements.ASSUME_ROLE, role.arn)
        path = self.deployment.names.path
        fix = fixes.add("the role's trust policy", statement)
        fix = fix._replace(words=f"Unless it is a [[queue]]'s `role`, its path must be {path}. {fix.words}")
        what = f"assume the delivery role {role.arn}"
        for finding in access.judge(_CHECK, self.arn, what, {dispatch: ruling}, lambda _: fix):
            yield Finding(_CHECK, self.arn, finding.problem, finding.fix, senders, finding.lowered)

    def _lacking(self, role: Role, targets: list[ScannedTarget], functions: list[str]) -> Iterator[Finding]:
        lacks = [lack for target in targets for lack in self._lacks_for(role, target)]
        for function in functions:
            lacks += _unmet(role, function, needs.to_send(self.snapshot, function))
        for is_sure, found in grouped(lacks, lambda each: each.is_sure).items():
            senders = tuple(sorted({each.sender for each in found}))
            reasons = list(dict.fromkeys(each.words for each in found))
            rest = f"; and {len(reasons) - 3} more" if len(reasons) > 3 else ""
            verb = "cannot" if is_sure else "may not"
            problem = f"Its delivery role {verb} serve {listing(senders)}: {'; '.join(reasons[:3])}{rest}."
            if is_sure:
                yield Finding(_CHECK, self.arn, problem, self._fix(role, found), senders)
            else:
                advice = Fix("Read that statement yourself, or retry one letter and see that it arrives.")
                yield Finding(_CHECK, self.arn, problem, advice, senders, Severity.CANNOT_TELL)

    def _lacks_for(self, role: Role, target: ScannedTarget) -> Iterator[_Lack]:
        snapshot = self.snapshot
        yield from _unmet(role, target.rule, needs.to_read(target.rule))
        # One that is gone has a finding of its own. One that could not be read may admit the role.
        if not arns.parse(target.arn) or target.arn in snapshot.unread:
            return
        yield from _unmet(role, target.rule, needs.to_deliver(snapshot, target))
        if target.target_type is TargetType.API_DESTINATION:
            yield from self._lacks_of_relay(role, target)

    def _lacks_of_relay(self, role: Role, target: ScannedTarget) -> Iterator[_Lack]:
        snapshot, relay = self.snapshot, self.deployment.deliveries[self.arn].relay
        relay_role, destination = snapshot.relay_roles.get(relay, ""), snapshot.resources.get(target.arn)
        if not relay:
            yield _Lack(target.rule, f"it has no relay to {label(target.arn)}")
            return
        if relay in snapshot.missing or relay_role in snapshot.missing:
            yield _Lack(target.rule, "its relay, or the relay's role, is gone")
            return
        yield from _unmet(role, target.rule, [Need("states:StartSyncExecution", relay)])
        if (
            relay_role in snapshot.roles
            and isinstance(destination, ScannedDestination)
            and destination.connection
        ):
            for lack in _unmet(snapshot.roles[relay_role], target.rule, needs.of_relay(relay, destination)):
                assert lack.need
                # The endpoint is not named, since it may hold a secret.
                words = f"its relay {'lacks' if lack.is_sure else 'may lack'} {lack.need.action}"
                yield _Lack(target.rule, f"{words} for {label(target.arn)}", None, lack.is_sure)

    def _fix(self, role: Role, lacks: list[_Lack]) -> Fix:
        names, update = self.deployment.names, f"redrive init --update --region {self.snapshot.region}"
        on_keys = any(each.need and policy_statements.is_key_action(each.need.action) for each in lacks)
        keys = "A key's own policy must admit the role too. " if on_keys else ""
        if not arns.of(role.arn).resource.startswith(f"role{names.path}"):
            resources = grouped((each.need for each in lacks if each.need), lambda need: need.action)
            statements = [
                {"Effect": "Allow", "Action": action, "Resource": sorted({each.resource for each in found})}
                for action, found in resources.items()
            ]
            if not all(each.need for each in lacks):
                relay = f"{keys}For the relay, run this and deploy, and then run doctor again:"
                return Fix(relay, update)
            code = ",\n".join(json.dumps(each) for each in statements)
            return Fix(f"{keys}Add these statements to the policy of {role.arn}:", code)
        if arns.of(self.arn).resource.startswith(names.queue_prefix):
            return Fix(f"{keys}In the stack that made the DLQ, {_IN_ITS_STACK}. Then deploy it.")
        return Fix(
            f"{keys}If a team's stack connects the DLQ, {_IN_ITS_STACK}. If it is a [[queue]], run this. "
            "Then deploy:",
            update,
        )


def _unmet(role: Role, sender: str, wanted: Iterable[Need]) -> Iterator[_Lack]:
    for need in wanted:
        call = f"{need.action} on {label(need.resource)}"
        if isinstance(met := need.is_met_by(role), Doubt):
            yield _Lack(sender, f"{call} depends on {met.about}", need, is_sure=False)
        elif not met:
            yield _Lack(sender, f"it lacks {call}", need)
