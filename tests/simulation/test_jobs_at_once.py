"""Jobs of every kind run over the same letters at once, among poison, crashes and cancels."""

import json
from collections import Counter

import pytest

from redrive.api import planning
from redrive.core.jobs.outcomes import JobStatus, OutcomeType
from redrive.core.jobs.records import LaneJob
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.selectors import Selectors
from redrive.flows.jobs.start import cancel_job
from tests.flows.jobs.test_previews import CURRENCY, events, parked, propose
from tests.simulation.scheduler import Faults
from tests.simulation.world import Simulation
from tests.support.messages import FIFO, QUEUE, SIBLING

VERBS = [Verb.RETRY, Verb.RESEND, Verb.COPY] * 2 + [Verb.DISCARD, Verb.RESTORE, Verb.ERASE]
REWRITE = planning.rewriting(lambda letter, parsed: parsed.payload.replace("EURO", "EUR"))


def with_letters(seed):
    """About half are delivered, and the rest are parked. Returns the simulation and their target."""
    simulation = Simulation(seed)
    random = simulation.random
    own_target, count = random.choice([QUEUE, FIFO]), random.choice([3, 30, 90])
    bodies = events([{"currency": "EURO", "n": n} if n % 10 else {"n": n} for n in range(count)])
    parked(simulation, bodies, target=own_target)
    simulation.order(Verb.RETRY, Selectors(limit=count // 2), wait=20)
    for target in simulation.targets.values():
        target.calls.clear()
        for body in random.sample(bodies, random.choice([0, 1 + count // 20])):
            error = random.choice(["InternalError", "InvalidMessageContents"])
            target.poison |= dict.fromkeys((body, body.replace("EURO", "EUR")), error)
    return simulation, own_target


def any_proposal(simulation, own_target):
    random = simulation.random
    verb = random.choice(VERBS)
    proposal = propose(simulation, verb, limit=random.choice([None, None, 5]))
    if not (verb.sends and proposal.selection):
        return proposal
    proposal = proposal.at_rate(random.choice([None, 5, 1, 0.06]))
    if verb is Verb.COPY or random.random() < 0.3:
        to = random.choice([each for each in (QUEUE, SIBLING, FIFO) if each != own_target])
        proposal = proposal.redirected(to, simulation.services.config, "group")
    repair = random.choice([None, None, CURRENCY, simulation.ask(lambda: REWRITE(proposal))])
    return proposal.repaired(repair) if repair else proposal


def carry_out(simulation, proposals):
    """Only dispatch crashes, so the faults are off while the operator acts."""
    random, scheduler, jobs = simulation.random, simulation.scheduler, []
    faults = Faults(crash=random.choice([0, 0, 0.003, 0.01]))

    def run_with_faults(seconds):
        scheduler.faults = faults
        simulation.run(seconds)
        scheduler.faults = Faults()

    for proposal in proposals:
        jobs.append(simulation.ask(lambda proposal=proposal: proposal.start("me", "")))
        run_with_faults(random.choice([0, 0.5, 3, 100]))
        if random.random() < 0.2:
            simulation.ask(lambda: cancel_job(simulation.services, jobs[-1], "me"))
    run_with_faults(600)
    simulation.run(9000)
    return jobs


@pytest.mark.parametrize("seed", range(60))
def test_each_job_deals_with_a_letter_once_in_order_and_reports_what_it_did(seed):
    simulation, own_target = with_letters(seed)
    proposals = [any_proposal(simulation, own_target) for _ in range(4)]
    dealt_with = Counter()  # By job and letter.
    simulation.ledger.observe = lambda changes: dealt_with.update(
        (after.job, after.id) for before, after, *_ in changes if after.job != before.job
    )

    reports = [simulation.report(job) for job in carry_out(simulation, [p for p in proposals if p.selection])]

    assert set(dealt_with.values()) <= {1}
    assert (simulation.ledger.objects, simulation.ledger.stored(LaneJob)) == ({}, [])
    for report in reports:
        assert report.handled == report.job.size or report.status in (JobStatus.CANCELLED, JobStatus.STOPPED)
        changed = sum(n for outcome, n in report.outcomes.items() if outcome.type is not OutcomeType.SKIPPED)
        assert changed == sum(job == report.job.id for job, _ in dealt_with)
    accepted = sum(len(target.accepted) for target in simulation.targets.values())
    reported = sum(report.succeeded for report in reports if report.job.verb.sends)
    if simulation.scheduler.injected["crash"]:
        assert accepted >= reported
        return
    assert accepted == reported
    in_group = [call for call in simulation.targets[FIFO].calls if not call.error]
    for job in (report.job for report in reports if report.job.verb.is_extra_send):
        numbers = [json.loads(call.body)["detail"]["n"] for call in in_group if call.token.endswith(job.id)]
        assert numbers == sorted(set(numbers))
