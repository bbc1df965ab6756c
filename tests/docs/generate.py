"""python -m tests.docs.generate     writes the reference pages that come from the code"""

import dataclasses
import inspect
import re
from collections import Counter

import click

import redrive
from redrive.cli import SECTIONS, examples, main, options
from tests.docs.pages import DOCS

MARK = "<!-- `make docs` writes the rest of this page from the code. -->\n"
SHARED_BY = 5  # An option that this many commands have is described once.


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def one_line(text):
    return " ".join(text.replace("\b", "").split())


def commands():
    """Each command that can be run, by the words that follow `redrive`."""
    found = {}
    for name in (name for section in SECTIONS.values() for name in section):
        command = main.get_command(None, name)
        members = getattr(command, "commands", {"": command})
        found |= {f"{name} {word}".strip(): each for word, each in members.items()}
    return found


def options_of(command):
    records = (
        each.get_help_record(click.Context(command))
        for each in command.params
        if isinstance(each, click.Option)
    )
    return [(f"`{spelling}`", one_line(meaning)) for spelling, meaning in filter(None, records)]


def flag_of(option):
    return f"`{re.search(r'--[a-z-]+', option[0])[0]}`"


def cli():
    uses = Counter(option for command in commands().values() for option in options_of(command))
    selectors = options_of(click.command()(options.selectors(lambda: None)))
    shared = [option for option, count in uses.items() if count >= SHARED_BY and option not in selectors]
    for path, command in commands().items():
        arguments = command.collect_usage_pieces(click.Context(command))[1:]
        yield f"## {' '.join(['redrive', path])}"
        if arguments:
            yield f"Usage: `{' '.join(['redrive', path, *arguments])}`"
        yield from map(one_line, inspect.cleandoc(command.help).split("\n\n"))
        yield f"```sh\n{examples.of(path)}\n```"
        taken = options_of(command)
        common = [flag_of(option) for option in taken if option in shared]
        if set(selectors) <= set(taken):
            taken = [option for option in taken if option not in selectors]
            common.append("and [the selectors](#selectors)")
        if own := [option for option in taken if option not in shared]:
            yield table(["Option", "Meaning"], own)
        if common:
            yield f"[Shared options](#shared-options): {' '.join(common)}"
    yield "## Selectors"
    yield table(["Option", "Meaning"], selectors)
    yield "## Shared options"
    yield table(["Option", "Meaning"], sorted(shared, key=flag_of))


def call_of(name, function):
    """Its signature, without the types."""
    parameters = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}".replace("Ellipsis", "…")


def docstring(documented):
    text, _, arguments = inspect.getdoc(documented).partition("\nArgs:\n")
    yield from map(one_line, text.strip().split("\n\n"))
    if found := re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", arguments, re.MULTILINE):
        yield table(["Argument", "Meaning"], [(f"`{name}`", one_line(meaning)) for name, meaning in found])


def construct():
    from redrive.cdk import Triage

    for member in (Triage, Triage.from_name, Triage.protect, Triage.delivery_role):
        yield f"## {member.__name__}"
        yield f"`{call_of(member.__name__, member.__init__ if member is Triage else member)}`"
        yield from docstring(member)


def members_of(kind):
    for name, member in vars(kind).items():
        is_method = inspect.isfunction(member)
        if not name.startswith("_") and (is_method or isinstance(member, property)) and member.__doc__:
            yield f"`{call_of(name, member) if is_method else name}`", one_line(member.__doc__)


def python():
    for kind in (redrive.Client, redrive.Plan, redrive.Job, redrive.Status, redrive.Incident, redrive.Letter):
        yield f"## {kind.__name__}"
        if kind is redrive.Client:
            yield f"`{call_of('Client', kind.__init__)}`"
        yield from docstring(kind)
        if dataclasses.is_dataclass(kind):
            yield f"Its fields are {', '.join(f'`{each.name}`' for each in dataclasses.fields(kind))}."
        else:
            yield table(["Member", "Meaning"], members_of(kind))
    yield "## Errors"
    errors = redrive.RedriveError, redrive.InputError, redrive.NothingSelected
    yield table(["Error", "Meaning"], [(f"`{each.__name__}`", one_line(each.__doc__)) for each in errors])


GENERATED = {DOCS / "reference" / f"{each.__name__}.md": each for each in (cli, construct, python)}


def current(page):
    introduction, _ = page.read_text(encoding="utf-8").split(MARK)
    return f"{introduction}{MARK}\n" + "\n\n".join(GENERATED[page]()) + "\n"


if __name__ == "__main__":
    for each in GENERATED:
        each.write_text(current(each), encoding="utf-8")
