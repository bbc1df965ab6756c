"""A stranger's text, made safe to show."""

import re

_NOT_ASCII = re.compile(r"[^ -~]")


def printable(text: str, keep: str = "") -> str:
    """Escapes what could move the cursor, hide text or reverse it."""
    return _NOT_ASCII.sub(lambda m: m[0] if m[0].isprintable() or m[0] in keep else ascii(m[0])[1:-1], text)
