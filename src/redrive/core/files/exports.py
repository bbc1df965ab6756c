"""A letter as one JSON object: its SQS message, and the ledger's fields under `Redrive`."""

import re
from typing import Any

from redrive.core import arn as arns
from redrive.core.letters.enums import Cause, Origin, State
from redrive.core.letters.letter import MAX_HISTORY, HistoryStep, Letter, LetterContent
from redrive.core.letters.message import Message
from redrive.core.util import units

FORMAT = 1
KEY = "Redrive"
COLUMNS = (
    "id",
    "state",
    "cause",
    "signature",
    "incident",
    "origin",
    "target",
    "sender",
    "time",
    "reason",
    "error",
    "payload",
    "delivered_to",
)

# A reader defaults these if they are absent, and ignores any key that it does not know.
_OPTIONAL = {
    "attempts": 0,
    "twin": "",
    "delivered_to": "",
    "erased": False,
    "missing": False,
    "owner": "",
    "patched": None,
    "error": "",
    "wrapped": False,
}


def dump(letter: Letter) -> dict[str, Any]:
    content = letter.content or LetterContent(Message("", letter.queue, ""))
    ledger_fields = {
        "id": letter.id,
        "target": letter.target,
        "origin": letter.origin,
        "sender": letter.sender,
        "cause": letter.cause,
        "signature": letter.signature,
        "state": letter.state,
        "since": letter.since,
        "sent": letter.sent,
        "size": letter.size,
        "attempts": letter.attempts,
        "format": FORMAT,
        "history": [
            {"at": step.at, "state": step.state, "note": step.note, "times": step.times}
            for step in letter.history
        ],
        "twin": letter.duplicate_of,
        "delivered_to": letter.delivered_to,
        "erased": letter.erased,
        "owner": content.owner,
        "patched": content.patched,
        "error": content.error,
    }
    if content.is_wrapped_record:
        ledger_fields["wrapped"] = True
    if letter.payload_is_missing:
        # With no Body, no release takes it for an empty message.
        return content.message.to_wire() | {"Body": None, KEY: ledger_fields | {"missing": True}}
    return content.message.to_wire() | {KEY: ledger_fields}


def load(record: dict[str, Any]) -> Letter:
    """Raises ValueError if it is not a record that `dump` wrote."""
    try:
        ledger_fields, message = record[KEY], Message.from_wire(record)
        if ledger_fields["format"] > FORMAT:
            raise ValueError(
                f"it is in format {ledger_fields['format']}, and this Redrive reads {FORMAT}. Upgrade it"
            )
        ledger_fields = _OPTIONAL | ledger_fields
        has_body = any(key.lower() == "body" and isinstance(body, str) for key, body in record.items())
        if not (has_body or ledger_fields["missing"]):
            raise ValueError("its Body is not a string, so its exact bytes are gone. Export it again")
        patched = None if ledger_fields["patched"] is None else str(ledger_fields["patched"])
        history = tuple(
            HistoryStep(float(step["at"]), State(step["state"]), str(step["note"]), int(step.get("times", 1)))
            for step in ledger_fields["history"]
        )
        letter = Letter(
            f"{int(ledger_fields['id'], 16):032x}",
            message.queue,
            str(ledger_fields["target"]),
            Origin(ledger_fields["origin"]),
            str(ledger_fields["sender"]),
            Cause(ledger_fields["cause"]),
            str(ledger_fields["signature"]),
            State(ledger_fields["state"]),
            float(ledger_fields["since"]),
            float(ledger_fields["sent"]),
            int(ledger_fields["size"]),
            history,
            None
            if ledger_fields["erased"] or ledger_fields["missing"]
            else LetterContent(
                message,
                str(ledger_fields["owner"]),
                patched,
                str(ledger_fields["error"]),
                bool(ledger_fields["wrapped"]),
            ),
            attempts=int(ledger_fields["attempts"]),
            duplicate_of=str(ledger_fields["twin"]),
            delivered_to=str(ledger_fields["delivered_to"]),
            erased=bool(ledger_fields["erased"]),
            fifo_sequence=message.fifo_sequence,
        )
    except (LookupError, TypeError, OverflowError) as error:
        raise ValueError(
            f"its {KEY} part is damaged ({type(error).__name__}: {error}). Export it again"
        ) from None
    if not _is_sound(letter) or letter.id != ledger_fields["id"]:
        raise ValueError(f"its {KEY} part is damaged. Export it again")
    return letter


def row(letter: Letter) -> list[str]:
    """The cells of a CSV export, in the order of COLUMNS."""
    error = payload = ""
    if letter.content:
        parsed = letter.content.parse()
        error, payload = letter.content.error or parsed.failure.text, parsed.payload
    elif letter.payload_is_missing:
        error = "its payload is missing from S3"
    cells = {
        "id": letter.id,
        "state": letter.state,
        "cause": letter.cause,
        "signature": letter.signature,
        "incident": letter.incident,
        "origin": letter.origin,
        "target": letter.target,
        "sender": letter.sender,
        "time": units.iso(letter.since),
        "reason": letter.reason,
        "error": error,
        "payload": payload,
        "delivered_to": letter.delivered_to,
    }
    return [cells[column] for column in COLUMNS]


def inert(cell: str) -> str:
    """A cell that no spreadsheet takes for a formula."""
    return f"'{cell}" if cell.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) else cell


def _is_sound(letter: Letter) -> bool:
    """Whether it is within what triage could have written, and so what the ledger can hold."""
    times = (letter.since, letter.sent, *(step.at for step in letter.history))
    texts = (letter.signature, letter.duplicate_of, *(step.note for step in letter.history))
    return (
        bool(re.fullmatch("[0-9a-f]{32}", letter.id))
        and 0 < len(letter.history) <= MAX_HISTORY
        and all(0 <= time < 1e10 for time in times)
        and 0 <= letter.size < 1e10
        and all(len(text) <= 2000 and text.isprintable() for text in texts)
        and all(arns.parse(arn) for arn in (letter.target, letter.sender, letter.delivered_to) if arn)
    )
