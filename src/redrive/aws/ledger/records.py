"""The stored form of each type of record. docs/reference/ledger.md describes it."""

import json
import math
from collections import Counter
from typing import Any, NamedTuple

from redrive.aws.ledger.fields import OMIT, Field, Format, omit_if_empty, to_json
from redrive.aws.ledger.schema import BOOKS, ORDERS
from redrive.core.delivery.handover import Handover
from redrive.core.delivery.lane import Lane
from redrive.core.delivery.pacing import PacerState, RecentRound
from redrive.core.delivery.poison import FailurePattern
from redrive.core.incidents.activity import IncidentActivity, Sample
from redrive.core.incidents.alert_state import AlertState, AlertType, SentAlert, ToldCondition
from redrive.core.incidents.channels import ChannelFailure
from redrive.core.jobs.controls import AcceptedControl, Control, ControlVerb, Limit, Mute, Pause
from redrive.core.jobs.outcomes import Ending, Outcome
from redrive.core.jobs.records import AcceptedJob, Job, JobProgress, LaneJob, SelectionPage
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.enums import Cause, Severity
from redrive.core.letters.failure import Failure
from redrive.core.letters.letter import IndexEntry
from redrive.core.record import Record
from redrive.flows.ports import R


class RecordType(NamedTuple):
    """Where the records of one class are stored, and in which form."""

    table: str
    partition: str
    format: Format


def _rate(stored_as: str, attribute: str) -> Field:
    """JSON has no infinity, so an unlimited rate is left out."""
    return Field(
        stored_as, attribute, dump=lambda rate: OMIT if rate == math.inf else rate, if_absent=math.inf
    )


def _rows(stored_as: str, attribute: str, row_type: Any, *columns: str) -> Field:
    """A list of tuples, each stored as a list with these attributes in this order."""
    return Field(
        stored_as,
        attribute,
        load=lambda rows: [row_type(**dict(zip(columns, row, strict=False))) for row in rows],
        dump=lambda rows: [[getattr(row, column) for column in columns] for row in rows],
    )


def _optional(field: Field) -> Field:
    """The same field, left out while its attribute is None."""
    dump = field.dump
    assert dump
    return field._replace(dump=lambda value: OMIT if value is None else dump(value))


def _pace(stored_as: str, attribute: str) -> Field:
    return Field(stored_as, attribute, lambda stored: PacerState(**PACE.load(stored)), PACE.dump)


def _nested(stored_as: str, attribute: str, record_class: type[Record]) -> Field:
    """A whole record, in the form that it has in its own item."""
    return Field(
        stored_as,
        attribute,
        load=lambda stored: record_class(**RECORD_TYPES[record_class].format.load(stored)),
        dump=lambda record: RECORD_TYPES[record_class].format.dump(record),
    )


def _record_type(table: str, partition: str, *fields: Field) -> RecordType:
    common = Field("id", "id"), Field("revision", "revision"), Field("expires", "expires")
    return RecordType(table, partition, Format(*common, *fields))


_ENTRY_COLUMNS = "since", "sent", "id", "size", "region"
_TOLD_COLUMNS = "condition", "at", "letters", "last_entered_at", "received", "updates"


def _load_entry(row: list[Any]) -> IndexEntry | None:
    return IndexEntry(**dict(zip(_ENTRY_COLUMNS, row, strict=False))) if row else None


def _dump_entry(entry: IndexEntry | None) -> list[Any]:
    return [getattr(entry, column) for column in _ENTRY_COLUMNS] if entry else []


def _load_refusal(row: list[str]) -> Failure | None:
    return Failure(Cause(row[0]), row[1]) if row else None


def _dump_refusal(refusal: Failure | None) -> list[str]:
    return [refusal.cause, refusal.signature] if refusal else []


def _load_outcomes(counts: dict[str, int]) -> Counter[Outcome]:
    return Counter({Outcome.read(text): count for text, count in counts.items()})


def _dump_outcomes(counts: Counter[Outcome]) -> dict[str, int]:
    return {str(outcome): count for outcome, count in counts.items()}


def _text_or_empty(value: object) -> str:
    return "" if value is None else str(value)


_FAILURE_PATTERN = Format(
    Field("run", "run"),
    Field("usual_gap", "usual_gap"),
    Field("repeats", "repeats"),
    Field("repeats_accepted", "repeats_accepted"),
)

PACE = Format(
    _rate("rate", "rate"),
    Field("gain", "gain"),
    Field("step", "backoff_step"),
    Field("strikes", "immediate_retries_used"),
    Field("rejections", "rejections"),
    Field("refusals", "refusals", dump=omit_if_empty),
    Field(
        "pattern",
        "pattern",
        lambda stored: FailurePattern(**_FAILURE_PATTERN.load(stored)),
        lambda pattern: OMIT if pattern == FailurePattern() else _FAILURE_PATTERN.dump(pattern),
    ),
    Field("next_at", "next_at"),
    Field("sick_since", "failing_since"),
    Field("succeeded_at", "succeeded_at"),
    _rows("recent", "recent", RecentRound, "ended_at", "sent", "accepted"),
)

RECORD_TYPES: dict[type[Record], RecordType] = {
    Lane: _record_type(
        BOOKS,
        "lane",
        Field("holder", "lease_owner"),
        Field("lease_until", "lease_until"),
        Field("in_flight", "in_flight"),
        Field("sending_at", "sending_at"),
        Field("extra_send_by", "extra_send_by", dump=omit_if_empty),
        Field("due", "due"),
        Field("note", "note"),
        _pace("pace", "pace"),
        _pace("fallback_pace", "fallback_pace"),
        Field("own_max_age", "own_max_age"),
        _rate("limit", "rate_limit"),
        Field("flowed_at", "auto_delivered_at"),
        Field("cursor", "sampled_up_to", _load_entry, _dump_entry),
        Field("refusal", "refusal", _load_refusal, _dump_refusal),
        Field(
            "sender_refusals",
            "sender_refusals",
            lambda rows: {key: _load_refusal(row) for key, row in rows.items()},
            lambda refusals: {key: _dump_refusal(each) for key, each in refusals.items()} or OMIT,
        ),
        Field("handed_over_to", "handed_over_to", dump=omit_if_empty),
        Field("handed_over_at", "handed_over_at", dump=omit_if_empty),
        Field("returns_checked_at", "returns_checked_at", dump=omit_if_empty),
        Field("arrivals_checked", "arrivals_at_returns_check", dump=omit_if_empty),
    ),
    Handover: _record_type(BOOKS, "handover", Field("job", "job"), Field("letters", "letters")),
    JobProgress: _record_type(
        BOOKS,
        "progress",
        Field("cursor", "cursor"),
        Field("in_hand", "undecided"),
        Field("read_ahead", "read_ahead", dump=omit_if_empty),
        Field("outcomes", "outcomes", _load_outcomes, _dump_outcomes),
        Field("note", "note"),
        _pace("pace", "pace"),
        Field("ended", "ending", lambda text: Ending.read(text) if text else None, _text_or_empty),
        Field("ended_at", "ended_at"),
        Field("canary_until", "canary_until", dump=omit_if_empty),
    ),
    IncidentActivity: _record_type(
        BOOKS,
        "watch",
        Field("opened_at", "opened_at"),
        Field("attended_at", "last_finished_at"),
        _rows("samples", "samples", Sample, "minute", "received", "delivered", "discarded"),
        Field("waiting_since", "waiting_since", if_absent=None),
        Field("was_stopped", "was_stopped"),
        Field("oldest_since", "oldest_since"),
        Field("mended_at", "mended_at"),
        Field("released_at", "released_at"),
        Field("kept_until", "kept_until", dump=omit_if_empty),
    ),
    AlertState: _record_type(
        BOOKS,
        "notice",
        Field("phase", "phase", lambda text: AlertType.read(text) if text else None, _text_or_empty),
        Field("need", "condition"),
        Field("unfinished", "unfinished"),
        Field("received", "received"),
        Field("told_at", "sent_at"),
        Field("mended_at", "mended_sent_at"),
        _rows("timeline", "timeline", SentAlert, "at", "type", "unfinished"),
        Field("claimed_until", "claimed_until"),
        _optional(_rows("told", "told", ToldCondition, *_TOLD_COLUMNS)),
        Field("severities", "severities", lambda names: list(map(Severity, names)), omit_if_empty),
        Field("was_critical", "was_critical", dump=omit_if_empty),
        Field("teams", "teams", dump=omit_if_empty),
        Field("senders", "senders", dump=omit_if_empty),
    ),
    ChannelFailure: _record_type(
        BOOKS,
        "channel",
        Field("since", "since"),
        Field("problem", "problem"),
        Field("retry_at", "retry_at"),
        Field("last_at", "last_at"),
        Field("told", "told"),
    ),
    Job: _record_type(
        ORDERS,
        "job",
        Field("verb", "verb", Verb.read),
        Field("caller", "caller"),
        Field("reason", "reason"),
        Field("selection", "selection"),
        Field("created_at", "created_at"),
        Field("lanes", "lanes"),
        Field("rate", "rate"),
        Field("to", "to"),
        Field("repaired", "repaired"),
        Field("only_from", "auto_release_rule"),
        Field("cancelled_by", "cancelled_by"),
        Field("digests", "digests"),
        Field("group", "group", dump=omit_if_empty),
        Field("incidents", "incidents", dump=omit_if_empty),
    ),
    SelectionPage: _record_type(ORDERS, "page", _rows("entries", "entries", IndexEntry, *_ENTRY_COLUMNS)),
    LaneJob: _record_type(
        ORDERS,
        "order",
        Field("queue", "queue"),
        Field("target", "target"),
        Field("created_at", "created_at"),
        Field("attachments", "attachments"),
        Field("page_digests", "page_digests"),
        Field("attachment_digests", "attachment_digests"),
    ),
    Pause: _record_type(
        ORDERS, "pause", Field("caller", "caller"), Field("reason", "reason"), Field("at", "at")
    ),
    Mute: _record_type(
        ORDERS, "mute", Field("until", "until"), Field("caller", "caller"), Field("reason", "reason")
    ),
    Limit: _record_type(
        ORDERS,
        "limit",
        Field("rate", "rate"),
        Field("until", "until"),
        Field("caller", "caller"),
        Field("reason", "reason"),
        Field("at", "at"),
    ),
    Control: _record_type(
        ORDERS,
        "control",
        Field("verb", "verb", ControlVerb.read),
        Field("subject", "subject"),
        Field("caller", "caller"),
        Field("reason", "reason"),
        Field("at", "at"),
        Field("until", "until"),
        Field("rate", "rate", dump=omit_if_empty),
    ),
    AcceptedJob: _record_type(BOOKS, "accepted-job", _nested("job", "job", Job)),
    AcceptedControl: _record_type(BOOKS, "accepted-control", _nested("control", "control", Control)),
}


def dump_record(record: Record) -> str:
    return to_json(RECORD_TYPES[type(record)].format.dump(record))


def load_record(record_class: type[R], text: str, revision: int) -> R:
    arguments = RECORD_TYPES[record_class].format.load(json.loads(text))
    arguments["revision"] = revision
    return record_class(**arguments)
