"""Keys under which two letters count as one event. Equal bodies alone never do."""

import json
import math
from typing import Any

from redrive.core.config.target import TargetConfig
from redrive.core.delivery.request import Request
from redrive.core.letters.enums import Origin
from redrive.core.letters.ids import digest
from redrive.core.letters.letter import Letter
from redrive.core.origins import ParsedLetter
from redrive.core.origins.lambda_ import SUCCESS
from redrive.core.util import exact_json


def keys(
    letter: Letter, parsed: ParsedLetter, request: Request, target_config: TargetConfig
) -> dict[str, float]:
    """Each key, with how far apart in time two letters that share it may be."""
    found: dict[str, float] = {}
    if letter.origin in (Origin.LAMBDA, Origin.SQS):
        # These failed after their target had accepted them, so an earlier delivery proves nothing.
        return found
    if request.whole_event and (event := parsed.event) and _is_complete(event["id"]):
        # A replay from an archive repeats the id on purpose.
        replay = exact_json.text_at(event, "replay-name")
        found[digest("event", letter.sender, letter.target, str(event["id"]), replay)] = math.inf
    if target_config.dedupe_key and _is_complete(
        key := exact_json.search(target_config.dedupe_key, parsed.document)
    ):
        text = json.dumps(key, sort_keys=True)
        found[digest("key", letter.target, target_config.dedupe_key, text)] = target_config.dedupe_window
    return found


def is_known_duplicate(letter: Letter) -> bool:
    """Whether its event has been delivered: by another letter or, for a record of a success, at first."""
    failure = (letter.origin, letter.cause, letter.signature)
    return bool(letter.duplicate_of) or failure == (Origin.LAMBDA, SUCCESS.cause, SUCCESS.signature)


def _is_complete(key: Any) -> bool:
    """A key with a part missing would match every other letter that lacks it."""
    if isinstance(key, dict | list):
        return bool(key) and all(map(_is_complete, key.values() if isinstance(key, dict) else key))
    return key is not None and key != ""
