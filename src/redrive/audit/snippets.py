"""The lines that connect targets with no DLQ, as uses of `protect` and of what `redrive connect` writes."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from redrive.audit import target_details
from redrive.audit.adoption import comment
from redrive.audit.findings import label
from redrive.audit.snapshot import ScannedTarget, Snapshot, grouped
from redrive.connect.inputs import DEFAULT_MAX_RULES, LONGEST_RULES, LONGEST_TARGETS, MOST_RULES
from redrive.core import arn as arns
from redrive.core.config.target_details import ApiDestination, EcsTask, TargetDetails
from redrive.core.deployment.names import DEFAULT_DEPLOYMENT
from redrive.core.target_types import TargetType, split_state_machine, target_type_of


@dataclass(frozen=True)
class NewQueue:
    """A DLQ that `init` proposes, and the targets that would use it."""

    deployment: str
    targets: tuple[ScannedTarget, ...]
    suffix: str = ""  # Tells it from the others.
    details: tuple[TargetDetails, ...] = ()

    @property
    def rules(self) -> list[str]:
        return sorted({each.rule for each in self.targets})

    @property
    def target_arns(self) -> list[str]:
        return sorted({each.arn for each in self.targets})

    @property
    def functions(self) -> list[str]:
        return [arn for arn in self.target_arns if target_type_of(arn) is TargetType.LAMBDA]

    @property
    def count(self) -> int:
        """How many rules, or functions, a template must take."""
        return max(len(self.rules), len(self.functions))

    @property
    def fits(self) -> bool:
        """Whether its rules and targets fit in a template's parameters, and so in its policies."""
        rules, targets = ",".join(self.rules), ",".join(self.target_arns)
        return self.count <= MOST_RULES and len(rules) <= LONGEST_RULES and len(targets) <= LONGEST_TARGETS


def new_queues(snapshot: Snapshot) -> list[NewQueue]:
    """As few as can take every target whose DLQ is absent, or can never work."""
    deployed = [each.names.deployment for each in snapshot.deployments]
    deployment = deployed[0] if len(deployed) == 1 else DEFAULT_DEPLOYMENT
    wanting = [each for each in snapshot.targets if not each.dlq or snapshot.unfit(each.dlq)]
    shares: list[tuple[ScannedTarget, ...]] = []
    for on_one_bus in grouped(wanting, lambda each: _partner_bus(each.rule)).values():
        share: tuple[ScannedTarget, ...] = ()
        for of_rule in grouped(on_one_bus, lambda each: each.rule).values():
            if share and not NewQueue(deployment, (*share, *of_rule)).fits:
                shares.append(share)
                share = ()
            share = (*share, *of_rule)
        shares.append(share)
    return [
        NewQueue(deployment, share, "" if number == 1 else str(number), _details(snapshot, share))
        for number, share in enumerate(shares, 1)
    ]


def _details(snapshot: Snapshot, targets: Sequence[ScannedTarget]) -> tuple[TargetDetails, ...]:
    return tuple(target_details.merged(filter(None, (target_details.of(snapshot, each) for each in targets))))


def _partner_bus(rule: str) -> str:
    bus, _ = arns.bus_and_rule(rule)
    return bus if "/" in bus else ""


def _listed(values: Sequence[object], indent: int) -> str:
    """JSON is also an expression in HCL and YAML."""
    margin = " " * indent
    return "[\n" + "".join(f"{margin}  {json.dumps(each)},\n" for each in values) + f"{margin}]"


def _terraform(queue: NewQueue) -> Iterator[str]:
    lists: dict[str, Sequence[object]] = {
        "rule_arns": queue.rules,
        "target_arns": queue.target_arns,
        "function_names": sorted({arns.of(each).name.partition(":")[0] for each in queue.functions}),
    }
    for table, details in grouped(queue.details, target_details.table_name).items():
        lists[f"{table}s"] = [target_details.values(each) for each in details]
    yield "# First run: redrive connect --format terraform --out redrive"
    yield f'module "redrive{queue.suffix}" {{'
    yield '  source     = "./redrive"'
    yield f'  deployment = "{queue.deployment}"'
    for name, values in lists.items():
        if values:
            yield f"  {name} = {_listed(values, 2)}".replace("${", "$${").replace("%{", "%%{")
    yield "}"


def _template(queue: NewQueue) -> Iterator[str]:
    flags = f" --max-rules {queue.count}" if queue.count > DEFAULT_MAX_RULES else ""
    if bus := _partner_bus(queue.rules[0]):
        flags += f" --partner-bus {bus}"
    yield f"# First run: redrive connect --format cloudformation{flags} --out redrive{queue.suffix}"
    yield "# Under Resources:"
    yield f"Redrive{queue.suffix}:"
    yield "  Type: AWS::CloudFormation::Stack"
    yield "  Properties:"
    yield f"    TemplateURL: redrive{queue.suffix}/redrive.yaml"
    yield "    Parameters:"
    yield f"      Deployment: {json.dumps(queue.deployment)}"
    for name, values in _parameters(queue).items():
        if values:
            yield f'      {name}: {{"Fn::Join": [",", {_listed(sorted(set(values)), 6)}]}}'


def _parameters(queue: NewQueue) -> dict[str, list[str]]:
    def without_id(arn: str) -> str:
        return "/".join(arn.split("/")[:2])

    def unqualified(arn: str) -> str:
        return split_state_machine(arn).arn if target_type_of(arn) is TargetType.STATES else arn

    destinations = [each for each in queue.details if isinstance(each, ApiDestination)]
    return {
        "RuleArns": queue.rules,
        "TargetArns": list(map(unqualified, queue.target_arns)),
        "ApiDestinationArns": [without_id(each.arn) for each in destinations],
        "ConnectionArns": [without_id(each.connection) for each in destinations],
        "Endpoints": [each.endpoint for each in destinations],
        "DefinitionArns": [each.definition for each in queue.details if not isinstance(each, ApiDestination)],
        "TaskRoleArns": [role for each in queue.details if isinstance(each, EcsTask) for role in each.roles],
    }


def _python(queue: NewQueue) -> Iterator[str]:
    yield "# With `from redrive.cdk import Triage`, once in each stack. protect(self) would cover them all."
    yield f'triage = Triage.from_name(self, "Triage", "{queue.deployment}")'


def _typescript(queue: NewQueue) -> Iterator[str]:
    yield "// First run: redrive connect --format typescript --out lib"
    yield "// With `import { Redrive } from './redrive'`, once in each stack:"
    yield f"const redrive = new Redrive(this, 'Redrive', {{ deployment: '{queue.deployment}' }});"


class SnippetFormat(NamedTuple):
    """How one language connects to a deployment, and then gives a target the queue."""

    connect: Callable[[NewQueue], Iterator[str]]
    setting: str  # With a place for the queue's suffix.
    place: str = ""  # What the user's code calls a target. Empty where one call covers a whole rule.
    comment: str = "#"


_TEMPLATE = SnippetFormat(
    _template,
    'DeadLetterConfig: {Arn: {"Fn::GetAtt": Redrive%s.Outputs.DeadLetterQueueArn}}',
    "target or event",
)
FORMATS = {
    "terraform": SnippetFormat(
        _terraform,
        "dead_letter_config { arn = module.redrive%s.dead_letter_queue_arn }",
        "aws_cloudwatch_event_target",
    ),
    "cloudformation": _TEMPLATE,
    "sam": _TEMPLATE,
    "cdk": SnippetFormat(_python, "triage.protect(rule)"),
    "typescript": SnippetFormat(_typescript, "redrive.protect(rule);", comment="//"),
}


def lines(queue: NewQueue, format: SnippetFormat) -> Iterator[str]:
    def say(text: str) -> list[str]:
        return [format.comment + line.removeprefix("#") for line in comment(text)]

    yield from (*format.connect(queue), "")
    yield from say(f"Then add to each {format.place}:" if format.place else "Then, for each rule:")
    for rule, targets in grouped(queue.targets, lambda each: each.rule).items():
        for target in targets:
            instead = f", once {label(target.dlq)} is removed from it" if target.dlq else ""
            yield from say(f"{label(rule)}, target {target.id} ({label(target.arn)}){instead}")
            if format.place:
                yield format.setting % queue.suffix
        if not format.place:
            yield format.setting
    if format.place and queue.functions:
        yield from say("Make the queue each function's on-failure destination too, as docs/how-to/ shows.")
