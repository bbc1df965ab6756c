"""Each command in a sentence or a table exists, with its options. tests/e2e runs Redrive's whole ones."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from benchmarks.__main__ import PARTS
from redrive.cli import main
from redrive.connect import formats
from tests.connect import terraform
from tests.docs.inline import inline, is_placeholder
from tests.docs.pages import PAGES, ROOT, lines_of

FENCED = {line for page in PAGES for line in lines_of(page)}
MAKE = sorted({*inline("make"), *(line for line in FENCED if line.startswith("make "))})


def completions(start):
    completer = Path(sys.executable).with_name("aws_completer")
    return set(subprocess.check_output(completer, env=os.environ | {"COMP_LINE": start}, text=True).split())


def options_in(line):
    return set(re.findall(r"--[\w-]+", line))


@pytest.mark.parametrize("line", inline("redrive"))
def test_redrive_has_the_command_and_takes_what_follows_it(line):
    command, words = main, shlex.split(line)[1:]
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        _, command, words = command.resolve_command(click.Context(command), words)
    context = click.Context(command)

    # The parser alone, since a fragment may leave out what is required.
    values, surplus, given = command.make_parser(context).parse_args(words)

    assert surplus == []
    for option in (each for each in given if isinstance(each, click.Option)):
        value = values[option.name]
        if not is_placeholder(str(value)) and not isinstance(option.type, click.Path | click.File):
            option.type_cast_value(context, value)


@pytest.mark.parametrize("line", MAKE)
def test_make_has_the_target_and_the_benchmarks_have_the_part(line):
    command = [*shlex.split(line), "--dry-run", "--always-make"]
    environment = {"PATH": os.environ["PATH"]}  # Without the ARGS of the make that runs these tests.
    plan = subprocess.check_output(command, cwd=ROOT, env=environment, text=True)

    assert "Nothing to be done" not in plan  # As it says of a folder's name.
    assert set(plan.partition("-m benchmarks")[2].partition("\n")[0].split()) <= set(PARTS)


@pytest.mark.parametrize("line", inline("pip", "npm"))
def test_an_installation_is_one_that_a_block_has_too_and_so_is_run(line):
    assert line in FENCED


@pytest.mark.parametrize("line", inline("aws"))
def test_the_aws_cli_has_the_command_and_its_options(line, no_aws):
    _, service, operation, *_ = line.split()

    assert operation in completions(f"aws {service} ")
    assert options_in(line) <= completions(f"aws {service} {operation} --")


@pytest.mark.parametrize("line", inline("cdk", "npx cdk"))
def test_the_cdk_cli_has_the_command_and_its_options(line):
    command = line.removeprefix("npx ").split()[1]
    usage = subprocess.check_output([ROOT / "node_modules/.bin/cdk", command, "--help"], text=True)

    assert usage.startswith(f"cdk {command}")
    assert options_in(line) <= options_in(usage)


@pytest.mark.parametrize("line", inline("terraform"))
def test_the_module_has_the_resource_that_terraform_is_given(line):
    declared = [each.labels for each in terraform.parse(formats.render("terraform"))]

    assert line.partition(" module.redrive.")[2].split(".") in declared
