"""What removing a deployment would leave undone and keep, and what stands in its way."""

from collections.abc import Iterator
from dataclasses import dataclass

from botocore.exceptions import ClientError

from redrive.aws.errors import code_of
from redrive.aws.operator.deployment import Deployment
from redrive.core import arn as arns
from redrive.core.config.schema import Reattach
from redrive.core.deployment import drills, stack_names
from redrive.core.errors import RedriveError
from redrive.core.incidents.incident import totals
from redrive.core.letters.enums import State
from redrive.deploy import kept, stacks
from redrive.deploy import template as templates
from redrive.deploy.stacks import LiveStack
from redrive.flows.queries.overview import running_jobs


@dataclass(frozen=True)
class Removal:
    """The consequences of deleting a deployment's stacks."""

    stacks: list[LiveStack]  # In the order in which to delete them.
    unfinished: dict[str, int]  # Letters, by state.
    jobs: list[str]
    rules: list[str]  # Those of the settings, which go with the stack.
    unread: list[str]  # The DLQs that triage will no longer read.
    kept: list[str]
    reattach: Reattach
    obstacles: list[str]


def plan(deployment: Deployment) -> Removal:
    if not (stack := stacks.holding(deployment)):
        raise RedriveError(
            f"No stack in {deployment.region} holds Redrive {deployment.names.deployment!r}. "
            "Check --region, --profile and --deployment."
        )
    stack.require_idle()
    tables = kept.tables(deployment)
    sums = totals(deployment.ledger.incidents() if tables else ())
    abroad = kept.regions_abroad(deployment)
    payload_stacks = [
        stacks.find(deployment.clients, region, stack_names.of_payloads(stack.name, deployment.names, region))
        for region in abroad
    ]
    every_stack = [stack, *filter(None, payload_stacks)]
    own_mappings, mappings = stack.physical_ids(templates.MAPPING), _mappings(deployment)
    connected = sorted(queue for id, queue in mappings.items() if id not in own_mappings)
    unread = sorted(
        queue for id, queue in mappings.items() if id in own_mappings and not drills.is_drill(queue)
    )
    names = [arns.of(queue).resource for queue in unread]
    queues = [name for name in names if name.startswith(deployment.names.queue_prefix)]
    buckets = [kept.bucket_name(deployment, region) for region in (deployment.region, *abroad)]
    return Removal(
        every_stack,
        unfinished={state: sums[state] for state in (State.WAITING, State.HELD, State.PARKED)},
        jobs=running_jobs(deployment.ledger) if tables else [],
        rules=_configured_rules(stack),
        unread=names,
        kept=[*tables, *buckets, *queues] if tables else [],
        reattach=Reattach(bool(tables), tuple(queues), tuple(abroad)),
        obstacles=list(_obstacles(every_stack, connected)),
    )


def _mappings(deployment: Deployment) -> dict[str, str]:
    """The queue of each of triage's mappings, by the mapping's id."""
    lambda_ = deployment.clients("lambda")
    pages = lambda_.get_paginator("list_event_source_mappings")
    try:
        return {
            each["UUID"]: each["EventSourceArn"]
            for page in pages.paginate(FunctionName=deployment.names.function("triage"))
            for each in page["EventSourceMappings"]
        }
    except lambda_.exceptions.ResourceNotFoundException:
        return {}


def _configured_rules(stack: LiveStack) -> list[str]:
    rules = templates.resources(stack.template, "AWS::Events::Rule")
    return [rule["Properties"]["Name"] for id, rule in rules.items() if id.startswith("TriageRules")]


def _obstacles(every_stack: list[LiveStack], connected: list[str]) -> Iterator[str]:
    """Each would stop the deletion part way, or lose letters after it."""
    home = every_stack[0]
    if home.other_owner:
        yield f"This command does not manage the stack {home.label}. Remove it with {home.other_owner}."
    for queue in connected:
        yield (
            f"Another stack has connected the DLQ {arns.of(queue).resource}, whose letters would expire "
            "unread. Destroy that stack, or deploy it without Redrive."
        )
    for policy in home.physical_ids("AWS::IAM::ManagedPolicy"):
        if holders := _holders(home, policy):
            yield (
                f"The policy {policy.rpartition('/')[2]} is attached to {', '.join(holders)}, and IAM "
                "would not delete it. Detach it, also from any permission set."
            )
    for stack in every_stack:
        if stack.described.get("EnableTerminationProtection"):
            yield f"The stack {stack.label} has termination protection. Turn that off."
        for export in filter(None, (each.get("ExportName") for each in stack.described.get("Outputs", []))):
            if importers := _importers(stack, export):
                yield f"The export {export} is in use. Remove it from {', '.join(importers)}."


def _holders(stack: LiveStack, policy: str) -> list[str]:
    """Apart from the stack's own roles, from which CloudFormation detaches it."""
    iam, own_roles = stack.clients("iam"), stack.physical_ids("AWS::IAM::Role")
    try:
        return [
            f"the {kind.lower()} {each[f'{kind}Name']}"
            for page in iam.get_paginator("list_entities_for_policy").paginate(PolicyArn=policy)
            for kind in ("Role", "User", "Group")
            for each in page.get(f"Policy{kind}s", [])
            if each.get("RoleName") not in own_roles
        ]
    except iam.exceptions.NoSuchEntityException:
        return []


def _importers(stack: LiveStack, export: str) -> list[str]:
    try:
        pages = stack.cloudformation.get_paginator("list_imports").paginate(ExportName=export)
        return [name for page in pages for name in page["Imports"]]
    except ClientError as error:
        if code_of(error) == "ValidationError":  # How CloudFormation says that there are none.
            return []
        raise
