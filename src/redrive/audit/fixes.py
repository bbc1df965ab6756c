"""Statements to add and commands to run. None drops anything that is there already."""

import json
import shlex
from collections.abc import Sequence
from typing import Any

from redrive.audit.findings import Fix
from redrive.audit.snapshot import ScannedQueue, ScannedTarget, Snapshot
from redrive.core import arn as arns


def add(place: str, statement: dict[str, Any]) -> Fix:
    members = ",\n ".join(f"{json.dumps(name)}: {_member(value)}" for name, value in statement.items())
    return Fix(f"Add this statement to those in {place}:", f"{{{members}}}")


def _member(value: object) -> str:
    # Each ARN of a condition gets a line, where json's own indent would give one to every brace.
    text = json.dumps(value)
    return text.replace('"arn:', '\n   "arn:').replace(" \n", "\n") if isinstance(value, dict) else text


def aws(snapshot: Snapshot, words: str, /, **options: object) -> str:
    lines = [f"aws {words} --region {shlex.quote(snapshot.region)}"]
    for name, value in options.items():
        text = value if isinstance(value, str) else json.dumps(value)
        lines.append(f"--{name.replace('_', '-')} {shlex.quote(text)}")
    return " \\\n  ".join(lines)


def set_attributes(snapshot: Snapshot, queue: ScannedQueue, **attributes: object) -> str:
    texts = {name: str(value) for name, value in attributes.items()}
    return aws(snapshot, "sqs set-queue-attributes", queue_url=queue.url, attributes=texts)


def amend_targets(snapshot: Snapshot, targets: Sequence[ScannedTarget], change: dict[str, Any]) -> str:
    """PutTargets replaces a target whole, so the command reads each as it is then, and adds to that."""
    bus, name = arns.bus_and_rule(targets[0].rule)
    chosen = " || ".join(f"Id == {_literal(target.id)}" for target in targets)
    query = f"Targets[?{chosen}].merge(@, {_literal(change)})"
    read = aws(
        snapshot, "events list-targets-by-rule", event_bus_name=bus, rule=name, output="json", query=query
    )
    write = aws(snapshot, "events put-targets", event_bus_name=bus, rule=name)
    return f'targets=$({read}) &&\n{write} --targets "$targets"'


def _literal(value: object) -> str:
    return "`" + json.dumps(value).replace("`", "\\`") + "`"
