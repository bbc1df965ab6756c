"""`redrive doctor`."""

import textwrap
from collections import Counter
from collections.abc import Sequence

import click

from redrive.audit.checks import examine
from redrive.audit.findings import CHECKS, Finding, Fix, Severity, label
from redrive.audit.scan import scan
from redrive.audit.snapshot import Snapshot, grouped
from redrive.aws.operator.explain_errors import explained
from redrive.cli import deployment_options, options, output
from redrive.core.config.alerts import Channels
from redrive.core.config.schema import Config
from redrive.core.util import units

_STYLES = {Severity.ERROR: "bold red", Severity.WARNING: "yellow", Severity.CANNOT_TELL: "cyan"}
_ATTEMPTS = 6  # A scan shares its quotas with every deployment in the account.


def snapshot_of(profile: str | None, region: str | None, channels: Sequence[Channels] = ()) -> Snapshot:
    with explained():
        return scan(deployment_options.connect(profile, region, _ATTEMPTS), channels)


def scope(snapshot: Snapshot) -> str:
    rules, targets = units.count(snapshot.rules, "rule"), units.count(len(snapshot.targets), "target")
    return f"{rules} with {targets} in account {snapshot.account}, {snapshot.region}"


@click.command()
@click.option("--fixes", is_flag=True, help="Print the fix for every warning, not one of each kind.")
@click.option("--strict", is_flag=True, help="Exit 1 on a warning or a 'cannot tell' too.")
@options.together(options.profile(), options.region(), options.config, options.as_json)
def doctor(
    fixes: bool, strict: bool, profile: str | None, region: str | None, config: Config, as_json: bool
) -> None:
    """Find where a region's rules would lose events. It changes nothing, and exits 1 on an error."""
    snapshot = snapshot_of(profile, region, config.channels)
    findings = examine(snapshot)
    if as_json:
        for finding in findings:
            output.emit(finding.record())
    else:
        for (severity, _), alike in grouped(findings, lambda each: (each.severity, each.check)).items():
            _print_check(alike, every_fix=fixes or severity is Severity.ERROR)
        _print_totals(snapshot, findings)
    if snapshot.gaps_hiding_every_rule or any(strict or each.severity is Severity.ERROR for each in findings):
        raise click.exceptions.Exit(1)


def _print_check(findings: list[Finding], *, every_fix: bool) -> None:
    first = findings[0]
    severity = (first.severity.upper(), _STYLES[first.severity])
    output.say(severity, f" {first.check}: ", (CHECKS[first.check].title, "bold"))
    paragraph(f"At stake: {first.loss}", 2, "dim")
    by_fix = grouped(findings, lambda each: each.fix)
    for n, (fix, sharing) in enumerate(by_fix.items()):
        for finding in sharing:
            subject = "" if finding.problem_names_resource else f"{label(finding.resource)}: "
            paragraph(subject + finding.problem, 2)
        if every_fix or n == 0:
            _print_fix(fix)
    if len(by_fix) > 1 and not every_fix:
        paragraph("--fixes prints the fix for each.", 2, "dim")
    output.say()


def _print_fix(fix: Fix) -> None:
    paragraph(f"Fix: {fix.words}", 4, "green")
    if fix.code:
        output.verbatim(textwrap.indent(fix.code, " " * 6))


def paragraph(text: str, indent: int, style: str = "") -> None:
    """With a hanging indent, and no name broken."""
    lines = textwrap.wrap(
        output.printable(text),
        output.console().width,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + 2),
        break_long_words=False,
        break_on_hyphens=False,
    )
    output.verbatim(("\n".join(lines), style))


def _print_totals(snapshot: Snapshot, findings: list[Finding]) -> None:
    counts = Counter(each.severity for each in findings)
    errors = units.count(counts[Severity.ERROR], "error")
    warnings = units.count(counts[Severity.WARNING], "warning")
    totals = f"{errors}, {warnings}, {counts[Severity.CANNOT_TELL]} cannot tell."
    output.say(f"Checked {scope(snapshot)}.\n", (totals if findings else "No findings.", "bold"))
