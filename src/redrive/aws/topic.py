"""The topics that alerts go to."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from redrive.aws.clients import Clients
from redrive.core import arn as arns
from redrive.core.deployment.names import Names
from redrive.core.incidents.alert_state import DueAlert
from redrive.presentation import alert_text

if TYPE_CHECKING:
    from types_boto3_sns.type_defs import MessageAttributeValueTypeDef


def publish(
    clients: Clients, topic: str, names: Names, due: Sequence[DueAlert], *, chat: bool = False
) -> None:
    alert = alert_text.compose(due, names)
    clients("sns", arns.of(topic).region).publish(
        TopicArn=topic,
        Subject=alert.subject,
        Message=alert.chat if chat else alert.text,
        MessageAttributes={name: _attribute(value) for name, value in alert.attributes.items()},
    )


def _attribute(value: str | Sequence[str]) -> "MessageAttributeValueTypeDef":
    if isinstance(value, str):
        return {"DataType": "String", "StringValue": value}
    return {"DataType": "String.Array", "StringValue": json.dumps(value)}
