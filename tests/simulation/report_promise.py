"""Promise 9, for what has been done: each letter's state and each job's report, against what targets did."""

import math

from redrive.core.jobs.outcomes import JobStatus
from redrive.core.jobs.records import Job, JobProgress
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.enums import Origin, State
from redrive.flows.jobs import reports


def check(simulation, *, at_rest=False):
    """A report may lag behind its job, but never claims more. At rest it is exact."""
    ledger = simulation.ledger
    accepted = {arn: set(target.accepted) for arn, target in simulation.targets.items()}
    arrived = {}
    for letter in ledger.letters.values():
        if letter.state is State.DELIVERED:
            payload, address = letter.content.parse().payload, letter.delivered_to or letter.target
            assert payload in accepted[address], "9: delivered, but not to the target that is named"
            if letter.origin is Origin.LAMBDA and not letter.handed_over_as:
                assert payload not in simulation.targets[address].throws, "9: delivered, and never handled"
            arrived[letter.id] = letter

    progress = ledger.stored(JobProgress)
    for job in (each for each in ledger.stored(Job) if each.verb is Verb.RETRY):
        report = reports.report(job, (each for each in progress if each.job == job.id))
        # A waiting letter that failed in a job keeps that job's id when it is later delivered automatically.
        ended_at = {each.id: each.ended_at for each in progress if each.ending}
        sent = [
            letter
            for letter in arrived.values()
            if letter.job == job.id
            and letter.changed_at <= ended_at.get(JobProgress.id_of(job.id, letter.lane), math.inf)
        ]
        handled = sum(not letter.handed_over_as for letter in sent)
        assert report.delivered <= handled, "9: a job counts a delivery that did not happen"
        if report.status is JobStatus.DONE:
            assert report.delivered + report.handed_over, "9: a job that sent nothing is done"
            assert not report.failed, "9: a job that sent only part is done"
        if at_rest:
            assert report.delivered == handled, "9: a job does not count a delivery that it made"
            assert report.handed_over == len(sent) - handled, "9: a job miscounts what it handed over"

    if at_rest:
        # Triage stores the letter of a failed invocation under a message id that is its request id.
        returned = {letter.content.message.id for letter in ledger.letters.values()}
        assert returned.isdisjoint(letter.handed_over_as for letter in arrived.values()), (
            "9: a letter came back, and still counts as delivered"
        )
