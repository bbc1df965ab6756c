"""An alert as events of PagerDuty's Events API v2, less the routing key."""

from collections.abc import Sequence
from typing import Any

from redrive.core.arn import Arn
from redrive.core.deployment.names import Names
from redrive.core.incidents.alert_state import AlertType, DueAlert
from redrive.core.incidents.channels import FailingChannel
from redrive.presentation import alert_text

_LONGEST_SUMMARY = 1024
_LONGEST_FIELD = 255


def events(news: Sequence[DueAlert] | FailingChannel, names: Names, home: Arn) -> list[dict[str, Any]]:
    """The incident's id is the deduplication key, so it is one page, which its resolution closes."""
    source = f"{names.prefix}/{home.account}/{home.region}"
    if isinstance(news, FailingChannel):
        key, alert = f"{source}/{news.channel.id}", alert_text.about_channel(news, names, home)
        return [_resolve(key) if news.failure.is_over else _trigger(key, alert, source)]
    (due,) = news
    key = due.incident.id
    if due.type is AlertType.RESOLVED:
        return [_resolve(key)]
    if due.type is AlertType.MENDED:
        return []  # It would page again someone who has closed the page.
    trigger = _trigger(key, alert_text.about(due, names), source)
    trigger["payload"] |= {
        "component": due.incident.target[-_LONGEST_FIELD:] or "none",
        "class": due.incident.cause,
        **({"group": due.named_teams[:_LONGEST_FIELD]} if due.named_teams else {}),
    }
    # No resolution follows a drill's alert.
    return [trigger, _resolve(key)] if due.incident.is_drill else [trigger]


def _resolve(key: str) -> dict[str, Any]:
    return {"event_action": "resolve", "dedup_key": key}


def _trigger(key: str, alert: alert_text.Alert, source: str) -> dict[str, Any]:
    # Several commands may have one purpose, such as one for each hold.
    steps = {
        purpose: "\n".join(command for each, command in alert.steps if each == purpose)
        for purpose, _ in alert.steps
    }
    details = {"what": " ".join(alert.paragraphs), **steps, "facts": alert.facts}
    return {
        "event_action": "trigger",
        "dedup_key": key,
        "client": "Redrive",
        "payload": {
            "summary": alert.summary[:_LONGEST_SUMMARY],
            "source": source,
            "severity": alert.severity,
            "custom_details": details,
        },
    }
