from collections import Counter

import pytest

from redrive.core.errors import InputError
from redrive.core.jobs.repairs import Repair
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.selectors import Selectors
from redrive.flows.jobs import rewrites, samples
from redrive.flows.jobs.proposal import Proposal
from redrive.presentation import preview_text
from tests.simulation.previews import forecaster
from tests.simulation.scheduler import START
from tests.simulation.world import Simulation
from tests.support.messages import (
    DLQ,
    FIFO,
    FUNCTION,
    QUEUE,
    SIBLING,
    arn,
    dead_letter,
    destination_record,
    event,
)

CURRENCY = Repair.of_patch('[{"op": "replace", "path": "/detail/currency", "value": "EUR"}]')


def parked(simulation, bodies, code="INVALID_PARAMETER", **how):
    simulation.dead_letter([dead_letter(code, body=body, **how) for body in bodies])
    simulation.run(5)


def events(details):
    return [event(detail, at=START - 9000 + n) for n, detail in enumerate(details)]


def propose(simulation, verb=Verb.RETRY, ids=(), duplicates=False, **selectors):
    services, selectors = simulation.services, Selectors(**selectors)
    return simulation.ask(lambda: Proposal.select(services, verb, selectors, ids, duplicates=duplicates))


def shown(simulation, proposal):
    preview = simulation.ask(lambda: proposal.preview(forecaster(simulation)))
    rows = preview_text.summary(proposal.job, preview, simulation.now)
    return preview, "\n".join([*map(" ".join, rows), *preview_text.warnings(proposal.job, preview)])


def carry_out(simulation, proposal, wait=30, reason=""):
    job = simulation.ask(lambda: proposal.start("arn:aws:iam::123456789012:user/on-call", reason))
    simulation.run(wait)
    return simulation.report(job)


def test_a_preview_counts_what_will_be_sent_not_sent_and_discarded_and_touches_nothing():
    simulation = Simulation()
    once, twice = events(["{}", "{}"])
    parked(simulation, [once, twice, twice])
    parked(simulation, ["[1,,2]"], "INVALID_JSON")
    parked(simulation, events(["{}"]), target=arn("sqs", "removed"))
    before, proposal = dict(simulation.ledger.letters), propose(simulation)

    preview, text = shown(simulation, proposal)

    assert (simulation.ledger.letters, simulation.targets[QUEUE].calls) == (before, [])
    assert "2 sent" in text
    assert "1 discarded: another letter delivers the same event" in text
    assert "1 not sent: the input transformer's output is broken" in text
    assert "1 not sent: the rule no longer has this target" in text
    assert "sample" not in text
    assert carry_out(simulation, proposal).outcomes == preview.outcomes


def test_the_preview_of_a_rewrite_finds_duplicates_on_different_pages(monkeypatch):
    monkeypatch.setattr(rewrites, "_PAGE_LETTERS", 2)
    simulation = Simulation()
    once, thrice, twice = events(['"old"'] * 3)
    parked(simulation, [once, thrice, thrice, thrice, twice, twice])
    proposal = propose(simulation)
    letters = simulation.ask(lambda: list(proposal.letters()))
    results = (
        rewrites.rewrite(lambda _, parsed: parsed.payload.replace("old", "new"), each) for each in letters
    )
    proposal = proposal.repaired(rewrites.Rewrites(results))

    preview, text = shown(simulation, proposal)

    assert ("3 sent" in text, "3 discarded" in text, preview.is_sampled) == (True, True, False)
    assert carry_out(simulation, proposal).outcomes == preview.outcomes


@pytest.mark.parametrize("to", [SIBLING, FIFO, FUNCTION, QUEUE])
@pytest.mark.parametrize("is_enabled", [True, False])
def test_a_redirect_does_what_its_preview_said(to, is_enabled):
    simulation = Simulation()
    once, twice, delivered = events(["{}"] * 3)
    parked(simulation, [delivered], target=to)
    simulation.order(Verb.RETRY)
    parked(simulation, [once, twice, twice, delivered])
    parked(simulation, [once], target=SIBLING)
    parked(simulation, ["[1,,2]"], "INVALID_JSON")
    parked(simulation, events(["{}"]), target=arn("sqs", "removed"))
    simulation.fail_in_handler(event())
    simulation.enabled = is_enabled
    simulation.run(120)
    proposal = propose(simulation).redirected(to, simulation.services.config)
    preview, _ = shown(simulation, proposal)

    report = carry_out(simulation, proposal)

    assert report.outcomes == preview.outcomes
    accepted = {address: len(each.accepted) for address, each in simulation.targets.items() if each.calls}
    assert accepted == {to: 1 + report.delivered}
    assert report.delivered


def test_disabled_is_read_from_the_live_rule():
    simulation = Simulation()
    simulation.enabled = False
    parked(simulation, [event(at=START)], "THROTTLING")
    assert simulation.totals() == {"held": 1}
    assert "The sender of 1 letter is disabled" in shown(simulation, propose(simulation))[1]
    simulation.enabled = True
    assert "disabled" not in shown(simulation, propose(simulation))[1]


def test_it_says_which_jobs_it_shares_its_lane_with_or_must_wait_for():
    simulation = Simulation()
    parked(simulation, events(["{}"] * 50))
    slow = simulation.order(Verb.RETRY, Selectors(limit=5), rate=0.01)
    text = shown(simulation, propose(simulation))[1]
    assert f"It shares the target's rate with {slow.id} (retry 5 letters)" in text
    assert "must wait" not in text
    for _ in range(3):
        simulation.order(Verb.RETRY, Selectors(limit=5), rate=0.01)
    assert f"It must wait for {slow.id} (retry 5 letters)" in shown(simulation, propose(simulation))[1]
    assert "must wait" not in shown(simulation, propose(simulation, Verb.DISCARD))[1]


def test_a_function_that_cannot_be_waited_for_is_said_to_be_handed_its_letters():
    simulation = Simulation()
    simulation.targets[FUNCTION].function = {"Timeout": 900}
    for payload in events(["{}"] * 3):
        simulation.fail_in_handler(payload)
    simulation.run(5)
    preview, text = shown(simulation, proposal := propose(simulation))
    assert "3 handed over, outcome unknown" in text
    assert "One goes first, and the rest after 4m unless it comes back" in text
    assert "Takes about 4m" in text
    assert carry_out(simulation, proposal, 400).outcomes == preview.outcomes


def test_a_restore_leaves_out_duplicates_unless_they_are_asked_for():
    simulation = Simulation()
    twice, other = events(["{}", "{}"])
    parked(simulation, [twice, twice])
    simulation.order(Verb.RETRY)
    parked(simulation, [other])
    simulation.order(Verb.DISCARD)
    (duplicate,) = (each.id for each in simulation.ledger.letters.values() if each.duplicate_of)

    proposal = propose(simulation, Verb.RESTORE, limit=1)
    assert (len(proposal.selection), proposal.duplicates_left_out) == (1, 1)
    assert duplicate not in {entry.id for entry in proposal.selection}
    with_duplicates = shown(simulation, propose(simulation, Verb.RESTORE, duplicates=True))[1]
    assert "2 restored" in with_duplicates
    assert "1 letter have been delivered already" in with_duplicates
    carry_out(simulation, propose(simulation, Verb.RESTORE, [duplicate]))
    assert "1 letter have been delivered already" in shown(simulation, propose(simulation))[1]


def test_the_record_of_a_success_is_restored_only_as_a_duplicate():
    simulation = Simulation()
    simulation.dead_letter([destination_record(condition="Success")])
    simulation.run(5)
    proposal = propose(simulation, Verb.RESTORE)
    assert (len(proposal.selection), proposal.duplicates_left_out) == (0, 1)
    carry_out(simulation, propose(simulation, Verb.RESTORE, duplicates=True))
    assert "1 letter have been delivered already" in shown(simulation, propose(simulation))[1]


def test_a_patch_is_tried_on_every_letter():
    simulation = Simulation()
    parked(simulation, events([{"currency": "EURO"}] * 20 + ["{}"] * 19))
    preview, text = shown(simulation, proposal := propose(simulation).repaired(CURRENCY))
    assert "20 sent\n19 not sent: the patch names a path" in text
    assert carry_out(simulation, proposal).outcomes == preview.outcomes


def test_past_its_limit_a_preview_tries_a_spread_sample_and_says_so(monkeypatch):
    monkeypatch.setattr(samples, "MOST_TRIED", 20)
    simulation = Simulation()
    parked(simulation, events([{"currency": "EURO"}] * 150 + ["{}"] * 50))
    text = shown(simulation, propose(simulation).repaired(CURRENCY))[1]
    assert "about 150 sent\nabout 50 not sent" in text
    assert "a sample of 20, spread over the letters" in text


def test_a_sample_does_not_miss_a_few_unsendable_letters_among_many(monkeypatch):
    monkeypatch.setattr(samples, "MOST_TRIED", 20)
    simulation = Simulation()
    parked(simulation, events(["{}"] * 300))
    parked(simulation, ["[1,,2]", "[3,,4]"], "INVALID_JSON")
    preview, text = shown(simulation, proposal := propose(simulation))
    assert "about 300 sent\nabout 2 not sent: the input transformer" in text
    assert preview.tried == 20
    assert carry_out(simulation, proposal).outcomes == preview.outcomes


def test_an_odd_number_is_sent_as_it_was_and_the_history_says_who_edited_and_why():
    simulation = Simulation()
    bodies = events(['{"n":1e9999999999999999999,"currency":"EURO"}', '{"n":-0,"currency":"EURO"}'])
    parked(simulation, bodies)
    simulation.targets[QUEUE].poison[bodies[1].replace("EURO", "EUR")] = "InvalidMessageContents"
    report = carry_out(simulation, propose(simulation).repaired(CURRENCY), reason="ticket 7\n" + "\0" * 990)

    assert simulation.targets[QUEUE].accepted == [bodies[0].replace("EURO", "EUR")]
    assert Counter(simulation.totals()) == {"delivered": 1, "parked": 1}
    for letter in simulation.ledger.letters.values():
        note = letter.history[-2].note
        assert note.startswith(f"edited for {report.job.id} by {report.job.caller}: ticket 7")
        assert (note.isprintable(), len(note) <= 2000) == (True, True)  # Or an import would refuse it.
    assert "ticket" not in str((simulation.logs, simulation.ledger.books))


@pytest.mark.parametrize(("to", "says"), [(DLQ, "the DLQ itself"), (arn("s3", "bucket"), "type of target")])
def test_a_redirect_that_could_never_work_is_refused(to, says):
    simulation = Simulation()
    parked(simulation, events(["{}"]))
    with pytest.raises(InputError, match=says):
        propose(simulation).redirected(to, simulation.services.config)
