"""Fills in each format's template. The templates name no right and no resource of their own."""

import json
import textwrap
from dataclasses import dataclass
from typing import NamedTuple

import jinja2

from redrive.connect import inputs
from redrive.core import target_types
from redrive.core.config.capacity import Capacity
from redrive.core.deployment import alarm_types, contract, limits, names, relay
from redrive.core.target_types import DELIVERABLE_TYPES, TargetType
from redrive.presentation import alarm_commands, policy_statements


class Format(NamedTuple):
    """One kind of file."""

    file: str
    comment: str  # What begins a comment.


FORMATS = {
    "cloudformation": Format("redrive.yaml", "#"),
    "terraform": Format("main.tf", "#"),
    "typescript": Format("redrive.ts", "//"),
}


@dataclass(frozen=True)
class TemplateOptions:
    """What is written into the template. CloudFormation can neither loop nor count an ARN's slashes."""

    max_rules: int = inputs.DEFAULT_MAX_RULES
    partner_bus: str = ""
    triage_concurrency: int = Capacity.triage_concurrency


class _SpelledNames(names.Names):
    """Names whose deployment is an expression of the file's own language."""

    def __post_init__(self) -> None:
        return


def render(format: str, template_options: TemplateOptions | None = None) -> str:
    # All three languages have their own uses for braces.
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        variable_start_string="<<",
        variable_end_string=">>",
        block_start_string="<%",
        block_end_string="%>",
        comment_start_string="<#",
        comment_end_string="#>",
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: str(value).rstrip("\n"),  # A macro's last line ends where it is used.
    )
    environment.filters |= {"json": json.dumps, "wrap": _wrap, "literal": _literal_pattern}
    special = (TargetType.LOGS, TargetType.STATES, TargetType.ECS, TargetType.BATCH)
    return environment.get_template(f"{FORMATS[format].file}.jinja").render(
        alarm_commands=alarm_commands,
        alarm_types=alarm_types,
        contract=contract,
        inputs=inputs,
        limits=limits,
        names=names,
        relay=relay,
        statements=policy_statements,
        target_types=target_types,
        Names=_SpelledNames,
        Type=TargetType,
        types=DELIVERABLE_TYPES,
        plain_types=[
            each for each in DELIVERABLE_TYPES if each not in special and each.spec.delivery_actions
        ],
        keyed_types=[each for each in DELIVERABLE_TYPES if each.spec.key_property or each.spec.assume_key],
        concurrency=Capacity().triage_concurrency,
        template_options=template_options or TemplateOptions(),
    )


def _wrap(text: str, indent: int) -> str:
    lines = textwrap.wrap(text, 118 - indent, break_long_words=False, break_on_hyphens=False)
    return ("\n" + " " * indent).join(lines)


def _literal_pattern(name: str) -> str:
    return name.replace(".", "[.]")
