"""DynamoDB's write capacity, counted as its guide says, from the requests that the ledger really makes."""

import math
import zlib
from collections import Counter
from dataclasses import dataclass

from redrive.aws.ledger import schema

PARTITIONS = 4  # Of a new table, and of each of its indexes.
_ONE_LETTER = 10  # The most units that one letter's transaction takes from a partition.


@dataclass
class Limits:
    """By default, those of a new on-demand table that never grows."""

    partition_units: float = 1000  # A second.
    burst: float = 1.0  # Seconds' worth that a partition saves up.
    charged_on_cancel: float = 1.0  # The share of their units that a cancelled transaction's items use.
    refused: float = 0  # The chance that any call is throttled whole, as for the account's quota.
    writes_refused: bool = False
    letters_refused: bool = False  # Every write of a letter is throttled, as when the index is far behind.


def size_of(name, value):
    ((kind, content),) = value.items()
    if kind == "N":
        return len(name) + 1 + math.ceil(len(content) / 2)
    return len(name) + len(content.encode() if kind == "S" else content)


def units_of(size):
    return math.ceil(size / 1024)


def partition_of(table, partition_key):
    return table, zlib.crc32(partition_key.encode()) % PARTITIONS


class ItemWrite:
    """One action of a transaction: the item as it will be, and the units that each partition must give."""

    def __init__(self, action, stored):
        (request,) = action.values()
        table, key = request["TableName"], request.get("Item") or request["Key"]
        self.key = table, key["pk"]["S"], key["sk"]["S"]
        old = stored.get(self.key, {})
        self.item = request.get("Item") or _updated(old | key, request)
        # An update pays for the whole item, before or after, whichever is larger. A transaction pays twice.
        size = max(sum(size_of(*each) for each in item.items()) for item in (old, self.item))
        self.units = {partition_of(table, self.key[1]): 2 * units_of(size)}
        self.index_units = Counter()
        for index in schema.TABLES[table]:
            entries = [_entry(index, old), _entry(index, self.item)]
            # A new key is a delete and a put. Each is under 1 KB, and is made after the transaction.
            for entry in filter(None, entries if entries[0] != entries[1] else ()):
                self.index_units[partition_of(index.name, entry[0])] += 1


def _updated(item, request):
    """Enough for its size: each of the ledger's expressions names a value after its attribute."""
    values = request["ExpressionAttributeValues"]
    for name in request["ExpressionAttributeNames"].values():
        if f":{name}" in values:
            item[name] = values[f":{name}"]
        else:
            item.pop(name, None)
    return item


def _entry(index, item):
    return index.partition_key in item and (item[index.partition_key]["S"], item[index.sort_key]["S"])


class Partitions:
    """A token bucket for each partition of each table and index."""

    def __init__(self, limits, now):
        self.limits, self._now = limits, now
        self._buckets = {}

    def has(self, partition, units, taken=0):
        """`taken` is what the transaction's earlier items need from it."""
        most = self.limits.partition_units * self.limits.burst
        # A seed's bucket may be smaller than one letter's writes. Those still get through a full one.
        needed = min(taken + units, most) if taken <= _ONE_LETTER else taken + units
        return self._tokens(partition) >= needed

    def spend(self, partition, units):
        self._buckets[partition] = self._tokens(partition) - units, self._now()

    def _tokens(self, partition):
        most = self.limits.partition_units * self.limits.burst
        tokens, at = self._buckets.get(partition, (most, self._now()))
        return min(most, tokens + (self._now() - at) * self.limits.partition_units)
