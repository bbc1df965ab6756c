"""`[capacity]`: how much of the account's Lambda concurrency and DynamoDB throughput Redrive may use."""

from dataclasses import dataclass

from redrive.core.config.validators import setting, whole

NEW_TABLE_WRITE_UNITS = 4000


@dataclass(frozen=True)
class Capacity:
    """The defaults suit a new account, whose whole Lambda concurrency may be 10."""

    # For each DLQ. Two is the least that Lambda allows, and enough to keep a new table busy.
    triage_concurrency: int = setting(whole(2, 1000), 2)
    warm_write_units: int | None = setting(whole(NEW_TABLE_WRITE_UNITS, 1_000_000), None)
