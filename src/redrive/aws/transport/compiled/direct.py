"""Writes and reads the JSON of drain's direct calls with orjson."""

from collections.abc import Mapping
from typing import Any

import orjson

from redrive.aws.transport.direct import DirectClient, blob_as_text, without_nulls


class CompiledClient(DirectClient):
    """It leaves each received message as SQS wrote it, since `Message.from_wire` reads that form too."""

    def encode(self, parameters: Mapping[str, Any]) -> bytes:
        try:
            return orjson.dumps(parameters, default=blob_as_text)
        except orjson.JSONEncodeError:
            # An event can put half of a surrogate pair in its group id. SQS must refuse that letter alone.
            return super().encode(parameters)

    def decode(self, content: bytes) -> dict[str, Any]:
        if self.service != "sqs":
            return super().decode(content)
        try:
            reply = without_nulls(orjson.loads(content))
        except orjson.JSONDecodeError:
            # A refusal may quote that half of a pair, and the rest of the reply says what was accepted.
            return super().decode(content)
        if failed := reply.get("Failed"):
            reply["Failed"] = [without_nulls(entry) for entry in failed]
        return reply
