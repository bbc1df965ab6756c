"""The ids of letters, lanes and incidents. Each is a hash, so any process can work it out."""

import hashlib
from functools import lru_cache

from redrive.core.letters.enums import Cause, Origin

_TARGET_PREFIX = 12
# A sweep goes through every incident several times, so a cache that cannot hold them all is never hit.
MOST_IDS_KEPT = 16_384
SENDER_KEY_LENGTH = 10


def digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="surrogatepass")).hexdigest()[:32]


def lanes_of_target(target: str) -> str:
    """The prefix of the ids of a target's lanes, one for each DLQ."""
    return digest(target)[:_TARGET_PREFIX]


def have_one_target(lane: str, other_lane: str) -> bool:
    return lane[:_TARGET_PREFIX] == other_lane[:_TARGET_PREFIX]


@lru_cache(maxsize=MOST_IDS_KEPT)
def lane_id(queue: str, target: str) -> str:
    return lanes_of_target(target) + digest(queue)[:8]


@lru_cache(maxsize=MOST_IDS_KEPT)
def incident_id(queue: str, target: str, cause: Cause, signature: str) -> str:
    return "i-" + digest(queue, target, cause, signature)[:12]


@lru_cache(maxsize=4096)
def sender_key(sender: str) -> str:
    """Stands for a sender in counters and in the index."""
    return digest(sender)[:SENDER_KEY_LENGTH]


def short_sender_key(origin: Origin, sender: str) -> str:
    """The start of a sender's key, which stands for every sender whose key starts so.

    There are few enough of these for a counter's item to hold them all. It is shorter for all but rules,
    since a lane may get letters from any number of one-time schedules.
    """
    return sender_key(sender)[: 3 if origin is Origin.RULE else 2]
