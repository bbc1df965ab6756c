"""The CloudWatch metrics, which follow from the log. Their dimensions are few, and fixed."""

from collections.abc import Iterator, Mapping
from typing import Any

from redrive.core.letters.enums import State

DIMENSION = "service"  # Powertools fills it from POWERTOOLS_SERVICE_NAME.

HEARTBEAT = "Heartbeat"
RECEIVED = "Received"
THROTTLED = "Throttled"
FAILED = "RedeliveryFailed"
NOT_STORED = "NotStored"


def entered(state: State) -> str:
    """Letters that came into a state."""
    return state.title()


def standing(state: State) -> str:
    """Letters that are in a state now."""
    return f"Now{state.title()}"


def metrics_of_event(event: str, facts: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    if event == "letters":
        yield entered(facts["state"]), facts["count"]
        if facts["new"]:
            yield RECEIVED, facts["count"]
    elif event in ("throttled", "redelivery failed"):
        yield THROTTLED if event == "throttled" else FAILED, facts["count"]
    elif event == "ledger failed":
        yield NOT_STORED, facts["count"]
    elif event == "paused by residency":
        yield "LanesPausedByResidency", len(facts["lanes"])
    elif event == "swept":
        yield HEARTBEAT, 1
        # A metric is charged for each hour in which it is sent, so an idle deployment sends no zeros.
        yield from ((standing(state), facts[state]) for state in State if facts[state] and not state.finished)


def metrics_of_region(facts: Mapping[str, Any]) -> list[tuple[str, str, float]]:
    """The name, unit and value of each metric of a `stored` event. These also have the dimension `region`."""
    return [
        ("UnfinishedLetters", "Count", facts["unfinished"]),
        ("UnfinishedBytes", "Bytes", facts["bytes"]),
        ("OldestUnfinishedAge", "Seconds", facts["oldest_age"]),
        ("RetainedLetters", "Count", facts["retained"]),
    ]
