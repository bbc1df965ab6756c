"""The ledger on DynamoDB: what is read from it, and the records kept in it."""

import heapq
import uuid
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from random import Random
from typing import TYPE_CHECKING, Any, cast

from botocore.exceptions import ClientError

from redrive.aws.clients import Clients, in_parallel
from redrive.aws.errors import AWS_ERRORS, code_of, failure_of
from redrive.aws.ledger import items, schema
from redrive.aws.ledger.items import Item
from redrive.aws.ledger.orphans import READABLE, Orphans
from redrive.aws.ledger.payloads import Payloads
from redrive.aws.ledger.records import RECORD_TYPES, dump_record, load_record
from redrive.aws.ledger.retention import Retention
from redrive.aws.ledger.schema import BY_INCIDENT, PARTITION_KEY, SORT_KEY
from redrive.aws.ledger.throttling import RetryingClient, WriteRate, tries
from redrive.aws.ledger.transactions import COUNTERS, RETAINED, LetterWriter, dedupe_item_key
from redrive.core.deployment.names import Names
from redrive.core.errors import RedriveError
from redrive.core.incidents.incident import Incident
from redrive.core.jobs.records import LaneJob
from redrive.core.letters.change import Change, DedupeRecord
from redrive.core.letters.enums import State
from redrive.core.letters.letter import IndexEntry, Letter
from redrive.core.record import Record
from redrive.flows.ports import BucketFailed, Clock, Persistence, R

if TYPE_CHECKING:
    from types_boto3_dynamodb import DynamoDBClient
    from types_boto3_dynamodb.type_defs import AttributeValueTypeDef, QueryOutputTypeDef, ScanOutputTypeDef

_KEYS_PER_GET = 100
_FEWEST_PER_TRANSACTION, _RECORDS_PER_TRANSACTION = 20, 100
_SCAN_SEGMENTS = 8
_FIRST_PAGE, _LATER_PAGES = 32, 1000  # Many readers want one letter, and the rest want them all.


@contextmanager
def _using_bucket() -> Iterator[None]:
    try:
        yield
    except AWS_ERRORS as error:
        raise BucketFailed(failure_of(error)) from error


def _key_of(record: Record) -> Item:
    return items.key(RECORD_TYPES[type(record)].partition, record.id)


class DynamoLedger:
    """The `Ledger` of `flows.ports`, on a deployment's tables and bucket."""

    def __init__(
        self, clients: Clients, names: Names, payloads: Payloads, retain: float, *, lenient: bool = False
    ) -> None:
        """`lenient` gives a letter with no content, where S3 refuses the content to us."""
        self._lenient = lenient
        client, self._clock, self._random = clients("dynamodb"), Clock(), Random()
        self._db = cast("DynamoDBClient", RetryingClient(client, self._clock, self._random))
        self._names = names
        self._letters_table, self._books_table = names.table(schema.LETTERS), names.table(schema.BOOKS)
        self._payloads = payloads
        self._writer = LetterWriter(
            client, self._letters_table, self._books_table, payloads, retain, WriteRate(self._random)
        )
        orphans = Orphans(self._db, self._books_table, payloads, self._statuses, self._attachment_folders)
        self.retention = Retention(self._db, self._letters_table, self._books_table, payloads, orphans)

    def commit(self, changes: Sequence[Change], persistence: Persistence | None = None) -> list[Change]:
        return self._writer.commit(changes, persistence)

    def get(self, ids: Sequence[str], *, payloads: bool = True) -> list[Letter]:
        stored = (
            item for item in self._batch_get(map(items.letter_key, ids)) if item["revision"] != items.GONE
        )
        found = {letter.id: letter for letter in map(items.load_letter, stored)}
        in_s3 = [letter for letter in found.values() if payloads and letter.location and not letter.erased]
        found |= {letter.id: letter for letter in in_parallel(self._with_payload, in_s3)}
        # A residency move may have taken a payload away between the two reads.
        if missing := [letter.id for letter in in_s3 if not found[letter.id].content]:
            changed = [
                letter.id
                for letter in self.get(missing, payloads=False)
                if letter.revision != found[letter.id].revision
            ]
            found |= {letter.id: letter for letter in self.get(changed)}
        return [found[letter_id] for letter_id in ids if letter_id in found]

    def find(self, prefix: str) -> list[str]:
        partition = prefix[: items.SHORTEST_PREFIX]
        found = self._query_prefix(self._letters_table, partition, prefix, ProjectionExpression=SORT_KEY)
        return [item[SORT_KEY]["S"] for item in found]

    def entries(
        self, incident: str, state: State, *, after: IndexEntry | None = None, newest_first: bool = False
    ) -> Iterator[IndexEntry]:
        def request(shard: int) -> dict[str, Any]:
            condition, names = "#p = :p", {"#p": BY_INCIDENT.partition_key}
            values = {":p": {"S": items.index_partition(incident, state, shard)}}
            if after:
                condition += " AND #s < :s" if newest_first else " AND #s > :s"
                # Each sort key of that letter goes on from its prefix with "#", which sorts before "$".
                bound = items.entry_prefix(after) + ("" if newest_first else "$")
                names["#s"], values[":s"] = BY_INCIDENT.sort_key, {"S": bound}
            return {
                "TableName": self._letters_table,
                "IndexName": BY_INCIDENT.name,
                "KeyConditionExpression": condition,
                "ExpressionAttributeNames": names,
                "ExpressionAttributeValues": values,
                "ScanIndexForward": not newest_first,
            }

        def shard(number: int) -> Iterator[str]:
            first = self._db.query(**request(number), Limit=_FIRST_PAGE)
            pages = self._all_pages(first, {**request(number), "Limit": _LATER_PAGES})
            return (item[BY_INCIDENT.sort_key]["S"] for item in pages)

        shards = in_parallel(shard, range(items.INDEX_SHARDS))
        yield from map(items.load_entry, heapq.merge(*shards, reverse=newest_first))

    def all_entries(self) -> Iterator[tuple[str, State, IndexEntry]]:
        def next_page(request: dict[str, Any]) -> "ScanOutputTypeDef":
            return self._db.scan(
                TableName=self._letters_table,
                ConsistentRead=True,
                TotalSegments=_SCAN_SEGMENTS,
                ProjectionExpression="#p, #s",
                FilterExpression="attribute_exists(#p)",  # Dedupe records share the table.
                ExpressionAttributeNames={"#p": BY_INCIDENT.partition_key, "#s": BY_INCIDENT.sort_key},
                **request,
            )

        requests: list[dict[str, Any]] = [{"Segment": number} for number in range(_SCAN_SEGMENTS)]
        while requests:
            pages = in_parallel(next_page, requests)
            for item in (item for page in pages for item in page["Items"]):
                incident, state, _ = item[BY_INCIDENT.partition_key]["S"].split("#")
                yield incident, State(state), items.load_entry(item[BY_INCIDENT.sort_key]["S"])
            requests = [
                request | {"ExclusiveStartKey": page["LastEvaluatedKey"]}
                for request, page in zip(requests, pages, strict=True)
                if "LastEvaluatedKey" in page
            ]

    def incidents(self, lane: str = "") -> list[Incident]:
        found: dict[str, Incident] = {}
        for shard in map(items.load_counter, self._query_prefix(self._books_table, COUNTERS, lane)):
            if shard.id in found:
                found[shard.id].add(shard)
            else:
                found[shard.id] = shard
        return list(found.values())

    def dedupe_records(self, keys: Sequence[str]) -> dict[str, DedupeRecord]:
        return {
            item[SORT_KEY]["S"]: DedupeRecord(item["letter"]["S"], float(item["since"]["N"]))
            for item in self._batch_get(map(dedupe_item_key, keys))
        }

    def read(self, record_class: type[R], prefix: str = "") -> list[R]:
        records = []
        for item in self._query_prefix(
            self._table(record_class), RECORD_TYPES[record_class].partition, prefix
        ):
            items.check_format(item)
            records.append(load_record(record_class, item["record"]["S"], int(item["revision"]["N"])))
        return records

    def write(self, record: Record) -> bool:
        try:
            self._db.put_item(**self._put(record))
        except ClientError as error:
            if code_of(error) == "ConditionalCheckFailedException":
                return False
            raise
        record.revision += 1
        return True

    def write_each(self, records: Sequence[Record]) -> list[bool]:
        written: list[bool] = []
        for start in range(0, len(records), _RECORDS_PER_TRANSACTION):
            batch = records[start : start + _RECORDS_PER_TRANSACTION]
            # A transaction costs twice the write units, which only a large saving of calls is worth.
            if len(batch) >= _FEWEST_PER_TRANSACTION and self._write_together(batch):
                written += [True] * len(batch)
            else:
                written += in_parallel(self.write, batch)
        return written

    def _write_together(self, records: Sequence[Record]) -> bool:
        try:
            self._db.transact_write_items(TransactItems=[{"Put": self._put(each)} for each in records])
        except ClientError as error:
            if code_of(error) == "TransactionCanceledException":
                return False
            raise
        for record in records:
            record.revision += 1
        return True

    def _put(self, record: Record) -> Any:
        writer: AttributeValueTypeDef = {"S": uuid.uuid4().hex}
        item = _key_of(record) | {
            "v": items.VERSION,
            "revision": {"N": str(record.revision + 1)},
            "record": {"S": dump_record(record)},
            "writer": writer,
        }
        if record.expires:
            item[schema.TTL] = {"N": str(int(record.expires))}
        values: Item = {":writer": writer}
        if record.revision:
            unchanged = "#revision = :revision"
            values[":revision"] = {"N": str(record.revision)}
        else:
            unchanged = "attribute_not_exists(#revision)"
        return {
            "TableName": self._table(type(record)),
            "Item": item,
            # After a lost reply it is sent again, and must not lose to its own first try.
            "ConditionExpression": f"{unchanged} OR #writer = :writer",
            "ExpressionAttributeNames": {"#revision": "revision", "#writer": "writer"},
            "ExpressionAttributeValues": values,
        }

    def delete(self, record: Record) -> None:
        self._db.delete_item(TableName=self._table(type(record)), Key=_key_of(record))

    def retained(self, now: float) -> Counter[tuple[str, str]]:
        sums: Counter[tuple[str, str]] = Counter()
        for item in self._query_prefix(self._books_table, RETAINED, ""):
            lane, _, region, _ = item[SORT_KEY]["S"].split("#")
            sums[lane, region] += int(item["letters"]["N"]) if int(item[schema.TTL]["N"]) > now else 0
        return sums

    def location_for(self, target: str, key: str) -> str:
        return self._payloads.location_for(target, key)

    def attach(self, location: str, data: bytes) -> None:
        self._payloads.write(location, data)

    def attachment(self, location: str) -> bytes | None:
        with _using_bucket():
            return self._payloads.get(location)

    def copy(self, letters: Sequence[Letter]) -> list[str]:
        def verified(letter: Letter) -> str:
            assert letter.content
            blob = items.dump_content(letter.content)
            location = self._payloads.put(letter, blob, by_policy=True)
            if self._payloads.get(location) != blob:
                raise RedriveError(
                    f"The copy of {letter.id} differs from what was written, so nothing was moved."
                )
            return location

        with _using_bucket():
            return in_parallel(verified, letters)

    def purge(self, locations: Sequence[str]) -> None:
        with _using_bucket():
            in_parallel(self._payloads.purge, locations)

    def _table(self, record_class: type[Record]) -> str:
        return self._names.table(RECORD_TYPES[record_class].table)

    def _with_payload(self, letter: Letter) -> Letter:
        try:
            blob = self._payloads.get(letter.location)
            return letter._replace(content=items.load_content(blob)) if blob else letter
        except (zlib.error, ValueError):
            return letter  # A damaged payload counts as missing, which every reader reports.
        except ClientError as error:
            if not self._lenient or failure_of(error).cause.is_temporary:
                raise
            return letter  # One such letter must not stop its whole lane.

    def _statuses(self, ids: Iterable[str]) -> list[Item]:
        names = {f"#{name}": name for name in READABLE}
        keys = map(items.letter_key, ids)
        return self._batch_get(keys, ProjectionExpression=", ".join(names), ExpressionAttributeNames=names)

    def _attachment_folders(self) -> set[str]:
        return {lane_job.attachments for lane_job in self.read(LaneJob)}

    def _batch_get(self, keys: Iterator[Item], **projection: Any) -> list[Item]:
        def batch(wanted: list[Item]) -> list[Item]:
            found: list[Item] = []
            for _ in tries(self._clock, self._random):
                request: Any = {"Keys": wanted, "ConsistentRead": True, **projection}
                reply = self._db.batch_get_item(RequestItems={self._letters_table: request})
                found += reply["Responses"].get(self._letters_table, ())
                unprocessed = reply.get("UnprocessedKeys", {}).get(self._letters_table)
                if not unprocessed or not unprocessed.get("Keys"):
                    break
                wanted = unprocessed["Keys"]
            return found

        distinct = list({key[SORT_KEY]["S"]: key for key in keys}.values())
        batches = [
            distinct[start : start + _KEYS_PER_GET] for start in range(0, len(distinct), _KEYS_PER_GET)
        ]
        return [item for found in in_parallel(batch, batches) for item in found]

    def _query_prefix(self, table: str, partition: str, prefix: str, **more: Any) -> Iterator[Item]:
        condition, values = f"{PARTITION_KEY} = :p", {":p": {"S": partition}}
        if prefix:
            condition += f" AND begins_with({SORT_KEY}, :s)"
            values[":s"] = {"S": prefix}
        request: dict[str, Any] = {
            "TableName": table,
            "KeyConditionExpression": condition,
            "ExpressionAttributeValues": values,
            "ConsistentRead": True,
            **more,
        }
        return self._all_pages(self._db.query(**request), request)

    def _all_pages(self, page: "QueryOutputTypeDef", request: dict[str, Any]) -> Iterator[Item]:
        yield from page["Items"]
        while "LastEvaluatedKey" in page:
            page = self._db.query(**request, ExclusiveStartKey=page["LastEvaluatedKey"])
            yield from page["Items"]
