"""Pause, resume, limit and mute. They take effect by being written, and each leaves a Control."""

import math
from collections.abc import Sequence

from redrive.core import arn as arns
from redrive.core.config.schema import Config
from redrive.core.errors import InputError, RedriveError
from redrive.core.incidents.incident import Incident
from redrive.core.jobs.controls import EVERYTHING, Control, ControlVerb, Limit, Mute, Pause
from redrive.core.jobs.records import LaneJob
from redrive.core.letters.enums import State
from redrive.core.util.globs import matches_arn
from redrive.flows.ports import R, Services, record_with_id


def targets_named(services: Services, pattern: str | None) -> list[str]:
    if pattern is None:
        return [EVERYTHING]
    if arns.parse(pattern) and "*" not in pattern:
        return [pattern]  # It may have no letters yet.
    known = {each.target for each in services.ledger.incidents()}
    known |= {each.id for each in (*services.ledger.read(Pause), *services.ledger.read(Limit))}
    if found := sorted(target for target in known - {"", EVERYTHING} if matches_arn((pattern,), target)):
        return found
    raise InputError(f"No target that has had letters matches {pattern!r}. Give its whole ARN.")


def pause(services: Services, targets: Sequence[str], caller: str, reason: str) -> None:
    for target in targets:
        written = _put(services, Pause(target, caller, reason, services.clock.now()))
        services.ledger.write(Control.of_pause(written))


def pauses_named(services: Services, pattern: str | None) -> list[Pause]:
    """The pauses that resuming this target, or every target, would lift."""
    targets, pauses = targets_named(services, pattern), services.ledger.read(Pause)
    if EVERYTHING in targets:
        return pauses
    if any(each.id == EVERYTHING for each in pauses):
        raise RedriveError("Every target is paused. Pause those that must stay so, after `redrive resume`.")
    return [each for each in pauses if each.id in targets]


def resume(services: Services, pauses: Sequence[Pause], caller: str, reason: str) -> None:
    for each in pauses:
        # First, since a pause that is gone leaves nothing from which the sweep could make up for it.
        services.ledger.write(Control.of(ControlVerb.RESUME, each.id, caller, reason, services.clock.now()))
        services.ledger.delete(each)
    _nudge_lanes_with_work(services)


def check_limit(deployed: Config, targets: Sequence[str], rate: float) -> None:
    for each in targets:
        if rate >= (configured := deployed.for_target(each).rate):
            raise InputError(
                f"A limit can only lower a rate, and that of {arns.short(each)} is "
                f"{'unlimited' if configured == math.inf else f'{configured:g} a second'}. "
                "Give a lower one, lift the limit, or raise `rate` in the settings and deploy."
            )


def limit(
    services: Services, targets: Sequence[str], rate: float, seconds: float | None, caller: str, reason: str
) -> float:
    """Returns when it ends, or zero if it lasts until it is lifted."""
    now = services.clock.now()
    until = now + seconds if seconds else 0
    for target in targets:
        written = _put(
            services, Limit(target, rate, until, caller, reason, now, expires=until and until + 86400)
        )
        services.ledger.write(Control.of_limit(written))
    return until


def lift_limits(services: Services, limits: Sequence[Limit], caller: str, reason: str) -> None:
    for each in limits:
        services.ledger.write(Control.of(ControlVerb.UNLIMIT, each.id, caller, reason, services.clock.now()))
        services.ledger.delete(each)
    _nudge_lanes_with_work(services)


def _nudge_lanes_with_work(services: Services) -> None:
    waiting = {each.lane for each in services.ledger.incidents() if each.counts[State.WAITING]}
    for lane in sorted(waiting | {lane_job.lane for lane_job in services.ledger.read(LaneJob)}):
        services.nudges.dispatch(lane)


def mute(services: Services, incident: Incident, seconds: float, caller: str, reason: str) -> Mute:
    """Zero seconds lifts it."""
    now = services.clock.now()
    written = _put(services, Mute(incident.id, now + seconds, caller, reason, expires=now + seconds + 86400))
    services.ledger.write(Control.of_mute(written, now))
    return written


def _put(services: Services, record: R) -> R:
    """Write a record over any that has its id."""
    if stored := record_with_id(services.ledger, type(record), record.id):
        record.revision, record.unknown_fields = stored.revision, stored.unknown_fields
    if not services.ledger.write(record):
        raise RedriveError("Someone changed this at the same moment. See `redrive status`, and try again.")
    return record
