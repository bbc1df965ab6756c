"""Logs letters' changes of state, and nudges the sweep when an incident gets its first held or parked one."""

from collections import defaultdict
from collections.abc import Iterable

from redrive.core.incidents.incident import Incident
from redrive.core.letters.change import Change
from redrive.core.letters.enums import State
from redrive.flows.ports import Services


def announce(services: Services, changes: Iterable[Change], known: Iterable[Incident]) -> None:
    """`known` is the lane's counters from before the changes."""
    moves: dict[tuple[str, State, bool, str], list[str]] = defaultdict(list)
    for before, after, *_ in changes:
        if before is None or before.state is not after.state:
            note = "" if after.state.finished else after.reason
            moves[after.incident, after.state, before is None, note].append(after.id)
    for (incident, state, new, note), ids in moves.items():
        services.log(
            "letters", incident=incident, state=state, new=new, reason=note, count=len(ids), letters=ids
        )

    counts = {incident.id: incident.counts for incident in known}
    if any(
        state in (State.HELD, State.PARKED) and not (incident in counts and counts[incident][state])
        for incident, state, _, _ in moves
    ):
        services.nudges.alerts()
