"""`redrive retry`, `discard`, `restore`, `erase` and `cancel`."""

import json
from typing import IO, Any

import click

from redrive.api import planning
from redrive.api.jobs import Job
from redrive.aws.operator.deployment import Deployment
from redrive.cli import deployment_options, job_runner, options, output
from redrive.cli.payload_tools import side_by_side
from redrive.cli.payload_tools.shell import ShellCommand
from redrive.cli.payload_tools.through import repair_through
from redrive.cli.signals import exit_on_termination
from redrive.core.config import validators
from redrive.core.errors import InputError
from redrive.core.files.templates import templates_in
from redrive.core.jobs.repairs import Repair
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.selectors import Selectors
from redrive.core.util import units
from redrive.flows.jobs import reports
from redrive.flows.jobs.attachments import AttachmentHolder, attachment_holders
from redrive.flows.jobs.proposal import Proposal
from redrive.presentation import preview_text, views

_LONGEST_FILE = 1 << 20

_selecting = options.together(
    click.argument("ids", nargs=-1, metavar="[LETTER|INCIDENT]..."),
    options.selectors,
    click.option("--all", "everything", is_flag=True, help="Every letter that it can act on."),
)
_running_a_job = options.together(deployment_options.one_deployment, job_runner.job_options)


@click.command()
@_selecting
@click.option(
    "--rate", type=options.Parsed("N", validators.rate), help="At most this many a second, to each target."
)
@options.to
@options.group_id
@click.option("--again", is_flag=True, help="Send letters that have been delivered, a second time.")
@click.option("--copy", is_flag=True, help="With --to: send a copy, and leave the letters as they are.")
@click.option("--patch", type=click.File("rb"), metavar="FILE", help="Apply this JSON Patch to each payload.")
@click.option("--edit", is_flag=True, help="Change one letter's payload in $EDITOR first.")
@click.option("--through", metavar="COMMAND", help="Pipe each payload through this, and send what it prints.")
@side_by_side.running_options
@click.option("--rerender", is_flag=True, help="Escape the values that broke an input transformer's JSON.")
@click.option(
    "--template",
    type=click.File("rb"),
    metavar="FILE",
    help="Rerender by this template, if the rule's has changed.",
)
@_running_a_job
def retry(
    deployment: Deployment,
    ids: tuple[str, ...],
    selectors: Selectors,
    everything: bool,
    rate: float | None,
    to: str | None,
    group_id: str | None,
    again: bool,
    copy: bool,
    patch: IO[bytes] | None,
    edit: bool,
    through: str | None,
    timeout: float,
    parallel: int,
    rerender: bool,
    template: IO[bytes] | None,
    **job_options: Any,
) -> None:
    """Send held, parked or waiting letters. One goes first as a test, and the job stops if many fail."""
    asked = {
        "--patch": patch,
        "--edit": edit,
        "--through": through is not None,
        "--rerender": rerender or template,
    }
    if len(given := [flag for flag, is_given in asked.items() if is_given]) > 1:
        raise InputError(f"Use {given[0]} or {given[1]}, not both.")
    repair_of: planning.RepairOf | None = _edit if edit else None
    if patch:
        repair_of = _patch(patch)
    elif through is not None:
        repair_of = repair_through(deployment, ShellCommand(through, timeout), parallel)
    elif rerender or template:
        rerenderer = planning.rerenderer(deployment, _templates(template) if template else ())
        repair_of = planning.rewriting(
            rerenderer, lambda work, letters, count: side_by_side.with_progress(map(work, letters), count)
        )
    sending = planning.Sending(rate, to or "", group_id or "", again, copy, repair_of)
    with exit_on_termination():  # Or a command would go on, or an editor's file stay, with a payload in it.
        plan = planning.plan_retry(deployment, selectors, ids, sending, everything=everything)
    job_runner.run_and_exit(deployment, plan, **job_options)


def _text_of(file: IO[bytes]) -> str:
    if len(data := file.read(_LONGEST_FILE + 1)) > _LONGEST_FILE:
        raise InputError(f"{options.name_of(file)} is over 1 MiB, which is more than a payload may hold.")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise InputError(f"{options.name_of(file)} is not Unicode text. Save it as UTF-8.") from None


def _templates(file: IO[bytes]) -> list[str]:
    try:
        return templates_in(_text_of(file))
    except ValueError as error:
        raise InputError(f"{options.name_of(file)} {error}.") from None


def _patch(file: IO[bytes]) -> planning.RepairOf:
    try:
        repair = Repair.of_patch(_text_of(file))
    except ValueError as error:
        raise InputError(f"{options.name_of(file)} is {error}.") from None
    return lambda proposal: repair


def _edit(proposal: Proposal) -> Repair:
    text = proposal.text_to_edit()
    try:
        return proposal.edit_of(click.edit(text, extension=".json", require_save=False) or "")
    except (ValueError, click.ClickException) as error:
        raise InputError(f"Nothing was sent: {error}.") from None


def _command_for(verb: Verb, summary: str) -> click.Command:
    @click.command(verb, help=summary)
    @_selecting
    @_running_a_job
    def command(
        deployment: Deployment,
        ids: tuple[str, ...],
        selectors: Selectors,
        everything: bool,
        duplicates: bool = False,
        **job_options: Any,
    ) -> None:
        # Before the search, which would miss the letters of an import that ends meanwhile.
        holders = attachment_holders(deployment.ledger) if verb is Verb.ERASE else []
        plan = planning.plan(deployment, verb, selectors, ids, everything=everything, duplicates=duplicates)
        status = job_runner.run(deployment, plan, **job_options)
        for holder in holders:
            output.say((_not_erased(holder), "yellow"), stderr=True)
        selection = plan.proposal.selection
        ended_with_preview = plan and options.is_dry_run()  # That has just said the same.
        if selection.in_other_case and not ended_with_preview:
            output.say((preview_text.left_in_other_case(selection.in_other_case), "yellow"), stderr=True)
        may_have_missed_some = holders or selection.incomplete or selection.in_other_case
        raise click.exceptions.Exit(1 if verb is Verb.ERASE and may_have_missed_some else status)

    return command


def _not_erased(holder: AttachmentHolder) -> str:
    remedy = (
        "Let it end or cancel it, and then erase again."
        if holder.has_started
        else "It is still being uploaded, or its command died and they go within a day. Erase again then."
    )
    return f"Not searched or erased: the payloads that the import or repair {holder.job} holds. {remedy}"


discard = _command_for(Verb.DISCARD, "Give up on letters. They can be restored until `retain` runs out.")
restore = _command_for(Verb.RESTORE, "Bring discarded letters back, as parked.")
restore.params.append(
    click.Option(["--duplicates"], is_flag=True, help="Also those that were discarded as duplicates.")
)
erase = _command_for(Verb.ERASE, "Remove the payloads and error text of letters, in any state, for good.")


@click.command()
@click.argument("job_id", metavar="JOB")
@deployment_options.one_deployment
@options.confirmation
@options.as_json
def cancel(deployment: Deployment, job_id: str, yes: bool, as_json: bool) -> None:
    """End a job, once its last send is recorded. Letters that it has not reached stay as they were."""
    job = Job(deployment, reports.find(deployment.ledger, "j-" + job_id.strip().lower().removeprefix("j-")))
    report = job.refresh().report
    if report.ended:
        output.say(f"{job.id} has already ended.", stderr=True)
    else:
        left = units.count(report.job.size - report.handled)
        options.confirm(f"Cancel {job.id} ({report.job.verb}), with {left} to go?", yes, views.of_job(report))
        job.cancel()
    job_runner.watch(deployment, job, wait=True, as_json=as_json)
