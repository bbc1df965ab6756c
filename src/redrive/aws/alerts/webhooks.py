"""Posts JSON to PagerDuty or Slack. An address may be a secret, so no error quotes one."""

import json
import re
from typing import Any

from botocore.exceptions import BotoCoreError

from redrive.aws.errors import retry_after
from redrive.aws.transport.connections import Connections
from redrive.aws.transport.direct import USER_AGENT
from redrive.aws.transport.signing import PlainRequest
from redrive.core.incidents.channels import ChannelError

TIMEOUT = 5.0

_SLACKS_ERROR = re.compile(r"[a-z_]{1,40}")
_ABOUT_ONE_MESSAGE = ("invalid_payload", "invalid_blocks", "no_text", "too_many_attachments")


def post(connections: Connections, vendor: str, url: str, document: dict[str, Any]) -> None:
    headers = {"Content-Type": "application/json", "User-Agent": USER_AGENT}
    try:
        reply = connections.send(PlainRequest("POST", url, headers, json.dumps(document).encode()))
    except BotoCoreError as error:
        raise ChannelError(f"{vendor} did not answer ({type(error).__name__})") from None
    if 200 <= reply.status_code < 300:
        return
    # Slack names its error in a word. Any other reply could quote the key.
    word = reply.content[:100].decode(errors="replace").strip()
    named = f" {word}" if _SLACKS_ERROR.fullmatch(word) else ""
    raise ChannelError(
        f"{vendor} answered {reply.status_code}{named}",
        retry_after=retry_after(reply.headers),
        only_this_alert=word in _ABOUT_ONE_MESSAGE,
    )
