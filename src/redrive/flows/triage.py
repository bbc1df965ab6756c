"""Turn a DLQ's messages into letters. Triage only creates letters, and cannot call a target."""

from collections import defaultdict
from collections.abc import Iterable

from redrive.core.delivery.handover import request_key
from redrive.core.delivery.lane import Lane
from redrive.core.incidents.incident import IncidentLimit
from redrive.core.letters.change import Change
from redrive.core.letters.enums import State
from redrive.core.letters.message import Message
from redrive.core.policy.arrival import arrive
from redrive.flows.ports import Services
from redrive.flows.transitions import announce


def triage(services: Services, messages: Iterable[Message]) -> list[Message]:
    """Store each message, and return those that must stay in the DLQ."""
    now = services.clock.now()
    lanes: dict[str, dict[str, tuple[Change, Message]]] = defaultdict(dict)
    for message in messages:
        letter, parsed = arrive(message, services.config, now)
        # By this key, dispatch finds out that a letter which it handed over has failed again.
        keys = (request_key(parsed.request_id),) if parsed.request_id and not parsed.succeeded else ()
        lanes[letter.lane][letter.id] = Change(None, letter, keys), message

    def unstored(lane: str) -> list[Message]:
        try:
            store(services, lane, [change for change, _ in lanes[lane].values()])
        except Exception as error:
            # Some may have been stored. When SQS brings them again, the write condition drops those.
            services.log("ledger failed", lane=lane, count=len(lanes[lane]), error=type(error).__name__)
            return [message for _, message in lanes[lane].values()]
        return []

    # One after another, a batch for hundreds of targets could outlast the function.
    return [message for messages in services.parallel_map(unstored, lanes) for message in messages]


def store(services: Services, lane: str, new: list[Change]) -> None:
    known = services.ledger.incidents(lane)
    limit = IncidentLimit(known)
    stored = services.ledger.commit([limit.admit(change) for change in new])
    announce(services, stored, known)
    if not any(change.after.state is State.WAITING for change in stored):
        return
    # Whoever holds the lease looks at the counters again after letting it go, so needs no nudge.
    is_leased = any(each.lease_until > services.clock.now() for each in services.ledger.read(Lane, lane))
    if not is_leased:
        services.nudges.dispatch(lane)
