"""The project's Markdown pages, and the examples in them."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md"))]
_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def prose(page):
    return _FENCE.sub("", page.read_text(encoding="utf-8"))


def fenced(page):
    """The language and code of each block."""
    return _FENCE.findall(page.read_text(encoding="utf-8"))


def blocks(page, language):
    return [code for kind, code in fenced(page) if kind == language]


def lines_of(page):
    lines = (line for code in blocks(page, "sh") for line in code.replace("\\\n", "").splitlines())
    return [re.sub(r"\s+# .*", "", line) for line in lines]


def examples(language, containing=""):
    """Each such block of every page, as a test's parameter."""
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, code in enumerate(blocks(page, language), 1)
        if containing in code
    ]
