"""What operators type, read alike by the CLI and the console. A ValueError gives the remedy."""

import re

from redrive.core.config import alerts, validators

mute_length = validators.duration("1s", "30d")
limit_length = validators.duration("1s", "365d")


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


def message_group(text: str) -> str:
    if not re.fullmatch("[!-~]{1,128}", text):
        raise ValueError("use 1 to 128 letters, digits and punctuation marks of ASCII, with no space")
    return text


def team(text: str) -> str:
    return alerts.team_name(text.lower())


def job_prefix(text: str) -> str:
    return "j-" + validators.text(text).lower().removeprefix("j-")


def where_hint(expression: str) -> str:
    """For an expression that is valid, and yet is unlikely to mean what was meant."""
    if not (slip := re.search(r'[=!<>]=?\s*"([^"]*)"', expression)):
        return ""
    number = f", and `{slip[1]}` for a number" if re.fullmatch(r"-?[\d.]+", slip[1]) else ""
    return f"In JMESPath, double quotes name a field. Write '{slip[1]}' for text{number}."
