"""The ledger's tables, as the stack creates them and the adapters use them.

There are three so that IAM can tell them apart by ARN: whoever may read the counters sees no payload,
and whoever may start a job cannot write a letter.
"""

from dataclasses import dataclass

PARTITION_KEY = "pk"
SORT_KEY = "sk"
TTL = "ttl"


@dataclass(frozen=True)
class Index:
    """A global secondary index that projects keys only. Every key is a string."""

    name: str
    partition_key: str
    sort_key: str


BY_INCIDENT = Index("by-incident", "ik", "is")
BY_EXPIRY = Index("by-expiry", "ek", "es")

# These end the deployed tables' names, so they never change.
LETTERS = "letters"  # Letters, and dedupe records.
BOOKS = "books"  # Counters, and the records that the functions write.
ORDERS = "orders"  # The records that operators write: jobs, selections, pauses and mutes.

TABLES: dict[str, tuple[Index, ...]] = {LETTERS: (BY_INCIDENT, BY_EXPIRY), BOOKS: (), ORDERS: ()}
