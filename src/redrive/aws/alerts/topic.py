"""The topics that alerts go to."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from redrive.aws.clients import Clients
from redrive.aws.errors import AWS_ERRORS, failure_of
from redrive.core import arn as arns
from redrive.core.incidents.channels import ChannelError
from redrive.core.letters.enums import Cause
from redrive.presentation.alert_text import Alert

if TYPE_CHECKING:
    from types_boto3_sns.type_defs import MessageAttributeValueTypeDef


def publish(clients: Clients, topic: str, alert: Alert, *, chat: bool = False) -> None:
    try:
        clients("sns", arns.of(topic).region).publish(
            TopicArn=topic,
            Subject=alert.subject,
            Message=alert.chat if chat else alert.text,
            MessageAttributes={name: _attribute(value) for name, value in alert.attributes.items()},
        )
    except AWS_ERRORS as error:
        failure = failure_of(error)
        is_rejected = failure.cause is Cause.REJECTED
        raise ChannelError(f"SNS failed with {failure.signature}", only_this_alert=is_rejected) from None


def _attribute(value: str | Sequence[str]) -> "MessageAttributeValueTypeDef":
    if isinstance(value, str):
        return {"DataType": "String", "StringValue": value}
    return {"DataType": "String.Array", "StringValue": json.dumps(value)}
