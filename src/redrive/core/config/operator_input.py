"""What operators type, read alike by the CLI and the console. A ValueError gives the remedy."""

from redrive.core.config import validators

mute_length = validators.duration("1s", "30d")


def incident_prefix(text: str) -> str:
    return "i-" + validators.text(text).lower().removeprefix("i-")


def some_text(text: str) -> str:
    if not text:
        raise ValueError("empty text would match every letter; give some")
    return text


def reason(text: str) -> str:
    if len(text) > 1000:
        raise ValueError("keep it to 1,000 characters")
    return text.strip()
