"""Removes what `retain` has run out on and DynamoDB's TTL cannot: payloads in S3, and old counters."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from botocore.exceptions import ClientError

from redrive.aws.clients import in_parallel
from redrive.aws.errors import code_of
from redrive.aws.ledger import items
from redrive.aws.ledger.items import Item
from redrive.aws.ledger.orphans import Orphans
from redrive.aws.ledger.payloads import Payloads
from redrive.aws.ledger.schema import BY_EXPIRY, PARTITION_KEY, SORT_KEY
from redrive.aws.ledger.transactions import COUNTERS, counter_key
from redrive.core.incidents.incident import Incident, closed

if TYPE_CHECKING:
    from types_boto3_dynamodb import DynamoDBClient
    from types_boto3_dynamodb.type_defs import DeleteTypeDef, TransactWriteItemTypeDef

_PER_SHARD = 125  # Each sweep: over a million letters a day.


@dataclass(frozen=True)
class Retention:
    """The sweep's deletions: expired letters whose payload is in S3, orphans, and old counters."""

    db: "DynamoDBClient"
    letters_table: str
    books_table: str
    payloads: Payloads
    orphans: Orphans

    def expire(self, now: float) -> None:
        due = in_parallel(lambda shard: self._due(shard, now), range(items.INDEX_SHARDS))
        in_parallel(self._remove, (entry for entries in due for entry in entries))

    def remove_orphans(self, regions: Iterable[str], now: float) -> None:
        self.orphans.remove(regions, now)

    def close(self, incident: Incident) -> bool:
        """Fold an incident's counters into its DLQ's closed ones, unless a letter has come meanwhile."""
        shards = self.db.query(
            TableName=self.books_table,
            KeyConditionExpression=f"{PARTITION_KEY} = :p AND begins_with({SORT_KEY}, :s)",
            ExpressionAttributeValues={":p": {"S": COUNTERS}, ":s": {"S": f"{incident.lane}#{incident.id}#"}},
            ConsistentRead=True,
        )["Items"]
        sums = closed(incident.queue, map(items.load_counter, shards))
        if not shards:
            return True
        if sums.unfinished:
            return False
        actions: list[TransactWriteItemTypeDef] = [{"Delete": self._if_unchanged(shard)} for shard in shards]
        actions.append({"Update": items.counter_update(self.books_table, counter_key(sums, 0), sums)})
        try:
            self.db.transact_write_items(TransactItems=actions)
        except ClientError as error:
            if code_of(error) == "TransactionCanceledException":
                return False
            raise
        return True

    def _if_unchanged(self, shard: Item) -> "DeleteTypeDef":
        return {
            "TableName": self.books_table,
            "Key": items.key(COUNTERS, shard[SORT_KEY]["S"]),
            "ConditionExpression": "#writes = :writes",
            "ExpressionAttributeNames": {"#writes": "writes"},
            "ExpressionAttributeValues": {":writes": shard["writes"]},
        }

    def _due(self, shard: int, now: float) -> list[Item]:
        reply = self.db.query(
            TableName=self.letters_table,
            IndexName=BY_EXPIRY.name,
            KeyConditionExpression="#p = :p AND #s < :now",
            ExpressionAttributeNames={"#p": BY_EXPIRY.partition_key, "#s": BY_EXPIRY.sort_key},
            ExpressionAttributeValues={":p": {"S": str(shard)}, ":now": {"S": f"{int(now):011d}"}},
            Limit=_PER_SHARD,
        )
        return list(reply["Items"])

    def _remove(self, entry: Item) -> None:
        key, expiry = items.letter_key(entry[SORT_KEY]["S"]), entry[BY_EXPIRY.sort_key]
        try:
            # From here it reads as gone, so nobody can restore a letter whose payload is about to go.
            self.db.update_item(
                TableName=self.letters_table,
                Key=key,
                UpdateExpression="SET #revision = :gone",
                ConditionExpression="#expiry = :expiry",
                ExpressionAttributeNames={"#revision": "revision", "#expiry": BY_EXPIRY.sort_key},
                ExpressionAttributeValues={":gone": items.GONE, ":expiry": expiry},
            )
        except ClientError as error:
            if code_of(error) == "ConditionalCheckFailedException":
                return  # Restored, and the index does not know yet.
            raise
        # Two locations, if a move was cancelled before it had cleared the old one.
        for location in filter(None, expiry["S"].split("#")[1:]):
            self.payloads.purge(location)
        self.db.delete_item(TableName=self.letters_table, Key=key)
