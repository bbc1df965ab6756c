"""Removes what `retain` has run out on and DynamoDB's TTL cannot: payloads in S3, and old counters."""

from dataclasses import dataclass
from typing import Any

from botocore.exceptions import ClientError

from redrive.aws.clients import Client, in_parallel
from redrive.aws.errors import code_of
from redrive.aws.ledger import items
from redrive.aws.ledger.items import Item
from redrive.aws.ledger.payloads import Payloads
from redrive.aws.ledger.schema import BY_EXPIRY, PARTITION_KEY, SORT_KEY
from redrive.aws.ledger.transactions import COUNTERS
from redrive.core.incidents.incident import Incident, closed

_PER_SHARD = 125  # Each sweep: over a million letters a day.


@dataclass(frozen=True)
class Retention:
    db: Client
    letters: str
    books: str
    payloads: Payloads

    def expire(self, now: float) -> None:
        due = in_parallel(lambda shard: self._due(shard, now), range(items.INDEX_SHARDS))
        in_parallel(self._remove, (entry for entries in due for entry in entries))

    def close(self, incident: Incident) -> bool:
        """Fold an incident's counters into its DLQ's closed ones, unless a letter has come meanwhile."""
        shards = self.db.query(
            TableName=self.books,
            KeyConditionExpression=f"{PARTITION_KEY} = :p AND begins_with({SORT_KEY}, :s)",
            ExpressionAttributeValues={":p": {"S": COUNTERS}, ":s": {"S": f"{incident.lane}#{incident.id}#"}},
            ConsistentRead=True,
        )["Items"]
        sums = closed(incident.queue, map(items.load_counter, shards))
        if sums.unfinished or not shards:
            return not shards
        key = items.key(COUNTERS, f"{sums.lane}#{sums.id}#0")
        actions = [{"Delete": self._if_unchanged(shard)} for shard in shards]
        actions.append({"Update": {"TableName": self.books, "Key": key, **items.counter_update(sums)}})
        try:
            self.db.transact_write_items(TransactItems=actions)
        except ClientError as error:
            if code_of(error) == "TransactionCanceledException":
                return False
            raise
        return True

    def _if_unchanged(self, shard: Item) -> dict[str, Any]:
        return {
            "TableName": self.books,
            "Key": items.key(COUNTERS, shard[SORT_KEY]["S"]),
            "ConditionExpression": "#writes = :writes",
            "ExpressionAttributeNames": {"#writes": "writes"},
            "ExpressionAttributeValues": {":writes": shard["writes"]},
        }

    def _due(self, shard: int, now: float) -> list[Item]:
        reply = self.db.query(
            TableName=self.letters,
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
                TableName=self.letters,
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
        # Two places, if a move was cancelled before it had cleared the old one.
        for location in filter(None, expiry["S"].split("#")[1:]):
            self.payloads.purge(location)
        self.db.delete_item(TableName=self.letters, Key=key)
