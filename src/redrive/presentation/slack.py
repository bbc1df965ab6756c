"""An alert as a message for a Slack incoming webhook. No name of the user's is ever read as markup."""

from typing import Any

from redrive.presentation.alert_text import Alert

_LONGEST_HEADER = 150
_LONGEST_SECTION = 3000
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def message(alert: Alert) -> dict[str, Any]:
    blocks = [{"type": "header", "text": _plain(f"[{alert.severity}] {alert.title}", _LONGEST_HEADER)}]
    blocks += [{"type": "section", "text": _plain(each, _LONGEST_SECTION)} for each in alert.paragraphs]
    for purpose, command in alert.steps:
        blocks.append(_rich_text(("rich_text_section", f"{purpose}:"), ("rich_text_preformatted", command)))
    blocks += [_rich_text(("rich_text_preformatted", each)) for each in _in_sections(alert.facts)]
    # `text` is what a notification shows.
    return {
        "text": f"[{alert.severity}] {alert.summary}".translate(_ESCAPES),
        "mrkdwn": False,
        "blocks": blocks,
        "unfurl_links": False,
    }


def _in_sections(lines: list[str]) -> list[str]:
    """The lines, joined into as few texts as Slack's limit allows."""
    sections: list[str] = []
    for line in lines:
        if sections and len(sections[-1]) + len(line) < _LONGEST_SECTION:
            sections[-1] += f"\n{line}"
        else:
            sections.append(line[:_LONGEST_SECTION])
    return sections


def _plain(text: str, longest: int) -> dict[str, Any]:
    # Or the colons of an ARN could make an emoji of what lies between them.
    return {"type": "plain_text", "text": text[:longest], "emoji": False}


def _rich_text(*parts: tuple[str, str]) -> dict[str, Any]:
    """Its text elements are shown exactly as they are, so a command can be copied."""
    elements = [{"type": part, "elements": [{"type": "text", "text": text}]} for part, text in parts]
    return {"type": "rich_text", "elements": elements}
