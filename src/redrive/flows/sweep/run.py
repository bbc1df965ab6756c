"""Runs the sweep's duties side by side, so that one that fails or hangs keeps no other from running."""

from collections.abc import Callable, Mapping

from redrive.core.incidents.channels import Channel
from redrive.core.incidents.incident import totals
from redrive.flows import audit_trail
from redrive.flows.ports import Retention, Services
from redrive.flows.queries.overview import Overview
from redrive.flows.residency import inventory
from redrive.flows.sweep import alerts, auto_release
from redrive.flows.sweep.lanes import start_due_lanes
from redrive.flows.sweep.retention import remove_expired, remove_orphans

_MOST_INCIDENTS_READ = 50


def sweep(
    services: Services,
    channels: Mapping[Channel, alerts.Publish],
    measure: auto_release.Measure,
    retention: Retention,
) -> None:
    overview = Overview.read(services.ledger)
    errors: list[Exception] = []

    def attempt(duty: Callable[[], None]) -> None:
        try:
            duty()
        except Exception as error:
            errors.append(error)

    def sample_and_alert() -> None:
        attempt(lambda: take_samples(services, overview))
        alerts.send_due(services, overview, channels, early=False)

    duties: list[Callable[[], None]] = [
        lambda: start_due_lanes(services, overview),
        sample_and_alert,
        lambda: keep_audit_trail(services, overview),
        lambda: auto_release.check(services, overview, measure),
        lambda: measure_residency(services, overview),
        lambda: remove_expired(services, overview, retention),
        lambda: remove_orphans(services, overview, retention),
    ]
    list(services.parallel_map(attempt, duties))
    if errors:
        raise ExceptionGroup("some of the sweep's duties failed", errors)
    services.log("swept", **totals(overview.incidents))


def take_samples(services: Services, overview: Overview) -> None:
    now = services.clock.now()
    changed = []
    for incident in overview.incidents:
        activity = overview.activity(incident)
        wait_changed = activity.note_waiting(incident, now, stopped=overview.is_stopped(incident))
        if activity.take_sample(incident, now) or wait_changed:
            changed.append(activity)
    services.ledger.write_each(changed)


def keep_audit_trail(services: Services, overview: Overview) -> None:
    now = services.clock.now()
    audit_trail.accept_controls(
        services.ledger, overview.pauses.values(), overview.mutes.values(), overview.limits.values(), now
    )
    # Once an hour, since it reads every job that there has been.
    if now // 60 % 60 == 0:
        audit_trail.accept_earlier_jobs(services.ledger)


def measure_residency(services: Services, overview: Overview) -> None:
    now = services.clock.now()
    if paused := {
        each.lane
        for each in overview.incidents
        if each.has_refused_letters and each.signature_parts.forbidden_region
    }:
        services.log("paused by residency", lanes=sorted(paused))
    # Every fifth minute, since it reads the index.
    if services.config.region_lists and now // 60 % 5 == 0:
        for region, stored in inventory.by_region(
            services.ledger, overview.incidents, services.config, services.region, now, _MOST_INCIDENTS_READ
        ).items():
            services.log(
                "stored",
                region=region,
                unfinished=stored.unfinished,
                bytes=stored.bytes,
                oldest=stored.oldest,
                retained=stored.retained,
                outside=stored.outside,
                oldest_age=now - (stored.oldest or now),
            )
