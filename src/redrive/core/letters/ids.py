"""The ids of letters, lanes and incidents. Each is a hash, so any process can work it out."""

import hashlib
from functools import lru_cache

from redrive.core.letters.enums import Cause

_TARGET_PREFIX = 12


def digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="surrogatepass")).hexdigest()[:32]


def lanes_of_target(target: str) -> str:
    """The prefix of the ids of a target's lanes, one for each DLQ."""
    return digest(target)[:_TARGET_PREFIX]


@lru_cache(maxsize=4096)
def lane_id(queue: str, target: str) -> str:
    return lanes_of_target(target) + digest(queue)[:8]


@lru_cache(maxsize=4096)
def incident_id(queue: str, target: str, cause: Cause, signature: str) -> str:
    return "i-" + digest(queue, target, cause, signature)[:12]
