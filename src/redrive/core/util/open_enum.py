"""An enum for stored values to which a later release may add."""

from enum import StrEnum
from typing import Self


class OpenEnum(StrEnum):
    """Its `read` keeps a value that it does not know, as a member that equals no other."""

    @classmethod
    def read(cls, text: str) -> Self:
        if text in list(cls):
            return cls(text)
        unknown = str.__new__(cls, text)
        unknown._name_ = unknown._value_ = text
        return unknown
