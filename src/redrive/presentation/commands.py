"""How the command line spells things. The layers below name no flag."""

import math
import shlex
from collections.abc import Sequence

from redrive.core.deployment.names import DEFAULT_DEPLOYMENT, Names
from redrive.core.errors import Option, RedriveError, UnknownId
from redrive.core.letters.selectors import Selectors
from redrive.core.util import units

_IDS_RECORDED = 50
_LISTS_IDS = {"letter": "list", "incident": "status --all", "job": "list --jobs", "control": "list --jobs"}


def command_line(names: Names, region: str, arguments: str) -> str:
    """A command that reaches this deployment from any folder."""
    command = f"redrive {arguments} --region {region}"
    if names.deployment == DEFAULT_DEPLOYMENT:
        return command
    return f"{command} --deployment {names.deployment}"


def error_text(error: RedriveError) -> str:
    """An error's message, with its options as flags."""
    if isinstance(error, UnknownId):
        return f"{error} `redrive {_LISTS_IDS[error.noun]}` shows them."
    return "".join(f"--{part}" if isinstance(part, Option) else str(part) for part in error.args)


def describe_selection(selectors: Selectors, ids: Sequence[str] = ()) -> str:
    """For the audit trail, which outlives erasure, and so leaves out the text that was searched for."""
    words = list(ids[:_IDS_RECORDED])
    for flag, values in (
        ("--incident", selectors.incidents),
        ("--state", selectors.states),
        ("--cause", selectors.causes),
        ("--target", selectors.targets),
        ("--team", selectors.teams),
        ("--rule", selectors.rules),
        ("--job", [selectors.job] if selectors.job else []),
    ):
        words += (f"{flag} {shlex.quote(value)}" for value in values)
    for flag, moment in (("--since", selectors.since), ("--until", selectors.until)):
        if math.isfinite(moment):
            words.append(f"{flag} {units.iso(max(0, moment))}")
    for flag, search in (("--contains", selectors.contains), ("--where", selectors.where)):
        if search is not None:
            words.append(f"{flag} (not recorded)")
    if selectors.ignore_case:
        words.append("--ignore-case")
    if selectors.limit:
        words.append(f"--limit {selectors.limit}")
    return " ".join(words) or "--all"
