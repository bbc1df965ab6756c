"""What an operator can do with PutItem on the orders table, once dispatch has taken a job up."""

import json
from dataclasses import replace

import pytest

from redrive.core.jobs.controls import Mute, Pause
from redrive.core.jobs.records import AcceptedJob, Job, LaneJob, SelectionPage
from redrive.core.jobs.repairs import Repair
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.selectors import Selectors
from redrive.flows import audit_trail, controls
from redrive.flows.jobs import reports, selections
from redrive.flows.jobs.start import cancel_job, start_job
from tests.flows.jobs.test_jobs import held, outcomes
from tests.simulation.world import Simulation
from tests.support.messages import QUEUE, SIBLING

CHANGED = ["what was stored for it has been changed, or has expired"]


def rewrite(simulation, kind, **fields):
    record = simulation.ledger.stored(kind)[-1]
    assert simulation.ask(lambda: simulation.ledger.write(replace(record, **fields)))


def trail(simulation):
    return simulation.ask(lambda: reports.with_controls(simulation.ledger))


def test_a_running_job_is_obeyed_and_shown_as_it_was_taken_up():
    simulation, target, bodies = held(100)
    job = simulation.order(Verb.RETRY, rate=1, caller="me", reason="mended")
    rewrite(simulation, Job, verb=Verb.ERASE, caller="you", reason="other", to=SIBLING, rate=None)
    simulation.run(200)
    assert target.accepted == bodies
    (report,) = trail(simulation)
    assert (report.job.id, report.job.verb, report.job.caller, report.job.reason, report.job.to) == (
        (job.id, Verb.RETRY, "me", "mended", "")
    )


def test_an_ended_job_outlives_its_order_and_cannot_be_run_again_or_cancelled():
    simulation, target, bodies = held(3)
    job = simulation.order(Verb.RETRY, wait=0)
    (lane_job,) = simulation.ledger.stored(LaneJob)
    simulation.run(5)
    before = simulation.report(job)
    simulation.ask(lambda: cancel_job(simulation.services, job, "latecomer"))
    assert simulation.ask(lambda: simulation.ledger.write(replace(lane_job, revision=0)))
    simulation.run(120)
    del simulation.ledger.records[Job, job.id]  # As DynamoDB would, if someone had given it an expiry.
    assert trail(simulation) == [before]
    assert (target.accepted, simulation.ledger.stored(LaneJob)) == (bodies, [])


def test_a_cancel_cannot_be_taken_back_or_given_to_another():
    simulation, _, _ = held(100)
    job = simulation.order(Verb.RETRY, rate=1)
    simulation.ask(lambda: cancel_job(simulation.services, job, "me"))
    simulation.run(5)
    for name in ("", "you"):
        rewrite(simulation, Job, cancelled_by=name)
        report = simulation.report(job)
        assert (report.status, report.job.cancelled_by) == ("cancelled", "me")


def paused_after_some(count, repair=None):
    """A retry that is part done, and that a later run of dispatch will have to read again."""
    simulation, target, _ = held(count)
    selection = simulation.ask(lambda: selections.select(simulation.ledger, Verb.RETRY, Selectors()))
    attached = {lane: [repair.dumps()] for lane in selection.lanes} if repair else None
    job = Job("", Verb.RETRY, rate=1, repaired=bool(repair))
    job = simulation.ask(lambda: start_job(simulation.services, job, selection, attached))
    simulation.run(5)
    simulation.ask(lambda: controls.pause(simulation.services, [QUEUE], "me", ""))
    simulation.run(60)
    assert 0 < len(target.accepted) < count
    return simulation, target, job


def resume(simulation):
    simulation.ask(lambda: controls.resume(simulation.services, simulation.ledger.read(Pause), "me", ""))
    simulation.run(120)


@pytest.mark.parametrize("kind", [SelectionPage, LaneJob])
def test_a_job_stops_if_its_selection_is_rewritten(kind):
    simulation, target, job = paused_after_some(30)
    sent = len(target.accepted)
    (page,) = simulation.ledger.stored(SelectionPage)
    page.entries.reverse()
    rewrite(simulation, SelectionPage, entries=page.entries)
    if kind is LaneJob:
        simulation.ledger.objects["s3://memory/letters/kept"] = b"a payload"
        rewrite(simulation, LaneJob, page_digests=[page.digest], attachments="s3://memory/letters/")
    resume(simulation)
    report = simulation.report(job)
    assert (report.stops, outcomes(report), len(target.accepted)) == (CHANGED, {"delivered": sent}, sent)
    assert (simulation.ledger.stored(LaneJob), len(simulation.ledger.objects)) == ([], kind is LaneJob)


def set_source(value):
    return Repair.of_patch(json.dumps([{"op": "replace", "path": "/source", "value": value}]))


def test_a_job_stops_if_its_patch_is_replaced():
    simulation, target, job = paused_after_some(30, repair=set_source("mine"))
    (key,) = simulation.ledger.objects
    simulation.ledger.objects[key] = set_source("yours").dumps()
    resume(simulation)
    assert simulation.report(job).stops == CHANGED
    assert {json.loads(body)["source"] for body in target.accepted} == {"mine"}


def without_digests(simulation):
    for key, (text, revision) in simulation.ledger.records.items():
        kept = {name: value for name, value in json.loads(text).items() if not name.endswith("digests")}
        simulation.ledger.records[key] = json.dumps(kept), revision


def test_a_job_that_the_first_release_left_running_is_finished():
    simulation, target, job = paused_after_some(30)
    del simulation.ledger.records[AcceptedJob, job.id]
    without_digests(simulation)
    resume(simulation)
    assert (simulation.report(job).status, len(target.accepted)) == ("done", 30)


def test_a_job_that_ended_under_the_first_release_is_shown_and_is_copied_within_the_hour():
    simulation, _, _ = held(1, alerts=True)
    job = simulation.order(Verb.DISCARD, caller="me")
    del simulation.ledger.records[AcceptedJob, job.id]
    without_digests(simulation)
    assert simulation.report(job).job.caller == "me"
    simulation.run(3660)
    rewrite(simulation, Job, caller="you")
    assert simulation.report(job).job.caller == "me"


def test_a_pause_or_mute_that_was_written_with_no_entry_gets_one_and_only_one():
    simulation = Simulation(alerts=True)
    for record in (Pause(QUEUE, "me", "why", simulation.now), Mute("i-1", simulation.now + 600, "you")):
        simulation.ask(lambda record=record: simulation.ledger.write(record))
    simulation.run(1200)
    assert [(each.verb, each.caller) for each in trail(simulation)] == [("mute", "you"), ("pause", "me")]


def test_an_entry_cannot_be_rewritten_once_the_sweep_has_moved_it():
    simulation = Simulation(alerts=True)
    simulation.ask(lambda: controls.pause(simulation.services, [QUEUE], "me", "why"))
    simulation.run(61)
    (entry,) = trail(simulation)
    assert simulation.ask(lambda: simulation.ledger.write(replace(entry, caller="you", revision=0)))
    for _ in range(2):
        assert simulation.ask(lambda: audit_trail.controls(simulation.ledger)) == {entry.id: entry}
        simulation.run(61)
