"""What `peek` and `drain` show."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import rich.progress  # noqa: F401  Now, and not while messages are hidden and waiting.

from redrive.aws.drain.dlq import SqsDlq
from redrive.cli import output
from redrive.cli.drain import suggestion
from redrive.core import arn as arns
from redrive.core.jobs.outcomes import OutcomeType
from redrive.core.letters.enums import Action
from redrive.core.letters.message import Message
from redrive.core.letters.reasons import AGE_LIMITS, AWAITING_AN_OPERATOR, Reason
from redrive.core.origins import ParsedLetter
from redrive.core.util import units
from redrive.flows.drain import peek
from redrive.flows.drain.counts import ByTargetAndReason, DrainCounts
from redrive.flows.drain.in_flight import MOST_IN_FLIGHT
from redrive.flows.drain.plan import NOT_SELECTED, DrainPlan
from redrive.flows.ports import TargetClient

_ROWS = 20
_LONGEST_EXAMPLE = 2000
_NEAR_IN_FLIGHT_LIMIT = 100_000
_LOG_EVERY = 10.0
_WAITING_TO_BE_NAMED = AWAITING_AN_OPERATOR | {Reason.DURABLE_FUNCTION, Reason.SLOW_FUNCTION}


def summary(
    dlq: SqsDlq,
    messages: Sequence[Message],
    plan: DrainPlan,
    target_clients: Callable[[str], TargetClient],
    *,
    payloads: bool = False,
) -> dict[str, Any]:
    """A sample of the queue, and what drain would do with it, as JSON."""
    now = time.time() + dlq.time.ahead
    oldest = min(filter(None, (message.sent_at for message in messages)), default=None)
    examples = peek.examples(messages, plan, now) if payloads else {}
    return {
        "queue": dlq.arn,
        "sampled": len(messages),
        "approximate": max(len(messages), dlq.first_counts.total),
        "oldest_expires_in": oldest and round(oldest + dlq.retention - now),
        "incidents": [
            {
                "id": group.incident,
                "target": group.target or None,
                "cause": group.cause,
                "signature": group.signature,
                "count": count,
                "action": Action.towards(group.state),
                "drain": "leave" if group.reason else "send",
                "reason": group.reason or None,
                "note": _note(group),
                "take_with": _option_that_takes(group),
                **(_example(group, examples) if payloads else {}),
            }
            for group, count in peek.groups(messages, plan, target_clients, now)
        ],
    }


def _example(group: peek.SampleGroup, examples: Mapping[tuple[str, str], ParsedLetter]) -> dict[str, Any]:
    # A reason that only the live route gives is unknown to the plan, which takes such a letter.
    parsed = examples.get((group.incident, group.reason)) or examples[group.incident, ""]
    return {"payload": parsed.payload, "error": parsed.failure.text or None}


def _note(group: peek.SampleGroup) -> str | None:
    if group.unchecked:
        return f"its route could not be checked just now ({group.unchecked})"
    return OutcomeType.HANDED_OVER if group.outcome_unknown else None


def _option_that_takes(group: peek.SampleGroup) -> str | None:
    if not group.is_whole or group.reason in ("", NOT_SELECTED):
        return None
    if not group.deliverable:
        return f"--incident {group.incident} --to ARN"
    if Reason.read(group.reason) in AGE_LIMITS:
        return "--max-age"
    only_needs_naming = not group.selected or Reason.read(group.reason) in _WAITING_TO_BE_NAMED
    return f"--incident {group.incident}" if only_needs_naming else None


def print_summary(found: dict[str, Any], *, stderr: bool) -> None:
    name, width = arns.of(found["queue"]).resource, max(80, output.console().width)
    output.say(
        (name, "bold"), f": sampled {found['sampled']:,} of about {found['approximate']:,}.", stderr=stderr
    )
    if (seconds := found["oldest_expires_in"]) is not None:
        style = "bold red" if seconds < 86400 else ""
        output.say((f"The oldest message seen expires in {units.span(seconds)}.", style), stderr=stderr)
    if found["incidents"]:
        output.say((f"\n{'INCIDENT':14}  {'LETTERS':>7}  {'CAUSE':9}  DRAIN  TARGET", "dim"), stderr=stderr)
    for row in found["incidents"][:_ROWS]:
        output.verbatim(
            f"{row['id']}  {row['count']:>7,}  {row['cause']:9}  ",
            (f"{row['drain']:5}", "yellow" if row["reason"] else "green"),
            f"  {output.clip(arns.short(row['target'] or ''), width - 43)}",
            (f"\n{output.indented(row['signature'], width)}", "dim"),
            f"\n{output.indented(row['reason'], width)}" if row["reason"] else "",
            (f"\n{output.indented(row['note'], width)}" if row["note"] else "", "yellow"),
            (f"\n  to take them: {row['take_with']}" if row["take_with"] else "", "cyan"),
            stderr=stderr,
        )
        for label in ("error", "payload"):
            if text := row.get(label):
                output.verbatim((f"  {label}: ", "dim"), _start_of(text), stderr=stderr)
    if rest := len(found["incidents"][_ROWS:]):
        output.say(f"and {rest:,} more, which --json shows", stderr=stderr)
    output.say(stderr=stderr)


def _start_of(text: str) -> str:
    """Its further lines are indented, so that none passes for a row."""
    rest = len(text) - _LONGEST_EXAMPLE
    more = f" … and {rest:,} more characters, which --json shows" if rest > 0 else ""
    return text[:_LONGEST_EXAMPLE].replace("\n", "\n    ") + more


def warnings(dlq: SqsDlq, plan: DrainPlan) -> list[str]:
    found = []
    if plan.copy_id and not plan.to:
        found.append("The letters stay in the queue, so a later drain sends them to their targets again.")
    if plan.copy_id and dlq.arn.endswith(".fifo"):
        found.append(
            "A FIFO queue gives out no more of a group until some of it is deleted, "
            "so this copies at most the first ten messages of each group."
        )
    return found


def question(plan: DrainPlan, park_to: str | None) -> str:
    most = f"up to {plan.selectors.limit:,} of the" if plan.selectors.limit else "all the"
    others = f", and move the others, and any that it cannot deliver, to {park_to}" if park_to else ""
    verb = "Copy" if plan.copy_id else "Send"
    return f"{verb} {most} selected letters to {plan.to or 'their own targets'}{others}?"


@contextmanager
def progress(dlq: SqsDlq, limit: int | None) -> Iterator[Callable[[DrainCounts], None]]:
    began = logged_at = time.monotonic()
    with output.progress_bar() as bar:
        task = bar.add_task("", note="")

        def show(counts: DrainCounts) -> None:
            nonlocal logged_at
            passed_over = counts.set_aside + counts.left.total() + counts.failed.total()
            done = counts.delivered + counts.handed_over + (0 if limit else passed_over)
            total = min(limit or sys.maxsize, max(counts.received, dlq.first_counts.total))
            rate = bar.tasks[task].speed or 0
            note = _progress_note(counts, rate)
            bar.update(task, completed=done, total=total, note=output.clip(note, 30))
            if bar.disable and (now := time.monotonic()) > logged_at + _LOG_EVERY:
                logged_at = now
                left = f", {units.span((total - done) / rate)} left" if rate else ""
                output.verbatim(
                    f"{units.span(now - began)}: {done:,} of {total:,}, {note}{left}", stderr=True
                )

        yield show


def _progress_note(counts: DrainCounts, rate: float) -> str:
    if counts.target_problems:
        target, problem = next(iter(counts.target_problems.items()))
        return f"{arns.short(target)}: {problem}"
    return "waiting for hidden messages" if counts.unseen else f"{rate:,.0f}/s"


def report(
    counts: DrainCounts,
    in_flight: int,
    interrupted: bool,
    as_json: bool,
    *,
    is_copy: bool = False,
    instead: str | None = None,
) -> None:
    """`instead` is the command that would have taken some letters, if this one took none."""
    if as_json:
        output.emit(
            {
                "delivered": 0 if is_copy else counts.delivered,
                "copied": counts.delivered if is_copy else 0,
                "handed_over": counts.handed_over,
                "parked": counts.set_aside,
                "left": counts.left.total(),
                "failed": counts.failed.total(),
                "failed_and_parked": counts.failed_and_set_aside.total(),
                "unseen": counts.unseen,
                "interrupted": interrupted,
                "next": instead,
                "reasons": [
                    {
                        "target": target or None,
                        "reason": reason,
                        "count": count,
                        "selected": counter is not counts.left,
                        "parked": counter is counts.failed_and_set_aside,
                    }
                    for counter in (counts.failed, counts.failed_and_set_aside, counts.left)
                    for (target, reason), count in counter.most_common()
                ],
            }
        )
    else:
        parked = f", and parked {counts.set_aside:,}" if counts.set_aside else ""
        sent = units.count(counts.delivered)
        done = f"Copied {sent}, and deleted none." if is_copy else f"Delivered {sent}{parked}."
        output.say((done, "green"))
        if counts.handed_over:
            unknown = f"{units.count(counts.handed_over)} handed over, outcome unknown."
            output.say((f"{unknown} Any that the function fails on again will come back here.", "yellow"))
        _print_reasons(
            "selected, and not copied" if is_copy else "selected, and still in the queue",
            counts.failed,
            "bold red",
        )
        _print_reasons("selected, and parked undelivered", counts.failed_and_set_aside, "bold red")
        _print_reasons("not selected, and left in the queue", counts.left, "yellow")
    if interrupted and is_copy:
        output.say("Stopped. Running it again copies every letter, these too.", stderr=True)
    elif interrupted:
        output.say("Stopped. The rest are back in the queue: run it again to carry on.", stderr=True)
    elif counts.unseen:
        why = _why_unseen(in_flight, is_copy)
        output.say((f"About {counts.unseen:,} more were not handed out. {why}", "yellow"), stderr=True)
    suggestion.show(instead)


def _why_unseen(in_flight: int, is_copy: bool) -> str:
    if in_flight >= _NEAR_IN_FLIGHT_LIMIT:
        remedy = (
            "a copy cannot get further"
            if is_copy
            else "add --park-to FILE, to move aside those that it leaves"
        )
        return f"SQS hides at most {MOST_IN_FLIGHT:,} at once, so {remedy}."
    blocked = (
        "they may be behind the first letters of their group"
        if is_copy
        else "a letter that was left may block its group: --park-to moves those aside"
    )
    return f"Another reader may hold them or, in a FIFO queue, {blocked}."


def _print_reasons(title: str, reasons: ByTargetAndReason, style: str) -> None:
    if reasons:
        output.say((f"{units.count(reasons.total())} {title}:", style))
        output.labelled(
            (f"{n:>9,}", f"{arns.short(target)}: {why}") for (target, why), n in reasons.most_common(_ROWS)
        )
