"""Logs letters' changes of state, and nudges the sweep when an incident gets its first held or parked one."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from redrive.core.incidents.incident import Incident
from redrive.core.letters.change import Change
from redrive.core.letters.enums import State
from redrive.flows.ports import Services


class _Transition(NamedTuple):
    """What the letters of one log event have in common."""

    incident: str
    state: State
    is_new: bool
    reason: str


def announce(services: Services, changes: Iterable[Change], known: Iterable[Incident]) -> None:
    """`known` is the lane's counters from before the changes."""
    letter_ids: dict[_Transition, list[str]] = defaultdict(list)
    for before, after, *_ in changes:
        if before is None or before.state is not after.state:
            reason = "" if after.state.finished else after.reason
            letter_ids[_Transition(after.incident, after.state, before is None, reason)].append(after.id)
    for (incident, state, is_new, reason), ids in letter_ids.items():
        services.log(
            "letters", incident=incident, state=state, new=is_new, reason=reason, count=len(ids), letters=ids
        )

    occupied = {(incident.id, state) for incident in known for state in incident.states}
    needing_someone = {
        (each.incident, each.state) for each in letter_ids if each.state in (State.HELD, State.PARKED)
    }
    if needing_someone - occupied:
        services.nudges.alerts()
