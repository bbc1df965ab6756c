"""The command to run in place of a drain that takes nothing."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import click

from redrive.cli import output
from redrive.core.letters.message import Message
from redrive.core.letters.selectors import Selectors
from redrive.flows.drain import widening
from redrive.flows.drain.plan import DrainPlan
from redrive.flows.ports import TargetClient

_TYPED = "redrive.typed"
_NEVER_SUGGESTED = {"yes", "dry_run", "as_json"}  # So that it shows what it would take, and asks.
_SELECTORS = Selectors.__dataclass_fields__.keys() - {"limit"}
_PLACEHOLDER = "TARGET_ARN"


class RemembersOptions(click.Command):
    """A command that keeps its options as they were typed, and not only as they were understood."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_TYPED], _, _ = self.make_parser(ctx).parse_args(list(args))
        return super().parse_args(ctx, args)


def command_for(
    plan: DrainPlan, messages: Sequence[Message], target_clients: Callable[[str], TargetClient], now: float
) -> str | None:
    target_clients = cache(target_clients)  # So that each rule is looked up once.
    if not messages or widening.count_sent(plan, messages, target_clients, now):
        return None
    if wider := widening.widened(plan, messages, target_clients, now):
        changes: dict[str, Any] = {"everything": wider.everything}
        if wider.max_age and wider.max_age != plan.max_age:
            changes["max_age"] = f"{wider.max_age // 86400:.0f}d"
        if wider.selectors != plan.selectors:
            changes |= dict.fromkeys(_SELECTORS)
        return _typed_with(changes)
    if widening.lack_only_a_target(plan, messages, now):
        return _typed_with({"everything": True, "to": _PLACEHOLDER})
    return None


def show(command: str | None) -> None:
    if command:
        needs_target = _PLACEHOLDER in shlex.split(command)
        how = "These name no target. Say where they should go:" if needs_target else "Try this instead:"
        output.say((f"No letter that it has seen would be sent. {how}", "yellow"), stderr=True)
        output.verbatim((f"  {command}", "cyan"), stderr=True)


def _typed_with(changes: dict[str, Any]) -> str:
    context = click.get_current_context()
    typed = context.meta[_TYPED] | changes

    def words() -> Iterator[str]:
        for parameter in (each for each in context.command.params if isinstance(each, click.Option)):
            value = None if parameter.name in _NEVER_SUGGESTED else typed.get(parameter.name)
            for each in value if isinstance(value, list) else [value]:
                if each is True:
                    yield parameter.opts[0]
                elif isinstance(each, str):
                    yield from (parameter.opts[0], each)

    return shlex.join(["redrive", "drain", typed["queue"], *words()])
