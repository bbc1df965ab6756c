"""Finds the letters that were handed over and have come back, and corrects what was recorded of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from redrive.core.delivery.handover import WATCH_FOR, Handover, request_key
from redrive.core.incidents.incident import Incident
from redrive.core.jobs.outcomes import CAME_BACK, Outcome, OutcomeType
from redrive.core.jobs.records import JobProgress
from redrive.core.letters.change import Change
from redrive.core.letters.enums import State
from redrive.core.letters.ids import lanes_of_target
from redrive.core.letters.letter import Letter
from redrive.core.letters.reasons import Reason
from redrive.flows.dispatch.lease import LeaseLost
from redrive.flows.dispatch.leased_lane import LeasedLane
from redrive.flows.ports import record_with_id


def watch_for(lane: LeasedLane, job: str, handed_over: Iterable[Letter]) -> None:
    """Store the request ids of letters that have just been handed over. Call it before committing them."""
    letters = {letter.handed_over_as: letter.id for letter in handed_over}
    expires = lane.services.clock.now() + WATCH_FOR
    lane.services.ledger.write(Handover(f"{lane.record.id}#{min(letters)}", job, letters, expires=expires))


def arrivals(incidents: Iterable[Incident], functions: Iterable[str]) -> int:
    wanted = set(functions)
    return sum(incident.received for incident in incidents if incident.target in wanted)


def check(lane: LeasedLane) -> list[str]:
    """Returns the ids of the letters that it has found to have come back."""
    record, ledger, now = lane.record, lane.services.ledger, lane.services.clock.now()
    if not record.awaits_returns(now):
        return []
    incidents = [
        each for function in record.handed_over_to for each in ledger.incidents(lanes_of_target(function))
    ]
    arrived = arrivals(incidents, record.handed_over_to)
    if not record.should_check_returns(arrived, now):
        return []
    came_back: dict[str, list[str]] = defaultdict(list)  # Letter ids, by job.
    for handover in ledger.read(Handover, record.id):
        came_back[handover.job] += _correct_letters(lane, handover, now)
    for job, letter_ids in came_back.items():
        _correct_report(lane, job, len(letter_ids))
    record.returns_checked_at, record.arrivals_at_returns_check = now, arrived
    return [letter_id for letter_ids in came_back.values() for letter_id in letter_ids]


def count_for(lane: LeasedLane, job: str) -> int:
    """How many of a job's letters are known to have come back."""
    return _returns_of(lane, job).outcomes[CAME_BACK]


def _correct_letters(lane: LeasedLane, handover: Handover, now: float) -> list[str]:
    """Returns the ids of its letters that have come back, now or before."""
    ledger = lane.services.ledger
    found = ledger.dedupe_records([request_key(request_id) for request_id in handover.letters])
    new_letters = {
        request_id: found[key].letter
        for request_id in handover.letters
        if (key := request_key(request_id)) in found
    }
    sent = ledger.get([handover.letters[request_id] for request_id in new_letters], payloads=False)
    # If dispatch died before recording a handover, that letter has since been sent under another request id.
    returned = [letter for letter in sent if letter.handed_over_as in new_letters]
    changes = []
    for letter in returned:
        if letter.state is State.DELIVERED:
            # The new letter holds the event now. This one was not handled, so it must not count as delivered.
            new_letter = new_letters[letter.handed_over_as]
            note = Reason.CAME_BACK.text(letter=new_letter)
            after = letter.moved(State.DISCARDED, note, now, duplicate_of=new_letter, delivered_to="")
            changes.append(Change(letter, after))
    lane.commit(changes)
    return [letter.id for letter in returned]


def _correct_report(lane: LeasedLane, job: str, came_back: int) -> None:
    progress = _returns_of(lane, job)
    if came_back > progress.outcomes[CAME_BACK]:
        progress.outcomes = Counter({CAME_BACK: came_back, Outcome(OutcomeType.HANDED_OVER): -came_back})
        if not lane.services.ledger.write(progress):
            raise LeaseLost


def _returns_of(lane: LeasedLane, job: str) -> JobProgress:
    record_id = JobProgress.id_of_returns(job, lane.record.id)
    return record_with_id(lane.services.ledger, JobProgress, record_id) or JobProgress(record_id)
