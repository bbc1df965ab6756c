"""Spreads work that recurs over the minutes, so that no one sweep gets all of it and nothing is written."""

import zlib


def is_turn_of(key: str, now: float, every_minutes: float) -> bool:
    return (int(now // 60) + zlib.crc32(key.encode())) % max(1, int(every_minutes)) == 0
