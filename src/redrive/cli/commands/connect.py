"""`redrive connect`."""

import re
from pathlib import Path
from typing import Any

import click

from redrive.cli import options, output
from redrive.connect import files, formats, inputs
from redrive.connect.files import Written
from redrive.connect.formats import FORMATS, TemplateOptions
from redrive.core.errors import InputError

_NEXT = {
    "cloudformation": "Deploy it, alone or as a nested stack, with Deployment, RuleArns and TargetArns. "
    "Give its output DeadLetterQueueArn to each target, and to each function as its on-failure destination.",
    "terraform": "Use its folder as a module, with deployment, rule_arns and target_arns. Give its output "
    "dead_letter_queue_arn to each target, and to each function as its on-failure destination.",
    "typescript": "In a stack, make one `new Redrive(this, 'Redrive', { deployment: 'default' })`, and call "
    "its protect(rule) for each rule.",
}


@click.command()
@click.option(
    "--format",
    type=click.Choice(list(FORMATS), case_sensitive=False),
    required=True,
    help="The tool that defines your rules.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    required=True,
    help="The folder to write the file to.",
)
@click.option(
    "--max-rules",
    type=click.IntRange(1, inputs.MOST_RULES),
    metavar="N",
    help="For CloudFormation: the most rules, and the most functions, that the template takes. "
    f"[default: {inputs.DEFAULT_MAX_RULES}]",
)
@click.option("--partner-bus", metavar="NAME", help="For CloudFormation: the partner bus of the rules.")
@click.option(
    "--triage-concurrency",
    type=click.IntRange(2, 1000),
    metavar="N",
    help="For CloudFormation: the most batches of the DLQ that are stored at once.",
)
@options.dry_run
@options.as_json
def connect(format: str, out: Path, as_json: bool, **for_template: Any) -> None:
    """Write the one file with which a team connects its own rules to a deployment: a template, a Terraform
    module or a TypeScript CDK construct. It calls nothing in AWS, and never overwrites an edited file."""
    given = {name: value for name, value in sorted(for_template.items()) if value is not None}
    flags = "".join(f" --{name.replace('_', '-')} {value}" for name, value in given.items())
    if given and format != "cloudformation":
        raise InputError(f"Only a CloudFormation template must be told that beforehand. Leave out{flags}.")
    if "partner_bus" in given and not re.fullmatch(inputs.PARTNER_BUS, given["partner_bus"]):
        raise InputError(
            f"{given['partner_bus']!r} is not the name of a partner bus, such as "
            "aws.partner/example.com/123. Rules on any other bus need no --partner-bus."
        )
    text = formats.render(format, TemplateOptions(**given))
    command = f"redrive connect --format {format}{flags} --out DIR"
    path = out / FORMATS[format].file
    stamped = files.stamped(text, FORMATS[format].comment, command)
    written = files.write(path, stamped, dry_run=options.is_dry_run())
    record = {"file": str(path), "format": format, "result": written}
    if options.is_dry_run():
        options.end_dry_run(f"Leave {path} {written}?", record)
    done = f"{path} is up to date." if written is Written.UNCHANGED else f"Wrote {path}."
    output.result(record, f"{done} {_NEXT[format]}", as_json)
