"""What a deployment would change, and the reasons for which it must not start."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from redrive.aws.operator import residency
from redrive.aws.operator.deployment import Deployment
from redrive.core import arn as arns
from redrive.core.config import differences
from redrive.core.config.differences import Difference
from redrive.core.config.schema import Config, Reattach
from redrive.core.deployment import stack_names
from redrive.core.errors import InputError, RedriveError
from redrive.deploy import deployed_settings, kept, stacks, synthesis
from redrive.deploy import template as templates
from redrive.deploy.stacks import LiveStack
from redrive.deploy.synthesis import Assembly, Destination, SynthesizedStack
from redrive.deploy.template import Changes, Template


@dataclass(frozen=True)
class StackPlan:
    """One stack, as it is and as it would be."""

    deployment: Deployment  # The one that it holds, or whose payloads it holds.
    new: SynthesizedStack
    live: LiveStack | None
    settings: list[Difference] | None  # None if the deployed ones could not be read.

    @property
    def region(self) -> str:
        return self.new.region or self.deployment.region

    @property
    def holds_functions(self) -> bool:
        return self.region == self.deployment.region

    @property
    def is_new(self) -> bool:
        return not (self.live and self.live.was_created)

    @cached_property
    def before_and_after(self) -> tuple[Template, Template]:
        """The two templates, fit to be compared."""
        caller = arns.of(self.deployment.caller)
        known = {
            "AWS::Partition": caller.partition,
            "AWS::AccountId": caller.account,
            "AWS::Region": self.region,
        }
        return templates.resolved(_template_of(self.live), known), templates.resolved(
            self.new.template, known
        )

    @property
    def changes(self) -> Changes:
        return templates.changes(*self.before_and_after)

    @property
    def is_up_to_date(self) -> bool:
        return bool(self.live and self.live.is_settled and self.live.template == self.new.template)

    def added(self, type: str) -> list[Template]:
        """The properties of each new resource of a type that outlives its stack."""
        added = self.changes.added
        found = templates.resources(self.new.template, type).items()
        return [each["Properties"] for id, each in found if id in added and templates.is_retained(each)]


def make(
    deployments: Mapping[str, Deployment], config: Path, folder: Path
) -> tuple[Assembly, list[StackPlan]]:
    """`deployments` has one for each region to deploy to, all with the settings that `config` holds."""
    first = next(iter(deployments.values()))
    live = cache(lambda region, name: stacks.find(first.clients, region or first.region, name))
    for deployment in deployments.values():
        name = stack_names.of_deployment(deployment.config, deployment.region)
        _require_own_stack(deployment, name, live(deployment.region, name))
    destination = Destination(
        first.identity["Account"],
        first.region,
        parameter=lambda region, name: residency.published(first.clients, name, region),
        previous=lambda region, name: _template_of(live(region, name)),
    )
    assembly = synthesis.synthesize(config, destination, folder)
    plans = []
    for deployment in deployments.values():
        own = [
            _plan(deployment, stack, live(stack.region or deployment.region, stack.name), config)
            for stack in assembly.stacks
            if _belongs_to(stack, deployment)
        ]
        for plan in own:
            _require_ready(plan)
        _require_reattachment(deployment, own)
        plans += own
    return assembly, plans


def _template_of(stack: LiveStack | None) -> Template:
    return stack.template if stack and stack.was_created else {}


def _belongs_to(stack: SynthesizedStack, deployment: Deployment) -> bool:
    home = stack_names.of_deployment(deployment.config, deployment.region)
    return stack.name in (home, stack_names.of_payloads(home, deployment.names, stack.region))


def _plan(deployment: Deployment, new: SynthesizedStack, live: LiveStack | None, config: Path) -> StackPlan:
    if new.region not in ("", deployment.region):
        return StackPlan(deployment, new, live, [])
    before = deployed_settings.read(deployment) if live and live.was_created else b""
    changed = None if before is None else differences.between(before, config.read_bytes())
    plan = StackPlan(deployment, new, live, changed)
    return replace(plan, new=replace(new, notes=[*new.notes, *_notes_on_dropped_queues(plan)]))


def _notes_on_dropped_queues(plan: StackPlan) -> list[str]:
    """Removing a [[queue]], or the last [[rule]] of a group, also deletes that DLQ's delivery role."""
    before, after = map(templates.queues_read, plan.before_and_after)
    return [
        f"Redrive will stop reading the DLQ {name}. Messages there will expire, and its letters in the "
        "ledger will be kept, but can no longer be delivered. Retry them first: "
        f"`{plan.deployment.command('status')}` shows any that are unfinished."
        for name in sorted(before - after)
    ]


def _require_own_stack(deployment: Deployment, name: str, live: LiveStack | None) -> None:
    """An update deletes whatever the new template lacks, and a second stack could not have the names."""
    wanted = deployment.names.deployment
    if (holder := stacks.holding(deployment)) and holder.was_created:
        if holder.other_owner:
            raise RedriveError(
                f"Redrive {wanted!r} is in the stack {holder.label}, which this command does not manage. "
                f"Update it with {holder.other_owner}."
            )
        if holder.name != name:
            raise InputError(
                f"Redrive {wanted!r} is in the stack {holder.label}, and these settings would put it in "
                f"{name}. Put `regions` back as it was, or move it: `redrive destroy`, then [reattach]."
            )
    elif live and live.was_created:
        if live.deployment_name:
            raise InputError(
                f"The stack {live.label} holds Redrive {live.deployment_name!r}, and a deployment named "
                f"{wanted!r} would replace it. Use its settings file, or with no file pass --deployment "
                f"{live.deployment_name}. For a second deployment, write a template with --out, and give "
                "its stack another name."
            )
        raise RedriveError(
            f"A stack named {live.label} exists, and Redrive's app did not make it. Write a template with "
            "--out, and give its stack another name."
        )


def _require_ready(plan: StackPlan) -> None:
    deployment, live = plan.deployment, plan.live
    profile = f" --profile {deployment.profile}" if deployment.profile else ""
    if residency.read_parameter(deployment.clients, plan.new.bootstrap_parameter, plan.region) is None:
        raise RedriveError(
            f"The CDK is not bootstrapped in {plan.region}. Run `npx aws-cdk bootstrap "
            f"aws://{deployment.identity['Account']}/{plan.region}{profile}` once, or use --out, which "
            "needs no bootstrap."
        )
    if not live:
        return
    live.require_idle()
    if live.status == "UPDATE_ROLLBACK_FAILED":
        raise RedriveError(
            f"The stack {live.label} could not roll back its last update, and its events say why. Fix that, "
            f"and run `aws cloudformation continue-update-rollback --stack-name {live.name} "
            f"--region {live.region}{profile}`."
        )
    if live.status == "DELETE_FAILED":
        raise RedriveError(
            f"The stack {live.label} is partly deleted. Finish with `{deployment.command('destroy')}`."
        )


def _require_reattachment(deployment: Deployment, plans: list[StackPlan]) -> None:
    """CloudFormation would refuse to make what an earlier stack has left, and only after some minutes."""
    settings: Config = deployment.config
    given, tables = settings.reattach, kept.tables(deployment)
    if absent := next(_absent(deployment, plans, has_ledger=bool(tables)), None):
        line, missing = absent
        raise InputError(
            f"[reattach] has {line}, and Redrive {settings.name!r} has left no {missing}. "
            "Check the region and the name, or take it out of [reattach]."
        )
    buckets = [
        plan.region
        for plan in plans
        if plan.added(templates.BUCKET) and kept.has_bucket(deployment, plan.region)
    ]
    queues = [each["QueueName"] for plan in plans for each in plan.added(templates.QUEUE)]
    makes_tables = any(plan.added(templates.TABLE) for plan in plans)
    if deployment.region in buckets and not tables:
        raise RedriveError(
            f"The bucket {kept.bucket_name(deployment, deployment.region)} is left from a ledger whose "
            "tables are gone. Restore the tables and use [reattach], or delete the bucket."
        )
    needed = Reattach(
        ledger=given.ledger or (makes_tables and bool(tables)),
        queues=(*given.queues, *(name for name in queues if kept.has_queue(deployment, name))),
        payload_regions=(*given.payload_regions, *(each for each in buckets if each != deployment.region)),
    )
    if needed != given:
        header, *lines = kept.as_toml(needed)
        raise InputError(
            f"An earlier Redrive {settings.name!r} has left its storage in {deployment.region}. To use it "
            f"again, letters and all, put this under {header} in redrive.toml: {' and '.join(lines)}"
        )


def _absent(deployment: Deployment, plans: list[StackPlan], *, has_ledger: bool) -> Iterator[tuple[str, str]]:
    """What these stacks would reattach that is not there: the setting that names it, and what it is."""
    given = deployment.config.reattach
    if given.ledger and not has_ledger:
        yield "ledger = true", f"ledger in {deployment.region}"
    for plan in plans:
        for name in sorted(templates.queues_read(plan.before_and_after[1]) & set(given.queues)):
            if not kept.has_queue(deployment, name):
                yield "queues", f"queue {name} in {deployment.region}"
        is_reattached = not plan.holds_functions and plan.region in given.payload_regions
        if is_reattached and not kept.has_bucket(deployment, plan.region):
            yield "payload_regions", f"bucket in {plan.region}"
