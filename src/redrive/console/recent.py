"""What the console keeps in memory between requests, which must not grow for as long as it runs."""

import threading
from collections import OrderedDict
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """The few values that were last put, by key. Several requests may use it at once."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._values: OrderedDict[str, T] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: str) -> T | None:
        return self._values.get(key)

    def values(self) -> list[T]:
        with self._lock:
            return list(self._values.values())

    def put(self, key: str, value: T) -> None:
        with self._lock:
            self._values[key] = value
            self._values.move_to_end(key)
            if len(self._values) > self._most:
                self._values.popitem(last=False)

    def remove(self, key: str) -> None:
        with self._lock:
            self._values.pop(key, None)
