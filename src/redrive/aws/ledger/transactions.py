"""Writes letters and their counters together, so that no crash can leave a count wrong."""

import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, cast

from botocore.exceptions import ClientError

from redrive.aws.clients import in_parallel
from redrive.aws.errors import code_of
from redrive.aws.ledger import items
from redrive.aws.ledger.items import Item
from redrive.aws.ledger.payloads import LARGEST_INLINE, Payloads
from redrive.aws.ledger.schema import BY_EXPIRY, PARTITION_KEY, TTL
from redrive.core.errors import RedriveError
from redrive.core.incidents.incident import Incident, counter_additions, retained
from redrive.core.letters.change import Change
from redrive.core.letters.location import beside

if TYPE_CHECKING:
    from types_boto3_dynamodb import DynamoDBClient
    from types_boto3_dynamodb.type_defs import TransactWriteItemTypeDef

COUNTERS, RETAINED = "count", "retained"
UNUSED = "unused"  # The partition of the S3 folders that were written to for a change that was not made.
COUNTER_SHARDS = 16  # Transactions that meet on one counter cancel each other.

_MAX_ACTIONS = 100
_RETRYABLE = {"None", "TransactionConflict", "ThrottlingError", "ProvisionedThroughputExceeded"}


def dedupe_item_key(key: str) -> Item:
    return items.key(f"mark#{key}", key)


def counter_key(incident: Incident, shard: int) -> Item:
    return items.key(COUNTERS, f"{incident.lane}#{incident.id}#{shard % COUNTER_SHARDS}")


def retry_delays() -> Iterator[float]:
    """The waits before each try of a call that DynamoDB may refuse in part: some ten seconds in all."""
    yield 0
    yield from (random.uniform(0, min(2, 0.02 * 2**attempt)) for attempt in range(15))


class _Write(NamedTuple):
    """A change, with the transaction's action that writes its letter."""

    change: Change
    action: "TransactWriteItemTypeDef"


@dataclass(frozen=True)
class LetterWriter:
    """Commits changes to letters in DynamoDB transactions, with their counters and dedupe records."""

    db: "DynamoDBClient"
    letters_table: str
    books_table: str
    payloads: Payloads
    retain: float

    def commit(self, changes: Sequence[Change]) -> list[Change]:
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
        first_shard = random.randrange(COUNTER_SHARDS)
        # Each batch takes the next shard, so that they do not cancel each other.
        shards_and_batches = enumerate(_batches(writes), first_shard)
        committed = in_parallel(lambda pair: self._transact(*pair), shards_and_batches)
        made = [write.change for batch in committed for write in batch]
        in_parallel(self._report_unused, set(locations) - {change.after.location for change in made})
        return made

    def _report_unused(self, location: str) -> None:
        """The letter may have been erased. Triage can neither see that nor delete, so the sweep looks."""
        self.db.update_item(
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

    def _transact(self, shard: int, writes: list[_Write]) -> list[_Write]:
        """Returns the writes that were made. Those whose letter has changed meanwhile are left out."""
        delays = retry_delays()
        next(delays)  # The first try does not wait.
        while writes:
            changes = [write.change for write in writes]
            actions = [
                *(write.action for write in writes),
                *self._dedupe_puts(changes),
                *self._counter_updates(changes, shard),
                *self._retained_updates(changes, shard),
            ]
            try:
                # botocore gives the call a token, so its own retry after a lost reply counts nothing twice.
                self.db.transact_write_items(TransactItems=actions)
                break
            except ClientError as error:
                reasons = cast(list[dict[str, str]], error.response.get("CancellationReasons", []))
                codes = [reason.get("Code", "None") for reason in reasons]
                stale = {n for n, code in enumerate(codes) if code == "ConditionalCheckFailed"}
                worth_retrying = bool(stale) or set(codes) <= _RETRYABLE
                if code_of(error) != "TransactionCanceledException" or not worth_retrying:
                    raise
            if stale:
                writes = [write for n, write in enumerate(writes) if n not in stale]
            elif (delay := next(delays, None)) is None:
                raise RedriveError("DynamoDB keeps cancelling writes to the ledger. Try again shortly.")
            else:
                time.sleep(delay)
                shard = random.randrange(COUNTER_SHARDS)
        return writes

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
