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


def blocks(page, language):
    return [code for kind, code in _FENCE.findall(page.read_text(encoding="utf-8")) if kind == language]


def examples(language, containing=""):
    """Each such block of every page, as a test's parameter."""
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, code in enumerate(blocks(page, language), 1)
        if containing in code
    ]
