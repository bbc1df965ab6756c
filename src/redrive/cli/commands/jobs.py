"""`redrive retry`, `discard`, `restore`, `erase` and `cancel`."""

import json
from dataclasses import replace
from typing import IO, Any

import click

from redrive.aws.operator.deployment import Deployment
from redrive.cli import deployment_options, job_runner, options, output
from redrive.cli.signals import exit_on_termination
from redrive.core.config import operator_input, validators
from redrive.core.errors import InputError
from redrive.core.jobs.repairs import Repair
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.selectors import Selectors
from redrive.core.util import units
from redrive.flows.jobs import reports
from redrive.flows.jobs.attachments import AttachmentHolder, attachment_holders
from redrive.flows.jobs.proposal import Proposal
from redrive.flows.jobs.start import cancel_job

_MAX_PATCH = 1 << 20

_selecting = options.together(
    click.argument("ids", nargs=-1, metavar="[LETTER|INCIDENT]..."),
    options.selectors,
    click.option("--all", "everything", is_flag=True, help="Every letter that it can act on."),
)
_running_a_job = options.together(deployment_options.one_deployment, job_runner.job_options)


def _select(
    deployment: Deployment,
    verb: Verb,
    ids: tuple[str, ...],
    selectors: Selectors,
    everything: bool,
    duplicates: bool = False,
) -> Proposal:
    incidents = tuple(
        operator_input.incident_prefix(each) for each in ids if each.strip().lower().startswith("i-")
    )
    letters = [each for each in ids if not each.strip().lower().startswith("i-")]
    if incidents and letters:
        raise InputError("Give ids of letters or of incidents, not both at once.")
    selectors = replace(selectors, incidents=selectors.incidents + incidents)
    if verb in (Verb.DISCARD, Verb.ERASE) and not (letters or everything or selectors != Selectors()):
        raise InputError(
            f"Say which letters to {verb}, by id or with a selector such as --incident; or pass --all."
        )
    return Proposal.select(deployment.services, verb, selectors, letters, duplicates=duplicates)


@click.command()
@_selecting
@click.option(
    "--rate", type=options.Parsed("N", validators.rate), help="At most this many a second, to each target."
)
@click.option(
    "--to", type=options.Parsed("ARN", validators.arn()), help="Send here instead of to their own target."
)
@click.option("--patch", type=click.File("rb"), metavar="FILE", help="Apply this JSON Patch to each payload.")
@click.option("--edit", is_flag=True, help="Change one letter's payload in $EDITOR first.")
@_running_a_job
def retry(
    deployment: Deployment,
    ids: tuple[str, ...],
    selectors: Selectors,
    everything: bool,
    rate: float | None,
    to: str | None,
    patch: IO[bytes] | None,
    edit: bool,
    **job_options: Any,
) -> None:
    """Send held, parked or waiting letters, canary first. The job stops by itself if failures mount."""
    if patch and edit:
        raise InputError("Use --patch or --edit, not both.")
    repair = _patch(patch) if patch else None
    proposal = _select(deployment, Verb.RETRY, ids, selectors, everything)
    if to:
        proposal = proposal.redirected(to, deployment.residency)
    if edit and proposal.selection:
        repair = _edit(proposal)
    if repair:
        proposal = proposal.repaired(repair)
    job_runner.run_and_exit(deployment, proposal.at_rate(rate), **job_options)


def _patch(file: IO[bytes]) -> Repair:
    name = getattr(file, "name", "<stdin>")
    data = file.read(_MAX_PATCH + 1)
    try:
        if len(data) > _MAX_PATCH:
            raise ValueError("over 1 MiB, which is more than a payload may hold")
        return Repair.of_patch(data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError:
        raise InputError(f"{name} is not Unicode text. Save it as UTF-8.") from None
    except ValueError as error:
        raise InputError(f"{name} is {error}.") from None


@exit_on_termination()  # Or the editor's file would stay, with the payload in it.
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
        proposal = _select(deployment, verb, ids, selectors, everything, duplicates)
        went_well = job_runner.run(deployment, proposal, **job_options)
        for holder in holders:
            output.say((_not_erased(holder), "yellow"), stderr=True)
        raise click.exceptions.Exit(0 if went_well and not holders else 1)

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
@options.yes
@options.as_json
def cancel(deployment: Deployment, job_id: str, yes: bool, as_json: bool) -> None:
    """End a job after the round in flight. Letters that it has not reached stay as they were."""
    job = reports.find(deployment.ledger, "j-" + job_id.strip().lower().removeprefix("j-"))
    report = reports.follow(deployment.ledger, job)
    if report.ended:
        output.say(f"{job.id} has already ended.", stderr=True)
    else:
        options.confirm(
            f"Cancel {job.id} ({job.verb}), with {units.count(job.size - report.handled)} to go?", yes
        )
        cancel_job(deployment.services, job, deployment.caller)
    job_runner.watch(deployment, job, wait=True, as_json=as_json)
