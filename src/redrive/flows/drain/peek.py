"""A sample of a DLQ, as incidents."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from redrive.core.delivery.request import Refused
from redrive.core.letters.enums import Cause, State
from redrive.core.letters.message import Message
from redrive.core.origins import ParsedLetter
from redrive.flows.delivery.dry_run import GivenLetters, dry_run
from redrive.flows.delivery.plan import PlannedLetter
from redrive.flows.delivery.source import LoadedLetter
from redrive.flows.drain.in_flight import BATCH, InFlightMessages
from redrive.flows.drain.plan import DrainPlan
from redrive.flows.ports import TargetClient

_MOST_CALLS_AT_ONCE = 20
_MAX_BYTES = 128 << 20
_MOST_EMPTY_ROUNDS = 5  # In a row, a second each. The counts lag, so they may be wrong for a minute.
_PAST_LIMIT = "it is past the limit"


class SampleGroup(NamedTuple):
    """The sampled letters of one incident that drain would treat alike."""

    incident: str
    target: str
    cause: Cause
    signature: str
    state: State
    deliverable: bool
    is_whole: bool
    selected: bool
    reason: str
    outcome_unknown: bool = False  # It would be handed over.
    unchecked: str = ""  # Why its route could not be looked up.


def sample(in_flight: InFlightMessages, most: int) -> list[Message]:
    """About `most` messages, which stay hidden until `in_flight` is closed."""
    messages: list[Message] = []
    size, calls, empty_rounds = 0, 1, 0
    with in_flight.threads.pool(_MOST_CALLS_AT_ONCE) as pool:
        while (wanted := most - len(messages)) > 0 and size < _MAX_BYTES:
            calls_needed = math.ceil(wanted / BATCH)
            replies = list(pool.map(lambda _: in_flight.receive(), range(min(calls, calls_needed))))
            new = [message for reply in replies for message in reply or ()]
            empty_rounds = 0 if new else empty_rounds + 1
            if empty_rounds and (empty_rounds == _MOST_EMPTY_ROUNDS or not _counts_say_more(in_flight)):
                break
            messages += new
            size += sum(len(message.body) for message in new)
            nearly_empty = None in replies
            calls = 1 if nearly_empty else min(_MOST_CALLS_AT_ONCE, calls * 4)
            in_flight.keep_hidden()
    return messages


def _counts_say_more(in_flight: InFlightMessages) -> bool:
    """A long poll can be empty while messages remain."""
    counts = in_flight.dlq.counts()
    return counts.visible > 0 and counts.total > len(in_flight)


def groups(
    messages: Iterable[Message], plan: DrainPlan, target_clients: Callable[[str], TargetClient], now: float
) -> list[tuple[SampleGroup, int]]:
    """What a drain would do with these messages, going by their live routes. The largest group is first."""
    found: dict[str, SampleGroup] = {}  # By letter id.
    taken: dict[str, list[LoadedLetter]] = defaultdict(list)  # By destination.
    room = plan.selectors.limit or math.inf
    for message in messages:
        decision = plan.decide(message, now)
        letter, parsed = decision.letter, decision.parsed
        reason = _PAST_LIMIT if decision.selected and not room else decision.reason
        found[letter.id] = SampleGroup(
            letter.incident,
            letter.target,
            letter.cause,
            letter.signature,
            letter.state,
            plan.can_send(parsed),
            parsed.is_whole,
            decision.selected,
            reason,
        )
        if not reason:
            room -= 1
            taken[plan.to or letter.target].append(LoadedLetter(letter, parsed))
    for destination, letters in taken.items():
        source = GivenLetters(letters, to=plan.to, by_operator=plan.overrides_route)
        try:
            for each in dry_run(source, plan.policy_for(destination), target_clients(destination), now):
                if not isinstance(each, PlannedLetter):
                    found[each.after.id] = found[each.after.id]._replace(reason=each.after.reason)
                elif each.request.outcome_unknown:
                    found[each.letter.id] = found[each.letter.id]._replace(outcome_unknown=True)
        except Refused as refusal:
            for letter_id in (loaded.letter.id for loaded in letters):
                found[letter_id] = found[letter_id]._replace(unchecked=refusal.failure.signature)
    return Counter(found.values()).most_common()


def examples(messages: Iterable[Message], plan: DrainPlan, now: float) -> dict[tuple[str, str], ParsedLetter]:
    """One letter for each incident and reason. Under an empty reason is one that the plan takes."""
    decisions = (plan.decide(message, now) for message in messages)
    return {(each.letter.incident, each.reason): each.parsed for each in decisions}
