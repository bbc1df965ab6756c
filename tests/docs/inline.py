"""The commands that stand in the pages' sentences and tables."""

import re

from redrive.cli import COMMANDS
from tests.docs.generate import commands
from tests.docs.pages import PAGES, prose


def inline(*programs):
    spans = {" ".join(span.split()) for page in PAGES for span in re.findall(r"`([^`]+)`", prose(page))}
    return sorted(span for span in spans if span.startswith(tuple(f"{each} " for each in programs)))


def is_placeholder(word):
    """Such as ID, or [FILE]."""
    return word.isupper()


def is_whole(line):
    """Whether a `redrive` command is more than a name, and can be typed as it stands."""
    words = line.split()[1:]
    return " ".join(words) not in {*COMMANDS, *commands()} and not any(map(is_placeholder, words))
