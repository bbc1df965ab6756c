"""Writes letters and their counts together, so that no crash can leave the books wrong."""

import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from botocore.exceptions import ClientError

from redrive.aws.clients import Client, in_parallel
from redrive.aws.errors import code_of
from redrive.aws.ledger import items
from redrive.aws.ledger.items import Item
from redrive.aws.ledger.payloads import LARGEST_INLINE, Payloads
from redrive.aws.ledger.schema import BY_EXPIRY, PARTITION_KEY, TTL
from redrive.core.errors import RedriveError
from redrive.core.incidents.incident import counter_additions, retained
from redrive.core.letters.change import Change

COUNTERS, RETAINED = "count", "retained"
COUNTER_SHARDS = 16  # Transactions that meet on one counter cancel each other.

_MAX_ACTIONS = 100
_PASSING = {"None", "TransactionConflict", "ThrottlingError", "ProvisionedThroughputExceeded"}


def dedupe_item_key(key: str) -> Item:
    return items.key(f"mark#{key}", key)


def pauses() -> Iterator[float]:
    """The waits before each try of a call that DynamoDB may turn away in part: some ten seconds in all."""
    yield 0
    yield from (random.uniform(0, min(2, 0.02 * 2**attempt)) for attempt in range(15))


class _Write(NamedTuple):
    change: Change
    action: dict[str, Any]


@dataclass(frozen=True)
class Writer:
    db: Client
    letters: str
    books: str
    payloads: Payloads
    retain: float

    def commit(self, changes: Sequence[Change]) -> list[Change]:
        blobs = [_new_content(change) for change in changes]
        large = [n for n, blob in enumerate(blobs) if blob and self._goes_to_s3(changes[n], blob)]
        # S3 first: an object with no letter wastes a little space; a letter with no object is lost.
        locations = in_parallel(
            lambda n: self.payloads.put(changes[n].after, blobs[n] or b"", anew=changes[n].before is None),
            large,
        )
        stored_at = dict(zip(large, locations, strict=True))

        writes = []
        for n, (change, blob) in enumerate(zip(changes, blobs, strict=True)):
            if n in stored_at:
                change = change._replace(after=change.after._replace(location=stored_at[n]))
            writes.append(_Write(change, self._action(change, None if n in stored_at else blob)))
        first_shard = random.randrange(COUNTER_SHARDS)
        made = in_parallel(lambda each: self._transact(*each), enumerate(_batches(writes), first_shard))
        return [write.change for batch in made for write in batch]

    def _goes_to_s3(self, change: Change, blob: bytes) -> bool:
        if change.before is None and self.payloads.elsewhere(change.after.target):
            return True
        # Once in S3, always in S3: `place` is also how its older objects are found and removed.
        return len(blob) > LARGEST_INLINE or bool(change.after.location)

    def _transact(self, shard: int, writes: list[_Write]) -> list[_Write]:
        waits = pauses()
        next(waits)
        while writes:
            changes = [write.change for write in writes]
            actions = [write.action for write in writes] + self._marks(changes) + self._counts(changes, shard)
            actions += self._retained(changes, shard)
            try:
                # botocore gives the call a token, so its own retry after a lost reply counts nothing twice.
                self.db.transact_write_items(TransactItems=actions)
                break
            except ClientError as error:
                codes = [
                    reason.get("Code", "None") for reason in error.response.get("CancellationReasons", ())
                ]
                stale = {n for n, code in enumerate(codes) if code == "ConditionalCheckFailed"}
                if code_of(error) != "TransactionCanceledException" or not (stale or set(codes) <= _PASSING):
                    raise
            if stale:
                writes = [write for n, write in enumerate(writes) if n not in stale]
            elif (pause := next(waits, None)) is None:
                raise RedriveError("DynamoDB keeps cancelling writes to the ledger. Try again shortly.")
            else:
                time.sleep(pause)
                shard = random.randrange(COUNTER_SHARDS)
        return writes

    def _action(self, change: Change, blob: bytes | None) -> dict[str, Any]:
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
            return {"Put": {"TableName": self.letters, "Item": item, "ConditionExpression": condition}}

        stale: list[str] = []
        if before.state.finished:
            stale += (
                name for name in (TTL, BY_EXPIRY.partition_key, BY_EXPIRY.sort_key) if name not in values
            )
        if (after.content is not before.content or after.location != before.location) and not blob:
            stale.append("content")
        expression = "SET " + ", ".join(f"#{name} = :{name}" for name in values)
        return {
            "Update": {
                "TableName": self.letters,
                "Key": items.letter_key(after.id),
                "UpdateExpression": f"{expression} REMOVE #{', #'.join(stale)}" if stale else expression,
                "ConditionExpression": "#revision = :before",
                "ExpressionAttributeNames": {f"#{name}": name for name in (*values, *stale)},
                "ExpressionAttributeValues": {f":{name}": value for name, value in values.items()}
                | {":before": {"N": str(before.revision)}},
            }
        }

    def _marks(self, changes: Sequence[Change]) -> list[dict[str, Any]]:
        marked = {key: change.after for change in changes for key in change.dedupe_keys}
        return [
            {
                "Put": {
                    "TableName": self.letters,
                    "Item": dedupe_item_key(key)
                    | {
                        "v": items.VERSION,
                        "letter": {"S": letter.id},
                        "since": {"N": str(letter.since)},
                        TTL: {"N": str(int(letter.changed_at + self.retain))},
                    },
                }
            }
            for key, letter in marked.items()
        ]

    def _counts(self, changes: Sequence[Change], shard: int) -> list[dict[str, Any]]:
        return [
            {
                "Update": {
                    "TableName": self.books,
                    "Key": items.key(COUNTERS, f"{each.lane}#{each.id}#{shard % COUNTER_SHARDS}"),
                    **items.counter_update(each),
                }
            }
            for each in counter_additions(changes)
        ]

    def _retained(self, changes: Sequence[Change], shard: int) -> list[dict[str, Any]]:
        return [
            {
                "Update": {
                    "TableName": self.books,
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
    batch: list[_Write] = []
    actions, counters = 0, set[object]()
    for write in writes:
        before, after, marks, _ = write.change
        touched = {after.incident, (before or after).incident, *retained([write.change])}
        if actions + 1 + len(marks) + len(counters | touched) > _MAX_ACTIONS:
            yield batch
            batch, actions, counters = [], 0, set()
        batch.append(write)
        actions += 1 + len(marks)
        counters |= touched
    if batch:
        yield batch
