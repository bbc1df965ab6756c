"""Turn a DLQ's messages into letters. Triage only creates letters, and cannot call a target."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, partial

from redrive.core.delivery.handover import request_key
from redrive.core.delivery.lane import Lane
from redrive.core.deployment.limits import STORING_TIME
from redrive.core.incidents.claims import Claims
from redrive.core.incidents.incident import IncidentLimit
from redrive.core.letters.change import Change
from redrive.core.letters.enums import State
from redrive.core.letters.message import Message
from redrive.core.origins.lambda_ import has_dlq_attributes
from redrive.core.policy.arrival import arrive
from redrive.flows.ports import LedgerBusy, Persistence, Services
from redrive.flows.transitions import announce


def triage(services: Services, messages: Iterable[Message]) -> list[Message]:
    """Store each message, and return those that must stay in the DLQ."""
    now = services.clock.now()
    lanes: dict[str, dict[str, tuple[Change, Message]]] = defaultdict(dict)
    function_of = cache(partial(_function_of, services))
    claims_of = cache(partial(_claims_of, services))
    unattributed: list[Message] = []
    for message in messages:
        function = function_of(message.queue) if has_dlq_attributes(message.attributes) else ""
        if isinstance(function, Exception):
            # Stored without its function, the letter could never be delivered.
            services.log("ledger failed", lane="", count=1, error=type(function).__name__)
            unattributed.append(message)
            continue
        letter, parsed = arrive(message, services.config, now, function)
        if (team := claims_of(message.queue).team_of(letter)) in services.config.teams:
            letter = letter._replace(team=team)
        # By this key, dispatch finds out that a letter which it handed over has failed again.
        keys = (request_key(parsed.request_id),) if parsed.request_id and not parsed.succeeded else ()
        lanes[letter.lane][letter.id] = Change(None, letter, keys), message

    def unstored(lane: str) -> list[Message]:
        left = lanes[lane]
        try:
            store(services, lane, [change for change, _ in left.values()], until=now + STORING_TIME)
        except Exception as error:
            # After another error too, some may have been stored. The write condition will drop those.
            for change in error.made if isinstance(error, LedgerBusy) else ():
                del left[change.after.id]
            services.log("ledger failed", lane=lane, count=len(left), error=type(error).__name__)
            return [message for _, message in left.values()]
        return []

    # One after another, a batch for hundreds of targets could outlast the function.
    return unattributed + [each for messages in services.parallel_map(unstored, lanes) for each in messages]


def _function_of(services: Services, queue: str) -> str | Exception:
    """The function whose DLQ this is, or why that cannot be found out now."""
    try:
        return "" if queue in services.config.adopted else services.function_of_dlq(queue)
    except Exception as error:
        return error


def _claims_of(services: Services, queue: str) -> Claims:
    if not services.config.team or queue in services.config.adopted:
        return Claims()
    try:
        return services.claims_of_dlq(queue)
    except Exception as error:
        # An alert to the wrong people is better than none, so the letters are stored all the same.
        services.log("claims unread", queue=queue, error=type(error).__name__)
        return Claims()


def store(services: Services, lane: str, new: list[Change], until: float) -> None:
    """It yields to dispatch: a message is safe in its DLQ, but a letter that is sent must be recorded."""
    if services.clock.now() > until:
        raise LedgerBusy
    known = services.ledger.incidents(lane)
    limit = IncidentLimit(known)
    try:
        stored = services.ledger.commit([limit.admit(change) for change in new], Persistence(until))
    except LedgerBusy as busy:
        announce(services, busy.made, known)  # The sweep will start dispatch for them.
        raise
    announce(services, stored, known)
    if any(change.after.state is State.WAITING for change in stored) and not _is_leased(services, lane):
        services.nudges.dispatch(lane)


def _is_leased(services: Services, lane: str) -> bool:
    """Whoever holds the lease looks at the counters again after letting it go, so needs no nudge."""
    try:
        return any(each.lease_until > services.clock.now() for each in services.ledger.read(Lane, lane))
    except LedgerBusy:
        return False
