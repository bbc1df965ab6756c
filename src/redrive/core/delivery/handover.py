"""A handler's failure whose function cannot be waited for is handed over: invoked asynchronously.

Nobody then knows whether it was handled. If it fails again, Lambda writes it to the DLQ as a new letter,
with the request id of that invocation. That id is how the new letter is matched to the one that was sent.
"""

from dataclasses import dataclass, field

from redrive.core.letters.ids import digest
from redrive.core.record import Record

# Lambda tries a failing event twice more, over three minutes, before it writes it to the DLQ.
CANARY_WAIT = 240.0
WATCH_FOR = 86400.0  # Lambda keeps an event for six hours. A durable function may run on after that.


def request_key(request_id: str) -> str:
    """The deduplication key under which triage records the letter of a failed invocation."""
    return digest("request", request_id)


@dataclass
class Handover(Record):
    """The letters that one round handed over. Its id starts with the lane's."""

    job: str = ""
    letters: dict[str, str] = field(default_factory=dict)  # Their ids, by request id.
