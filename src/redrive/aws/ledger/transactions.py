"""Writes letters and their counters together, so that no crash can leave a count wrong."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from random import Random
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from botocore.exceptions import BotoCoreError, ClientError

from redrive.aws.clients import in_parallel
from redrive.aws.errors import AWS_ERRORS, code_of, failure_of
from redrive.aws.ledger import items, throttling
from redrive.aws.ledger.items import Item
from redrive.aws.ledger.payloads import LARGEST_INLINE, Payloads
from redrive.aws.ledger.schema import BY_EXPIRY, PARTITION_KEY, TTL
from redrive.aws.ledger.throttling import WriteRate
from redrive.core.deployment.limits import THROTTLED_CALL_TIME
from redrive.core.incidents.incident import Incident, counter_additions, retained
from redrive.core.letters.change import Change
from redrive.core.letters.enums import Cause
from redrive.core.letters.location import beside
from redrive.flows.ports import Clock, LedgerBusy, Persistence

if TYPE_CHECKING:
    from types_boto3_dynamodb import DynamoDBClient
    from types_boto3_dynamodb.type_defs import TransactWriteItemTypeDef

COUNTERS, RETAINED = "count", "retained"
UNUSED = "unused"  # The partition of the S3 folders that were written to for a change that was not made.
COUNTER_SHARDS = 16  # Transactions that meet on one counter cancel each other.

_MAX_ACTIONS = 100
# The reasons that DynamoDB gives, one for each action, when it cancels a transaction.
_STALE = "ConditionalCheckFailed"
_THROTTLED = {"ThrottlingError", "ProvisionedThroughputExceeded", "RequestLimitExceeded"}
_RETRYABLE = {"None", "TransactionConflict", _STALE, *_THROTTLED}


def dedupe_item_key(key: str) -> Item:
    return items.key(f"mark#{key}", key)


def counter_key(incident: Incident, shard: int) -> Item:
    return items.key(COUNTERS, f"{incident.lane}#{incident.id}#{shard % COUNTER_SHARDS}")


class _Write(NamedTuple):
    """A change, with the transaction's action that writes its letter."""

    change: Change
    action: "TransactWriteItemTypeDef"


class _Transaction(NamedTuple):
    """One request. Sent again with its token, it takes effect only once."""

    writes: list[_Write]
    actions: list["TransactWriteItemTypeDef"]
    token: str
    may_be_written: bool = False  # An earlier try got no answer.


class _Outcome(Enum):
    WRITTEN = auto()
    STALE = auto()  # Some of its letters have changed meanwhile.
    CONFLICT = auto()
    THROTTLED = auto()
    UNKNOWN = auto()  # No answer came, or a server's error, so it may have taken effect.


class _Reply(NamedTuple):
    outcome: _Outcome
    to_retry: Sequence[_Write] = ()


@dataclass(frozen=True)
class LetterWriter:
    """Commits changes to letters in DynamoDB transactions, with their counters and dedupe records."""

    db: "DynamoDBClient"
    letters_table: str
    books_table: str
    payloads: Payloads
    retain: float
    rate: WriteRate
    clock: Clock = field(default_factory=Clock)
    random: Random = field(default_factory=Random)
    parallel_map: Callable[..., list[Any]] = in_parallel

    def commit(self, changes: Sequence[Change], persistence: Persistence | None = None) -> list[Change]:
        blobs = [_new_content(change) for change in changes]
        large = [n for n, blob in enumerate(blobs) if blob and self._goes_to_s3(changes[n], blob)]
        # S3 first: the sweep removes an object with no letter, but a letter with no object is lost.
        locations = in_parallel(
            lambda n: self.payloads.put(
                changes[n].after, blobs[n] or b"", by_policy=changes[n].before is None
            ),
            large,
        )
        stored_at = dict(zip(large, locations, strict=True))

        writes = []
        for n, (change, blob) in enumerate(zip(changes, blobs, strict=True)):
            if n in stored_at:
                change = change._replace(after=change.after._replace(location=stored_at[n]))
            writes.append(_Write(change, self._letter_action(change, None if n in stored_at else blob)))
        made = self._write(writes, persistence or Persistence(self.clock.now() + THROTTLED_CALL_TIME))
        in_parallel(self._report_unused, set(locations) - {change.after.location for change in made})
        return made

    def _report_unused(self, location: str) -> None:
        """The letter may have been erased. Triage can neither see that nor delete, so the sweep looks."""
        throttling.RetryingClient(self.db, self.clock, self.random).update_item(
            TableName=self.books_table,
            Key=items.key(UNUSED, beside(location, "")),
            UpdateExpression="SET #v = :v",
            ExpressionAttributeNames={"#v": "v"},
            ExpressionAttributeValues={":v": items.VERSION},
        )

    def _goes_to_s3(self, change: Change, blob: bytes) -> bool:
        if change.before is None and self.payloads.elsewhere(change.after.target):
            return True
        # Once in S3, always in S3: the location is also how its older objects are found and removed.
        return len(blob) > LARGEST_INLINE or bool(change.after.location)

    def _write(self, writes: list[_Write], persistence: Persistence) -> list[Change]:
        """Returns the changes that were made. Those whose letter has changed meanwhile are left out."""
        share = throttling.PRIORITY if persistence.has_priority else throttling.YIELDING
        pending, written_ids = writes, set[str]()
        unanswered: list[_Transaction] = []
        setbacks, not_before = 0, 0.0

        def made() -> list[Change]:
            return [write.change for write in writes if write.change.after.id in written_ids]

        while pending or unanswered:
            count, start_at = self.rate.reserve(len(pending), self.clock.now())
            start_at = max(start_at, not_before)
            is_first_try = pending is writes
            if start_at > persistence.until and not (is_first_try and start_at <= self.clock.now()):
                raise LedgerBusy(made())
            if (wait := start_at - self.clock.now()) > 0:
                self.clock.sleep(wait)
            if not is_first_try:
                persistence.while_waiting()

            transactions = unanswered + self._transactions(pending[:count])
            replies = self.parallel_map(lambda each: self._send(each, persistence), transactions)
            # In their order, so that what a FIFO queue gave first is stored first.
            pending = [write for reply in replies for write in reply.to_retry] + pending[count:]
            unanswered = []
            for transaction, reply in zip(transactions, replies, strict=True):
                if reply.outcome is _Outcome.WRITTEN:
                    written_ids.update(write.change.after.id for write in transaction.writes)
                    self.rate.speed_up(len(transaction.writes), share)
                elif reply.outcome is _Outcome.UNKNOWN:
                    unanswered.append(transaction._replace(may_be_written=True))

            outcomes = {reply.outcome for reply in replies}
            if _Outcome.THROTTLED in outcomes:
                self.rate.slow_down(self.clock.now(), share)
            if outcomes & {_Outcome.CONFLICT, _Outcome.UNKNOWN}:
                not_before = self.clock.now() + throttling.retry_delay(setbacks, self.random)
                setbacks += 1
            else:
                setbacks = 0
        return made()

    def _transactions(self, writes: Sequence[_Write]) -> list[_Transaction]:
        transactions = []
        # Each takes the next shard, so that they do not cancel each other.
        for shard, batch in enumerate(_batches(writes), self.random.randrange(COUNTER_SHARDS)):
            changes = [write.change for write in batch]
            actions = [
                *(write.action for write in batch),
                *self._dedupe_puts(changes),
                *self._counter_updates(changes, shard),
                *self._retained_updates(changes, shard),
            ]
            transactions.append(_Transaction(batch, actions, str(uuid.uuid4())))
        return transactions

    def _send(self, transaction: _Transaction, persistence: Persistence) -> _Reply:
        try:
            self.db.transact_write_items(
                TransactItems=transaction.actions, ClientRequestToken=transaction.token
            )
        except AWS_ERRORS as error:
            if throttling.is_throttling(error):
                if transaction.may_be_written:
                    # Under a new token, its own first try would pass for someone else's change.
                    return _Reply(_Outcome.UNKNOWN)
                return _Reply(_Outcome.THROTTLED, transaction.writes)
            if isinstance(error, ClientError) and code_of(error) == "TransactionCanceledException":
                return _reply_to_cancelled(transaction, error)
            if persistence.has_priority and _leaves_outcome_unknown(error):
                return _Reply(_Outcome.UNKNOWN)
            raise
        return _Reply(_Outcome.WRITTEN)

    def _letter_action(self, change: Change, blob: bytes | None) -> "TransactWriteItemTypeDef":
        before, after = change.before, change.after
        values = items.dump_status(after)
        if blob:
            values["content"] = {"B": blob}
        if after.state.finished:
            expires = int(after.changed_at + self.retain)
            if after.location:
                # TTL would take the item and leave the payload, so the sweep removes these.
                values[BY_EXPIRY.partition_key] = {"S": str(items.shard_of(after))}
                values[BY_EXPIRY.sort_key] = {"S": f"{expires:011d}#{after.location}#{after.old_location}"}
            else:
                values[TTL] = {"N": str(expires)}
        if before is None:
            item = items.letter_key(after.id) | values
            condition = f"attribute_not_exists({PARTITION_KEY})"
            return {"Put": {"TableName": self.letters_table, "Item": item, "ConditionExpression": condition}}

        removed: list[str] = []
        if before.state.finished:
            expiry_attributes = (TTL, BY_EXPIRY.partition_key, BY_EXPIRY.sort_key)
            removed += [name for name in expiry_attributes if name not in values]
        content_changed = after.content is not before.content or after.location != before.location
        if content_changed and not blob:
            removed.append("content")
        expression = "SET " + ", ".join(f"#{name} = :{name}" for name in values)
        if removed:
            expression += " REMOVE " + ", ".join(f"#{name}" for name in removed)
        return {
            "Update": {
                "TableName": self.letters_table,
                "Key": items.letter_key(after.id),
                "UpdateExpression": expression,
                "ConditionExpression": "#revision = :before",
                "ExpressionAttributeNames": {f"#{name}": name for name in (*values, *removed)},
                "ExpressionAttributeValues": {f":{name}": value for name, value in values.items()}
                | {":before": {"N": str(before.revision)}},
            }
        }

    def _dedupe_puts(self, changes: Sequence[Change]) -> list["TransactWriteItemTypeDef"]:
        letters_by_key = {key: change.after for change in changes for key in change.dedupe_keys}
        return [
            {
                "Put": {
                    "TableName": self.letters_table,
                    "Item": dedupe_item_key(key)
                    | {
                        "v": items.VERSION,
                        "letter": {"S": letter.id},
                        "since": {"N": str(letter.since)},
                        TTL: {"N": str(int(letter.changed_at + self.retain))},
                    },
                }
            }
            for key, letter in letters_by_key.items()
        ]

    def _counter_updates(self, changes: Sequence[Change], shard: int) -> list["TransactWriteItemTypeDef"]:
        return [
            {"Update": items.counter_update(self.books_table, counter_key(each, shard), each)}
            for each in counter_additions(changes)
        ]

    def _retained_updates(self, changes: Sequence[Change], shard: int) -> list["TransactWriteItemTypeDef"]:
        return [
            {
                "Update": {
                    "TableName": self.books_table,
                    "Key": items.key(RETAINED, f"{lane}#{day}#{region}#{shard % COUNTER_SHARDS}"),
                    "UpdateExpression": "SET #v = :v, #ttl = :ttl ADD #letters :letters",
                    "ExpressionAttributeNames": {"#v": "v", "#ttl": TTL, "#letters": "letters"},
                    "ExpressionAttributeValues": {
                        ":v": items.VERSION,
                        ":ttl": {"N": str(int((day + 1) * 86400 + self.retain))},
                        ":letters": {"N": str(number)},
                    },
                }
            }
            for (lane, day, region), number in retained(changes).items()
        ]


def _reply_to_cancelled(transaction: _Transaction, error: ClientError) -> _Reply:
    reasons = cast(list[dict[str, str]], error.response.get("CancellationReasons", []))
    codes = [reason.get("Code", "None") for reason in reasons]
    stale = {n for n, code in enumerate(codes) if code == _STALE}
    if not (stale or set(codes) <= _RETRYABLE):
        raise error
    current = [write for n, write in enumerate(transaction.writes) if n not in stale]
    if _THROTTLED.intersection(codes):
        return _Reply(_Outcome.THROTTLED, current)
    return _Reply(_Outcome.STALE if stale else _Outcome.CONFLICT, current)


def _leaves_outcome_unknown(error: ClientError | BotoCoreError) -> bool:
    is_running = isinstance(error, ClientError) and code_of(error) == "TransactionInProgressException"
    return is_running or failure_of(error).cause is Cause.TRANSIENT


def _new_content(change: Change) -> bytes | None:
    before, after = change.before, change.after
    if after.content is None or (before and before.content is after.content):
        return None
    return items.dump_content(after.content)


def _batches(writes: Sequence[_Write]) -> Iterator[list[_Write]]:
    """Splits the writes so that each batch, with the counters that it touches, fits in one transaction."""
    batch: list[_Write] = []
    actions, counters = 0, set[object]()
    for write in writes:
        before, after, dedupe_keys, _ = write.change
        touched = {after.incident, (before or after).incident, *retained([write.change])}
        if actions + 1 + len(dedupe_keys) + len(counters | touched) > _MAX_ACTIONS:
            yield batch
            batch, actions, counters = [], 0, set()
        batch.append(write)
        actions += 1 + len(dedupe_keys)
        counters |= touched
    if batch:
        yield batch
