"""The ids of letters, lanes and incidents. Each is a hash, so any process can work it out."""

import hashlib
from functools import lru_cache

from redrive.core.letters.enums import Cause

TARGET_PREFIX = 12


def digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="surrogatepass")).hexdigest()[:32]


@lru_cache(maxsize=4096)
def lane_id(queue: str, target: str) -> str:
    # The target comes first, so that the lanes that share its rate can be read by one prefix.
    return digest(target)[:TARGET_PREFIX] + digest(queue)[:8]


@lru_cache(maxsize=4096)
def incident_id(queue: str, target: str, cause: Cause, signature: str) -> str:
    return "i-" + digest(queue, target, cause, signature)[:12]
