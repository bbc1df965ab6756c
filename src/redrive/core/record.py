"""Small records that the ledger keeps beside the letters. `aws/ledger/records.py` has their stored form."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Record:
    """A value that is read and written whole. A write fails if someone else has written it meanwhile."""

    id: str
    revision: int = field(default=0, kw_only=True)  # Zero until it is first written.
    expires: float = field(default=0, kw_only=True)  # Zero for never.
    # Stored by a later release, and written back as they were.
    unknown_fields: dict[str, Any] = field(default_factory=dict, kw_only=True, repr=False)
