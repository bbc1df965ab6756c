from typing import NamedTuple


class Raw(NamedTuple):
    """The exact bytes of a reply."""

    data: bytes
    then_close: bool = False
