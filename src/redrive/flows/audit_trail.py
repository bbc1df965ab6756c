"""Copies jobs and controls from the orders table, which operators write, to the books, which they cannot.

Wherever there is a copy, it is the one that is obeyed and shown. Readers read the orders first, so that
they miss nothing that is being moved.
"""

from collections.abc import Iterable
from dataclasses import replace

from redrive.core.jobs.controls import AcceptedControl, Control, Limit, Mute, Pause
from redrive.core.jobs.records import AcceptedJob, Job
from redrive.flows.ports import Ledger, record_with_id


def jobs(ledger: Ledger, prefix: str = "") -> dict[str, Job]:
    """The jobs whose ids start so. Of an order that has been copied, only a cancel counts."""
    found = {job.id: job for job in ledger.read(Job, prefix)}
    for accepted in ledger.read(AcceptedJob, prefix):
        cancelled_by = accepted.job.cancelled_by or found.get(accepted.id, accepted.job).cancelled_by
        found[accepted.id] = replace(accepted.job, cancelled_by=cancelled_by)
    return found


def accept_job(ledger: Ledger, job_id: str) -> Job | None:
    """The job to obey, once it and any cancel of it have been copied. None if there is no such job yet."""
    while True:
        ordered = record_with_id(ledger, Job, job_id)
        accepted = record_with_id(ledger, AcceptedJob, job_id)
        if ordered is None:
            return accepted.job if accepted else None
        if accepted is None:
            accepted = AcceptedJob(job_id, ordered)
        elif ordered.cancelled_by and not accepted.job.cancelled_by:
            accepted.job.cancelled_by = ordered.cancelled_by
        else:
            return accepted.job
        # If another lane's dispatch has written it meanwhile, that copy stands.
        if ledger.write(accepted):
            return accepted.job


def accept_earlier_jobs(ledger: Ledger) -> None:
    """Copy the jobs that dispatch never will, since they ended under release 0.1.0."""
    ordered = ledger.read(Job)
    accepted = {each.id for each in ledger.read(AcceptedJob)}
    for job in ordered:
        if job.id not in accepted:
            ledger.write(AcceptedJob(job.id, job))


def controls(ledger: Ledger, prefix: str = "") -> dict[str, Control]:
    ordered = {each.id: each for each in ledger.read(Control, prefix)}
    return ordered | {each.id: each.control for each in ledger.read(AcceptedControl, prefix)}


def accept_controls(
    ledger: Ledger, pauses: Iterable[Pause], mutes: Iterable[Mute], limits: Iterable[Limit], now: float
) -> None:
    """Move new controls to the books, and add one for each pause, mute or limit that was written without."""
    for control in ledger.read(Control):
        ledger.write(AcceptedControl(control.id, control))  # It fails if there is a copy, which stands.
        ledger.delete(control)
    in_force = [*map(Control.of_pause, pauses), *(Control.of_mute(m, now) for m in mutes if m.until > now)]
    in_force += [Control.of_limit(each) for each in limits if each.is_in_force(now)]
    for control in in_force:
        if not ledger.read(AcceptedControl, control.id):
            ledger.write(AcceptedControl(control.id, control))
