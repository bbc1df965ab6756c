"""An alert as events of PagerDuty's Events API v2, less the routing key."""

from collections.abc import Sequence
from typing import Any

from redrive.core.deployment.names import Names
from redrive.core.incidents.alert_state import AlertType, DueAlert
from redrive.core.incidents.channels import FailingChannel
from redrive.presentation import alert_text

_LONGEST_SUMMARY = 1024
_LONGEST_FIELD = 255


def events(news: Sequence[DueAlert] | FailingChannel, names: Names) -> list[dict[str, Any]]:
    """The incident's id is the deduplication key, so it is one page, which its resolution closes."""
    if isinstance(news, FailingChannel):
        return [_trigger(f"{names.prefix}-{news.channel.id}", alert_text.compose(news, names), names)]
    (due,) = news
    key = due.incident.id
    resolve = {"event_action": "resolve", "dedup_key": key}
    if due.type is AlertType.RESOLVED:
        return [resolve]
    if due.type is AlertType.MENDED:
        return []  # It would page again someone who has closed the page.
    trigger = _trigger(key, alert_text.about(due, names), names)
    trigger["payload"] |= {
        "component": due.incident.target[-_LONGEST_FIELD:] or "none",
        "class": due.incident.cause,
        **({"group": due.team} if due.team else {}),
    }
    # No resolution follows a drill's alert.
    return [trigger, resolve] if due.incident.is_drill else [trigger]


def _trigger(key: str, alert: alert_text.Alert, names: Names) -> dict[str, Any]:
    details = {"what": " ".join(alert.paragraphs), **dict(alert.steps), "facts": alert.facts}
    return {
        "event_action": "trigger",
        "dedup_key": key,
        "client": "Redrive",
        "payload": {
            "summary": alert.summary[:_LONGEST_SUMMARY],
            "source": names.prefix,
            "severity": alert.severity,
            "custom_details": details,
        },
    }
