"""`redrive import`."""

import tempfile
import time
from pathlib import Path
from typing import IO, Any

import click

from redrive.api.jobs import Plan
from redrive.aws.operator.deployment import Deployment
from redrive.cli import deployment_options, job_runner, options, output
from redrive.core import arn as arns
from redrive.core.jobs.records import Job
from redrive.core.jobs.verbs import Verb
from redrive.core.util import units
from redrive.flows.jobs.importing import Import
from redrive.flows.jobs.proposal import Proposal
from redrive.presentation.commands import error_text


@click.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--queue", metavar="DLQ", help="File them under this DLQ, whose delivery role will send them.")
@deployment_options.one_deployment
@job_runner.job_options
def import_(deployment: Deployment, file: IO[bytes], queue: str | None, **job_options: Any) -> None:
    """Bring in letters, which then wait for `retry`. Importing a file twice adds nothing.

    FILE holds what `export` or `drain --park-to` wrote, SQS messages as `explain` reads them, or a
    producer's own failed sends, one to a line:

    {"target": "arn:aws:sqs:...", "payload": "...", "error": "..."}
    """
    # It has no name on disk, so it leaves no payload behind however this command ends.
    scratch = click.get_current_context().with_resource(tempfile.TemporaryFile())  # noqa: SIM115
    found = Import(scratch, time.time(), queue and deployment.queue_named(queue), deployment.queue_for)
    found.read(options.records_in(file))
    name = options.name_of(file)
    for line, problem in found.first_problems:
        output.verbatim(f"{name}, line {line}: {error_text(problem)}.", stderr=True)
    if found.bad_records:
        left_out = units.count(found.bad_records, "bad record")
        output.say(
            f"{left_out} left out. Fix the file and import it again: nothing is added twice.", stderr=True
        )
    _warn_of_unknown_queues(deployment, {queue for queue, _ in found.selection.lanes.values()})
    job = Job("", Verb.IMPORT, selection=Path(name).name)
    proposal = Proposal(deployment.services, job, found.selection, attachments=found.pages())
    status = job_runner.run(deployment, Plan(deployment, proposal), **job_options)
    raise click.exceptions.Exit(2 if found.bad_records else status)


def _warn_of_unknown_queues(deployment: Deployment, queues: set[str]) -> None:
    """A letter stays under the DLQ of its first import, so a later --queue could not move it."""
    for queue in sorted(queue for queue in queues if queue not in deployment.queues):
        warning = (
            f"This deployment has no delivery role for {arns.short(queue)}, so no retry could send its "
            "letters. Import them with --queue and one of the deployment's DLQs, or adopt that queue."
        )
        output.say((warning, "yellow"), stderr=True)
