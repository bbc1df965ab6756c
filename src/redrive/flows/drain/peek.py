"""A sample of a DLQ, as incidents."""

import math
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from redrive.core.letters.enums import Cause, State
from redrive.core.letters.message import Message
from redrive.flows.drain.in_flight import BATCH, InFlightMessages
from redrive.flows.drain.plan import DrainDecision

_MOST_CALLS_AT_ONCE = 20
_MAX_BYTES = 128 << 20


class SampleGroup(NamedTuple):
    """The sampled letters of one incident that drain would treat alike."""

    incident: str
    target: str
    cause: Cause
    signature: str
    state: State
    deliverable: bool
    selected: bool
    reason: str


def sample(in_flight: InFlightMessages, most: int) -> list[Message]:
    """About `most` messages, which stay hidden until `in_flight` is closed."""
    messages: list[Message] = []
    size, calls = 0, 1
    with ThreadPoolExecutor(_MOST_CALLS_AT_ONCE) as pool:
        while (wanted := most - len(messages)) > 0 and size < _MAX_BYTES:
            calls_needed = math.ceil(wanted / BATCH)
            replies = list(pool.map(lambda _: in_flight.receive(), range(min(calls, calls_needed))))
            if not (new := [message for reply in replies for message in reply or ()]):
                break
            messages += new
            size += sum(len(message.body) for message in new)
            nearly_empty = None in replies
            calls = 1 if nearly_empty else min(_MOST_CALLS_AT_ONCE, calls * 4)
            in_flight.keep_hidden()
    return messages


def groups(decisions: Iterable[DrainDecision]) -> list[tuple[SampleGroup, int]]:
    return Counter(
        SampleGroup(
            letter.incident,
            letter.target,
            letter.cause,
            letter.signature,
            letter.state,
            parsed.deliverable,
            selected,
            reason,
        )
        for letter, parsed, selected, reason in decisions
    ).most_common()
