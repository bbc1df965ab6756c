"""The rules of docs/explanation/architecture.md that the import linter cannot check."""

import ast
import dataclasses
import re
from pathlib import Path

import click
import pytest

from redrive.cli import main
from redrive.core.config.capacity import Capacity
from redrive.core.config.policy import PolicySection
from redrive.core.config.queue import QueueSection
from redrive.core.config.residency import Residency
from redrive.core.config.rule import RuleSection, RuleTarget
from redrive.core.config.schema import Alerts, Config, Reattach
from redrive.core.config.target import Retry, TargetSection
from redrive.core.config.target_details import ApiDestination, BatchJob, EcsTask
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.enums import Origin
from redrive.flows.jobs.handlers import HANDLERS

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src/redrive"
SENTENCES = {"signature", "reason", "note", "undeliverable", "review_reason", "manual_reason", "problem"}


def nodes(*folders):
    for folder in folders:
        for path in sorted((SOURCE / folder).rglob("*.py")):
            for node in ast.walk(ast.parse(path.read_bytes())):
                yield f"{path.relative_to(SOURCE)}:{getattr(node, 'lineno', 0)}", node


def flags_of(command, context):
    yield from (flag for option in command.params for flag in option.opts if flag.startswith("--"))
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from flags_of(command.get_command(context, name), context)


def searches_a_sentence(node):
    def is_sentence(each):
        return isinstance(each, ast.Attribute) and each.attr in SENTENCES

    if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn):
        return is_sentence(node.comparators[0])
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        if node.func.attr in ("startswith", "endswith", "removeprefix", "partition", "split"):
            return is_sentence(node.func.value)
        return node.func.attr in ("search", "match", "fullmatch") and any(map(is_sentence, node.args))
    return False


@pytest.mark.parametrize(
    "code", ['"x" in each.signature', "each.reason.startswith(X)", "re.search(key, incident.reason)"]
)
def test_the_check_for_searched_sentences_finds_one(code):
    assert searches_a_sentence(ast.parse(code, mode="eval").body)


def test_no_code_searches_a_sentence():
    assert [where for where, node in nodes(".") if searches_a_sentence(node)] == []


def test_core_and_flows_name_no_flag():
    ours = set(flags_of(main, click.Context(main)))
    assert "--incident" in ours
    texts = ((where, node.value) for where, node in nodes("core", "flows") if isinstance(node, ast.Constant))
    assert [where for where, text in texts if ours & set(re.findall(r"--[\w-]+", str(text)))] == []


def test_every_verb_has_a_handler():
    assert set(HANDLERS) == set(Verb)


def test_every_origin_has_a_parser_named_for_it():
    modules = {path.stem.removesuffix("_") for path in (SOURCE / "core/origins").glob("*.py")}
    assert set(Origin) <= modules


@pytest.mark.parametrize(
    "section",
    [
        Config,
        Alerts,
        Capacity,
        Reattach,
        Residency,
        Retry,
        PolicySection,
        TargetSection,
        QueueSection,
        ApiDestination,
        EcsTask,
        BatchJob,
        RuleSection,
        RuleTarget,
    ],
)
def test_every_setting_is_documented(section):
    manual = "".join((ROOT / "docs/reference" / name).read_text() for name in ("settings.md", "residency.md"))
    documented = set(re.findall(r"\w+", manual))
    assert {field.name for field in dataclasses.fields(section)} <= documented
