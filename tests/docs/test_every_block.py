"""No fenced block goes untested. One of a new kind, or in a new place, fails until a test runs it."""

import re
from fnmatch import fnmatch

import pytest

from tests.docs.pages import PAGES, ROOT, fenced, prose

MANUAL, CONNECTING = "e2e/test_manual.py", "e2e/test_connecting.py"
REDRIVEN = "test_an_examples_dead_letter_is_redriven_under_its_own_role"

# A pattern for the page, the language, a pattern for the code, and the test that runs every such block.
TESTED = [
    ("*", "sh", "*", MANUAL, "test_a_page_for_whoever_is_on_call"),
    ("*", "toml", "*", "docs/test_settings.py", "test_a_toml_example_is_valid"),
    ("*", "python", "*triage.*", "docs/test_constructs.py", "test_a_cdk_example_synthesizes"),
    ("docs/tutorial", "python", "*", MANUAL, "test_the_tutorial"),
    ("docs/reference/python", "python", "*", MANUAL, "test_the_python_example"),
    ("docs/how-to/export-and-import", "json", "*", MANUAL, "test_the_producers_log_imports"),
    ("docs/how-to/deploy", "hcl", "*", MANUAL, "test_terraforms_way_of_deploying_makes_the_stack"),
    ("docs/how-to/protect-terraform-rules", "hcl", "*", CONNECTING, REDRIVEN),
    ("docs/how-to/protect-sam-rules", "yaml", "*", CONNECTING, REDRIVEN),
    ("docs/how-to/protect-sam-rules", "yml", "*", CONNECTING, REDRIVEN),
    ("docs/how-to/protect-typescript-cdk-rules", "typescript", "*", CONNECTING, REDRIVEN),
    (
        "docs/reference/monitoring",
        "",
        "filter *",
        "docs/test_log_queries.py",
        "test_a_query_names_only_what_is_logged",
    ),
]
# Samples of output, and drawings.
NOTHING_TO_RUN = [("*", "text", "*"), ("*", "mermaid", "*"), ("docs/explanation/architecture", "", "*→*")]


def is_accounted_for(page, language, code):
    path = page.relative_to(ROOT).with_suffix("").as_posix()
    kinds = [row[:3] for row in TESTED] + NOTHING_TO_RUN
    return any(all(map(fnmatch, (path, language, code), kind)) for kind in kinds)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_block_is_of_a_kind_that_a_test_runs(page):
    assert [code for language, code in fenced(page) if not is_accounted_for(page, language, code)] == []
    assert not re.search("```|~~~", prose(page)), "The tests see only plain fences that begin their line."


@pytest.mark.parametrize(("file", "test"), sorted({row[3:] for row in TESTED}))
def test_each_of_those_tests_exists(file, test):
    assert f"\ndef {test}(" in (ROOT / "tests" / file).read_text(encoding="utf-8")
