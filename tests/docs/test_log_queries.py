"""No emulator speaks enough of Logs Insights to run these, so they are held to the page's table of events."""

import re

import pytest

from tests.docs.pages import DOCS, blocks, prose

PAGE = DOCS / "reference/monitoring.md"
LANGUAGE = {"filter", "like", "fields", "stats", "sum", "as", "by", "bin", "sort", "asc", "desc"}


def fields_by_event():
    rows = re.findall(r"^\| (`.*?) \|(.*?)\|", prose(PAGE).partition("| `message` |")[2], re.MULTILINE)
    return {
        event: set(re.findall(r"`(\w+)`", fields))
        for events, fields in rows
        for event in re.findall(r"`(.+?)`", events)
    }


@pytest.mark.parametrize("query", blocks(PAGE, ""), ids=lambda query: query.splitlines()[0])
def test_a_query_names_only_what_is_logged(query):
    logged = fields_by_event()
    events = re.findall(r'\bmessage = "(.*?)"', query) or logged
    fields = {"message", "@message", "@timestamp"}.union(*(logged[event] for event in events))
    names = set(re.findall(r"@?\b[a-z_]+", re.sub('".*?"', "", query)))

    assert names - LANGUAGE - set(re.findall(r" as (\w+)", query)) <= fields
