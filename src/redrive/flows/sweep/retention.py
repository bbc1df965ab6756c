"""Removes letters and incidents that `retain` has run out on, and payloads that belong to nothing."""

from itertools import islice

from redrive.core.incidents.incident import Incident
from redrive.flows.ports import Ledger, Retention, Services
from redrive.flows.queries.overview import Overview

_TTL_LAG = 7 * 86400  # DynamoDB takes days to remove an expired item.
_RECHECK = 86400
_MOST_CLOSED = 25  # In one sweep.


def remove_expired(services: Services, overview: Overview, retention: Retention) -> None:
    now = services.clock.now()
    retention.expire(now)
    due = (each for each in overview.incidents if _is_due_to_close(services, overview, each, now))
    closed = set()
    for incident in islice(due, _MOST_CLOSED):
        activity = overview.activity(incident)
        # A letter keeps the `retain` that it finished under, and erasing it starts that anew.
        if _has_letters(services.ledger, incident):
            activity.kept_until = now + _RECHECK
            services.ledger.write(activity)
        # Or the counters, which every sweep reads whole, would grow for ever.
        elif retention.close(incident):
            services.ledger.delete(activity)
            closed.add(incident.id)
    for state in list(overview.alert_states.values()):
        if state.incident in closed:
            services.ledger.delete(state)


def _is_due_to_close(services: Services, overview: Overview, incident: Incident, now: float) -> bool:
    if incident.unfinished or incident.is_closed_totals:
        return False
    activity = overview.activity(incident)
    # Its counters may show a letter as finished before the sample that dates it has been taken.
    last_change = max(
        activity.last_finished_at, incident.last_at, *(at for at, _ in incident.reasons.values())
    )
    return now > max(last_change + services.config.retain + _TTL_LAG, activity.kept_until)


def remove_orphans(services: Services, overview: Overview, retention: Retention) -> None:
    regions = {""}
    for incident in overview.incidents:
        regions |= {*incident.letters_in, services.config.elsewhere(incident.target, services.region)}
    retention.remove_orphans(sorted(regions), services.clock.now())


def _has_letters(ledger: Ledger, incident: Incident) -> bool:
    return any(next(ledger.entries(incident.id, state), None) for state in incident.states)
