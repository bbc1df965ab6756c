"""The topics that alerts go to."""

import json
from collections.abc import Sequence

from redrive.aws.clients import Clients
from redrive.core import arn as arns
from redrive.core.deployment.names import Names
from redrive.core.incidents.alert_state import DueAlert
from redrive.presentation import alert_text


def publish(
    clients: Clients, topic: str, names: Names, due: Sequence[DueAlert], *, chat: bool = False
) -> None:
    alert = alert_text.compose(due, names)
    clients("sns", arns.of(topic).region).publish(
        TopicArn=topic,
        Subject=alert.subject,
        Message=alert.chat if chat else alert.text,
        MessageAttributes={
            name: {"DataType": "String", "StringValue": value}
            if isinstance(value, str)
            else {"DataType": "String.Array", "StringValue": json.dumps(value)}
            for name, value in alert.attributes.items()
        },
    )
