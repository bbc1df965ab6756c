"""Removes the objects in S3 that belong to no letter and no job.

An object is written before the item that names it, so a write that dies or loses its race leaves one behind.
Only the versions that were listed are deleted: a later write of the same key is a new version, and is safe.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from redrive.aws.clients import in_parallel
from redrive.aws.ledger import items
from redrive.aws.ledger.items import Item
from redrive.aws.ledger.payloads import ObjectVersion, Payloads
from redrive.aws.ledger.schema import PARTITION_KEY, SORT_KEY
from redrive.aws.ledger.transactions import UNUSED
from redrive.core.letters.location import beside

if TYPE_CHECKING:
    from types_boto3_dynamodb import DynamoDBClient

_LISTINGS = "listing"  # The books' partition that says how far each bucket has been listed.

# The attributes of a letter that the sweep may read. None holds a payload.
READABLE = (PARTITION_KEY, SORT_KEY, "v", "status")

_PER_SWEEP = 500
_LIST_EVERY = 86400
_WRITER_HAS_ENDED = 3600  # No function runs for as long.
_UPLOAD_HAS_ENDED = 86400  # The CLI of release 0.1.0 writes a job's attachments before its records.
_DLQ_HAS_DROPPED_IT = 15 * 86400  # Until then the object may be of a message that triage has yet to store.


@dataclass(frozen=True)
class Orphans:
    """The sweep's search for such objects: at once where a writer reported one, and daily everywhere."""

    db: "DynamoDBClient"
    books_table: str
    payloads: Payloads
    read_letters: Callable[[Iterable[str]], list[Item]]  # The READABLE attributes, by id.
    attachment_folders: Callable[[], set[str]]  # Those of the jobs that have not ended.

    def remove(self, regions: Iterable[str], now: float) -> None:
        reported = in_parallel(self._take_report, self._read(UNUSED))
        self._remove_among([version for versions in reported for version in versions], now, watched_since=now)
        listings = {item[SORT_KEY]["S"]: item for item in self._read(_LISTINGS)}
        for bucket in map(self.payloads.root, regions):
            listing = listings.get(bucket)
            if listing is None:
                self._list_on(bucket, "", now, watched_since=now)
            elif float(listing["due"]["N"]) <= now:
                self._list_on(bucket, listing["after"]["S"], now, float(listing["since"]["N"]))

    def _take_report(self, report: Item) -> list[ObjectVersion]:
        # Deleted first, so that a report made meanwhile stands. If we die now, the daily listing finds it.
        self.db.delete_item(TableName=self.books_table, Key=items.key(UNUSED, report[SORT_KEY]["S"]))
        return self.payloads.versions(report[SORT_KEY]["S"], "", _PER_SWEEP)[0]

    def _list_on(self, bucket: str, after: str, now: float, watched_since: float) -> None:
        versions, after = self.payloads.versions(bucket, after, _PER_SWEEP)
        self._remove_among(versions, now, watched_since)
        due = now if after else now + _LIST_EVERY
        progress: Item = {
            "v": items.VERSION,
            "after": {"S": after},
            "due": {"N": str(int(due))},
            "since": {"N": str(int(watched_since))},
        }
        self.db.put_item(TableName=self.books_table, Item=items.key(_LISTINGS, bucket) | progress)

    def _remove_among(self, versions: Sequence[ObjectVersion], now: float, watched_since: float) -> None:
        of_letters = [each for each in versions if each.area == "letters"]
        letters = {item[SORT_KEY]["S"]: item for item in self.read_letters(each.owner for each in of_letters)}
        orphans = [
            each for each in of_letters if _is_orphan(each, letters.get(each.owner), now, watched_since)
        ]
        if attached := [each for each in versions if each.area == "orders"]:
            in_use = self.attachment_folders()
            old = (each for each in attached if now > each.written_at + _UPLOAD_HAS_ENDED)
            orphans += [each for each in old if beside(each.location, "") not in in_use]
        in_parallel(self.payloads.delete, orphans)

    def _read(self, partition: str) -> list[Item]:
        return self.db.query(
            TableName=self.books_table,
            KeyConditionExpression=f"{PARTITION_KEY} = :p",
            ExpressionAttributeValues={":p": {"S": partition}},
            ConsistentRead=True,
            Limit=100,
        )["Items"]


def _is_orphan(version: ObjectVersion, letter: Item | None, now: float, watched_since: float) -> bool:
    if letter is None:
        # New tables beside an old bucket may be waiting for a backup, whose letters own these objects.
        return now > max(version.written_at, watched_since) + _DLQ_HAS_DROPPED_IT
    items.check_format(letter)
    status = items.STATUS.load(json.loads(letter["status"]["S"]))
    if status.get("erased"):
        return True
    own_folders = {beside(status[name], "") for name in ("location", "old_location") if status.get(name)}
    return beside(version.location, "") not in own_folders and now > version.written_at + _WRITER_HAS_ENDED
