"""Reads a channel's routing key or address from Secrets Manager. No error quotes it."""

import re

from redrive.aws.clients import Clients
from redrive.aws.errors import AWS_ERRORS, failure_of
from redrive.core import arn as arns
from redrive.core.config.alerts import is_safe_for_secrets
from redrive.core.incidents.channels import ChannelError
from redrive.core.util import exact_json


def routing_key(clients: Clients, secret: str) -> str:
    if not re.fullmatch("[0-9A-Za-z]{32}", key := _value(clients, secret)):
        raise ChannelError(f"the secret {secret} does not hold an integration key, which has 32 characters")
    return key


def webhook_address(clients: Clients, secret: str) -> str:
    if not is_safe_for_secrets(address := _value(clients, secret)):
        raise ChannelError(f"the secret {secret} does not hold an https address")
    return address


def _value(clients: Clients, secret: str) -> str:
    """The bare text, or the one value of the key and value pair that the AWS console stores."""
    arn = arns.parse(secret)
    try:
        reply = clients("secretsmanager", arn.region if arn else "").get_secret_value(SecretId=secret)
    except AWS_ERRORS as error:
        raise ChannelError(f"reading the secret {secret} failed with {failure_of(error).signature}") from None
    text = reply.get("SecretString", "").removeprefix("\ufeff")
    stored = exact_json.parse_or_none(text)
    if isinstance(stored, dict) and len(stored) == 1:
        (stored,) = stored.values()
    return (stored if isinstance(stored, str) else text).strip()
