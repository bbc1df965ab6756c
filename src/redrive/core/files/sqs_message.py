"""An SQS message from a file, which another tool or a person may have respelt.

Names are case-sensitive in SQS, so messages that come from a queue get none of this leniency.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from redrive.core.config.validators import fold
from redrive.core.files.json_stream import HINT
from redrive.core.letters.enums import Exhausted
from redrive.core.letters.message import Attribute, Message
from redrive.core.policy import classify
from redrive.core.util import units


def _spellings(names: Iterable[str]) -> dict[str, str]:
    return {fold(name): name for name in names}


_SYSTEM = _spellings(("SentTimestamp", "DeadLetterQueueSourceArn", "MessageGroupId"))
_OF_AWS = _spellings(
    """RULE_ARN SCHEDULE_ARN TARGET_ARN ERROR_CODE ERROR_MESSAGE EXHAUSTED_RETRY_CONDITION RETRY_ATTEMPTS
    SCHEDULED_TIME IS_PAYLOAD_TRUNCATED CONTAINS_INVALID_PAYLOAD""".split()
)
_OF_LAMBDA = _spellings(("RequestID", "ErrorCode", "ErrorMessage"))
_VALUES = {
    "ERROR_CODE": _spellings(classify.RULE_CODES),
    "EXHAUSTED_RETRY_CONDITION": _spellings((Exhausted.AGE.value, Exhausted.ATTEMPTS.value)),
}
# What ConvertTo-Json writes in place of an object that lies below its -Depth.
_CUT_OFF = re.compile(r"@\{|System\.Collections\.|Amazon\.SQS\.Model\.")


def fields_of(record: Mapping[str, Any]) -> dict[str, Any]:
    return {fold(key): value for key, value in record.items()}


def message(record: Mapping[str, Any]) -> Message:
    """Raises ValueError, with the remedy, if the record is not a whole message."""
    fields = fields_of(record)
    if fields.get("body") is None:
        raise ValueError(f"not an SQS message, since it has no Body. {HINT}")
    if not isinstance(fields["body"], str):
        raise ValueError("Body is not a string, so its exact bytes are gone. Leave it unparsed")
    system, attributes = _table(fields, "Attributes"), _table(fields, "MessageAttributes")
    if any(isinstance(each, dict) for each in system.values()):
        raise ValueError("its message attributes are under Attributes. Name them MessageAttributes")
    fields["attributes"] = {_SYSTEM.get(fold(name), name): str(each).strip() for name, each in system.items()}
    fields["messageattributes"] = {name: _attribute(name, each) for name, each in attributes.items()}
    if (sent := units.recorded(fields["attributes"].get("SentTimestamp"))) is not None:
        fields["attributes"]["SentTimestamp"] = str(round(sent * 1000))
    read = Message.from_wire(fields)
    return replace(read, id=read.id.strip(), queue=read.queue.strip(), attributes=_respelt(read))


def _table(fields: dict[str, Any], name: str) -> dict[str, Any]:
    table = fields.get(name.lower()) or {}
    parts = table.values() if isinstance(table, dict) else [table]
    if any(isinstance(each, str) and _CUT_OFF.match(each) for each in parts):
        raise ValueError(f"PowerShell cut its {name} short. Save it with `ConvertTo-Json -Depth 10`")
    if not isinstance(table, dict):
        raise ValueError(f"its {name} are not an object of names and values. {HINT}, with no --query")
    return {key: value for key, value in table.items() if value is not None}


def _attribute(name: str, value: object) -> object:
    if not isinstance(value, dict):
        return value
    fields = fields_of(value)
    if not fields.keys() & {"stringvalue", "binaryvalue"}:
        raise ValueError(f"its attribute {name[:80]} has no StringValue or BinaryValue. {HINT}")
    return fields


def _respelt(read: Message) -> Mapping[str, Attribute]:
    """The attributes that AWS wrote, as it spells them. A sender's own are delivered, so they stay."""
    names = {fold(name) for name in read.attributes}
    if "DeadLetterQueueSourceArn" in read.system:
        return read.attributes
    if "targetarn" in names and names & {"rulearn", "schedulearn"}:
        known = _OF_AWS
    elif names >= _OF_LAMBDA.keys():
        known = _OF_LAMBDA
    else:
        return read.attributes
    attributes = {}
    for name, attribute in read.attributes.items():
        name = known.get(fold(name), name)
        if fold(name) in known and fold(name) != "errormessage":
            value = attribute.value.strip()
            # Scheduler's codes are the target service's, which has its own spelling.
            if name in _VALUES and (name != "ERROR_CODE" or "rulearn" in names):
                value = _VALUES[name].get(fold(value), value)
            attribute = attribute._replace(value=value)
        attributes[name] = attribute
    return attributes
