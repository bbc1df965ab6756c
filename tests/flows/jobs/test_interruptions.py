"""Jobs that meet a crash, a cancel, another job, or a letter that changes under them."""

import io
import json

import pytest
from greenlet import getcurrent

from redrive.api import planning
from redrive.core.files import json_stream
from redrive.core.jobs.records import Job, JobProgress, LaneJob
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.selectors import Selectors
from redrive.flows.jobs.importing import Import
from redrive.flows.jobs.proposal import Proposal
from redrive.flows.jobs.start import cancel_job
from tests.flows.jobs.test_jobs import outcomes
from tests.flows.jobs.test_previews import CURRENCY, carry_out, events, parked, propose, shown
from tests.simulation.scheduler import Outage
from tests.simulation.world import Simulation
from tests.support.messages import DLQ, FIFO, FUNCTION, QUEUE, SIBLING, event


def die_before_progress_is_saved(simulation):
    """Dispatch dies once, after its next change to a letter."""
    ledger, write, changers = simulation.ledger, simulation.ledger.write, set()

    def write_or_die(record):
        if isinstance(record, JobProgress) and getcurrent() in changers:
            ledger.write = write
            raise Outage
        return write(record)

    ledger.observe, ledger.write = lambda changes: changers.add(getcurrent()), write_or_die


def test_a_repair_that_is_stored_while_dispatch_looks_for_jobs_is_not_taken_for_a_changed_one():
    simulation = Simulation()
    parked(simulation, events([{"currency": "EURO"}] * 3))
    ledger, read, attach = simulation.ledger, simulation.ledger.read, simulation.ledger.attach
    (incident,) = ledger.books.values()

    def slow_attach(location, data):
        simulation.services.nudges.dispatch(incident.lane)
        simulation.scheduler.sleep(1)
        attach(location, data)

    def read_with_jobs_late(kind, prefix=""):
        if kind is Job and not ledger.stored(Job) and ledger.stored(LaneJob):
            simulation.scheduler.sleep(2)
        return read(kind, prefix)

    ledger.attach, ledger.read = slow_attach, read_with_jobs_late
    assert outcomes(carry_out(simulation, propose(simulation).repaired(CURRENCY))) == {"delivered": 3}


@pytest.mark.parametrize("verb", [Verb.ERASE, Verb.COPY])
def test_a_job_counts_what_it_did_just_before_a_crash_though_another_job_then_changes_the_letter(verb):
    simulation = Simulation()
    parked(simulation, events(["{}"] * 30))
    other = propose(simulation, verb, limit=1)
    if verb is Verb.COPY:
        other = other.redirected(SIBLING, simulation.services.config)
    die_before_progress_is_saved(simulation)
    retry = simulation.order(Verb.RETRY, wait=2)
    assert len(simulation.targets[QUEUE].accepted) == 1
    carry_out(simulation, other, wait=300)
    # The copy is the smaller job, and so has the first turn.
    assert outcomes(simulation.report(retry)) == {"delivered": 30}


def test_an_import_that_is_cancelled_after_a_crash_counts_the_letters_that_it_stored():
    simulation = Simulation()
    lines = "\n".join(json.dumps({"target": QUEUE, "payload": f"letter {n}"}) for n in range(3))
    found = Import(io.BytesIO(), simulation.now, DLQ, lambda target: DLQ)
    found.read(json_stream.records(io.BytesIO(lines.encode()), "failed.jsonl"))
    die_before_progress_is_saved(simulation)
    proposal = Proposal(simulation.services, Job("", Verb.IMPORT), found.selection, attachments=found.pages())
    job = carry_out(simulation, proposal, wait=2).job
    simulation.ask(lambda: cancel_job(simulation.services, job, "me"))
    simulation.run(300)
    assert (simulation.totals(), outcomes(simulation.report(job))) == ({"parked": 3}, {"imported": 3})


def with_poison_at_the_head_of_a_group():
    simulation, bodies = Simulation(), events(["{}"] * 12)
    parked(simulation, bodies, target=FIFO)
    simulation.targets[FIFO].poison[bodies[0]] = "InternalError"
    return simulation, bodies


def test_a_job_so_slow_that_each_send_has_its_own_run_gets_past_a_failing_head():
    simulation, bodies = with_poison_at_the_head_of_a_group()
    job = simulation.order(Verb.RETRY, rate=0.05, wait=1800)
    assert (simulation.targets[FIFO].accepted, simulation.report(job).status) == (bodies[1:], "partial")


def test_two_jobs_over_one_group_get_past_its_failing_head():
    simulation, bodies = with_poison_at_the_head_of_a_group()
    first, second = propose(simulation), propose(simulation)
    for proposal in (first, second):
        simulation.at(0, lambda proposal=proposal: proposal.start("me", ""))
    simulation.run(300)
    assert simulation.targets[FIFO].accepted == bodies[1:]


def handed_over(count):
    """A simulation in which that many letters have been handed over, and none has come back yet."""
    simulation = Simulation()
    simulation.targets[FUNCTION].function = {"Timeout": 900}
    for payload in events(["{}"] * count):
        simulation.fail_in_handler(payload)
    simulation.run(5)
    simulation.order(Verb.RETRY, wait=400)
    return simulation, sorted(simulation.ledger.letters.values(), key=lambda letter: letter.entry)


def come_back(simulation, letter):
    simulation.fail_in_handler(letter.content.parse().payload, letter.handed_over_as)


def test_a_letter_that_comes_back_after_it_was_copied_no_longer_counts_as_delivered():
    simulation, (letter,) = handed_over(1)
    assert outcomes(simulation.report(simulation.order(Verb.COPY, to=SIBLING))) == {"copied": 1}
    come_back(simulation, letter)
    simulation.run(300)
    assert simulation.totals() == {"discarded": 1, "parked": 1}


def test_a_letter_that_comes_back_while_a_job_has_it_loaded_is_not_sent_again():
    simulation, letters = handed_over(15)
    job = simulation.order(Verb.RESEND, to=SIBLING, rate=0.2, wait=1)
    come_back(simulation, letters[-1])
    simulation.run(400)
    assert outcomes(simulation.report(job)) == {"delivered": 14, "skipped: already discarded": 1}
    assert len(simulation.targets[SIBLING].accepted) == 14


@pytest.mark.parametrize("to", ["", SIBLING])
def test_a_policy_does_not_discard_a_letter_for_what_a_redirect_or_a_repair_did(to):
    simulation = Simulation(toml='[[policy]]\nerror_code = "InvalidMessageContents"\naction = "discard"')
    parked(simulation, [event({"currency": "EURO"})])
    simulation.targets[to or QUEUE].failing = "InvalidMessageContents"
    proposal = propose(simulation)
    proposal = proposal.redirected(to, simulation.services.config) if to else proposal.repaired(CURRENCY)
    assert (carry_out(simulation, proposal).failed, simulation.totals()) == (1, {"parked": 1})


def test_the_preview_of_a_rewrite_skips_an_erased_letter_as_its_job_does():
    simulation = Simulation()
    parked(simulation, events([{"currency": "EURO"}] * 2))
    simulation.order(Verb.RETRY)
    simulation.order(Verb.ERASE, Selectors(limit=1))
    proposal = propose(simulation, Verb.RESEND)
    repair_of = planning.rewriting(lambda letter, parsed: parsed.payload.replace("EURO", "EUR"))
    proposal = proposal.repaired(simulation.ask(lambda: repair_of(proposal)))
    assert shown(simulation, proposal)[0].outcomes == carry_out(simulation, proposal).outcomes


def test_letters_that_expire_while_a_resend_has_them_loaded_are_counted_and_do_not_stop_the_lane():
    simulation = Simulation()
    parked(simulation, events(["{}"] * 10))
    simulation.order(Verb.RETRY)
    job = simulation.order(Verb.RESEND, rate=1, wait=3)
    simulation.ledger.letters.clear()
    simulation.run(15)
    report = simulation.report(job)
    assert (report.ended, report.delivered) == (True, len(simulation.targets[QUEUE].accepted) - 10)


def test_a_letter_that_its_own_target_got_can_be_resent_to_it_after_a_resend_elsewhere():
    simulation = Simulation()
    parked(simulation, [body := event()])
    simulation.order(Verb.RETRY)
    simulation.order(Verb.RESEND, to=SIBLING)
    simulation.order(Verb.RESEND)
    assert (simulation.targets[QUEUE].accepted, simulation.targets[SIBLING].accepted) == ([body] * 2, [body])
