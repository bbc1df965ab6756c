"""Removes letters and incidents that `retain` has run out on."""

from redrive.flows.ports import Retention, Services
from redrive.flows.queries.overview import Overview

_TTL_LAG = 7 * 86400  # DynamoDB takes days to remove an expired item.


def remove_expired(services: Services, overview: Overview, retention: Retention) -> None:
    now = services.clock.now()
    retention.expire(now)
    for incident in overview.incidents:
        activity = overview.activity(incident)
        gone_by = max(activity.last_finished_at, incident.last_at) + services.config.retain + _TTL_LAG
        if incident.unfinished or now <= gone_by or incident.is_closed_totals:
            continue
        # Or the counters, which every sweep reads whole, would grow for ever.
        if retention.close(incident):
            services.ledger.delete(activity)
            for state in overview.alert_states.values():
                if state.incident == incident.id:
                    services.ledger.delete(state)
