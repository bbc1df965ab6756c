"""Removes letters and incidents that `retain` has run out on, and payloads that belong to nothing."""

from redrive.core.incidents.incident import Incident
from redrive.flows.ports import Ledger, Retention, Services
from redrive.flows.queries.overview import Overview

_TTL_LAG = 7 * 86400  # DynamoDB takes days to remove an expired item.
_RECHECK = 86400


def remove_expired(services: Services, overview: Overview, retention: Retention) -> None:
    now = services.clock.now()
    retention.expire(now)
    for incident in overview.incidents:
        activity = overview.activity(incident)
        gone_by = max(activity.last_finished_at, incident.last_at) + services.config.retain + _TTL_LAG
        if incident.unfinished or incident.is_closed_totals or now <= max(gone_by, activity.kept_until):
            continue
        # A letter keeps the `retain` that it finished under, and erasing it starts that anew.
        if _has_letters(services.ledger, incident):
            activity.kept_until = now + _RECHECK
            services.ledger.write(activity)
        # Or the counters, which every sweep reads whole, would grow for ever.
        elif retention.close(incident):
            services.ledger.delete(activity)
            for state in overview.alert_states.values():
                if state.incident == incident.id:
                    services.ledger.delete(state)


def remove_orphans(services: Services, overview: Overview, retention: Retention) -> None:
    regions = {""}
    for incident in overview.incidents:
        regions |= {*incident.letters_in, services.config.elsewhere(incident.target, services.region)}
    retention.remove_orphans(sorted(regions), services.clock.now())


def _has_letters(ledger: Ledger, incident: Incident) -> bool:
    return any(next(ledger.entries(incident.id, state), None) for state in incident.states)
