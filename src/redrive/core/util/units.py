"""Durations and times, as people type and read them."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

_MOST_IDS_NAMED = 10
_UNITS = {
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "wk", "wks", "week", "weeks"), 604800),
}
_PART = r"(\d{1,9}(?:\.\d{1,9})?|\.\d{1,9}) ?([a-z]+)"
_ISO_DURATION = re.compile(r"p(\d+[wd])?(?:t((?:[\d.]+[hms])+))?")


def seconds(text: str) -> float:
    """Read `90s`, `1h30m`, `3 days` or `PT2H`."""
    words = " ".join(text.lower().split()).replace(" and ", " ")
    if iso := _ISO_DURATION.fullmatch(words):
        words = "".join(iso.groups(""))
    parts = re.findall(_PART, words)
    if not re.fullmatch(rf"(?:{_PART},? ?)+", words) or any(unit not in _UNITS for _, unit in parts):
        raise ValueError('write a number with its unit, such as "90s", "10m", "72h" or "30d"')
    return sum(float(number) * _UNITS[unit] for number, unit in parts)


def span(length: float) -> str:
    """A length of time in its two largest units."""
    if 0 < length < 10:
        return f"{length:.2g}s"
    rest = round(max(0, length))
    parts: list[str] = []
    for unit in "dhms":
        count, rest = divmod(rest, int(_UNITS[unit]))
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0s"


def instant(text: object) -> float | None:
    """The time in an ISO 8601 text that AWS wrote, or None."""
    try:
        moment = datetime.fromisoformat(text)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    if not 1970 < moment.year < 2250:
        return None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def recorded(value: object) -> float | None:
    """The time that a program logged: with the year first, or as seconds or milliseconds since 1970."""
    words = str(value).strip()
    # Windows PowerShell writes /Date(1801364400000)/.
    if number := re.fullmatch(r"(?:/Date\()?(\d{10}|\d{13})(\.\d+)?(?:\)/)?", words, re.ASCII):
        found = float(number[1] + (number[2] or "")) / (1000 if len(number[1]) == 13 else 1)
        return found if 1e9 <= found < 8e9 else None
    return instant(_as_iso(words))


def _as_iso(text: str) -> str:
    words = " ".join(text.upper().split()).removesuffix(" UTC").removesuffix(" GMT")
    # With the year first there is no doubt about which is the month.
    if date := re.match(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)\b", words.replace("T", " ", 1)):
        clock = re.sub(r"^(\d):", r"0\1:", words[date.end() + 1 :].replace(" ", ""))
        return f"{date[1]}-{date[2]:0>2}-{date[3]:0>2} {clock}".strip()
    return words


def moment(text: str, now: float, *, end_of_day: bool = False) -> float:
    """Read `2h`, `yesterday`, a date or an ISO 8601 time. With no offset it is UTC, as all output is."""
    words = _as_iso(text)
    days_ago = {"TODAY": 0, "YESTERDAY": 1}
    if words == "NOW":
        return now
    if words in days_ago:
        words = iso(now - 86400 * days_ago[words])[:10]
    if (found := instant(words)) is not None:
        if end_of_day and found.is_integer():  # Output shows whole seconds, so it includes that second.
            return found + (86399.999 if len(words) <= 10 else 0.999)
        return found
    try:
        return now - seconds(words.removesuffix(" AGO"))
    except ValueError:
        raise ValueError("write a time like 2h, yesterday, 2027-01-31 or 2027-01-31T03:00+01:00") from None


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def some_ids(letter_ids: Sequence[str]) -> str:
    named = ", ".join(each[:12] for each in letter_ids[:_MOST_IDS_NAMED])
    return f"{named} and others" if len(letter_ids) > _MOST_IDS_NAMED else named


def count(number: int, noun: str = "letter") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
