import boto3
import pytest
import time_machine
from botocore import awsrequest

from redrive.aws.clients import Clients
from tests.support.messages import arn

REPLY = b"<PublishBatchResponse><PublishBatchResult/></PublishBatchResponse>"


@pytest.mark.parametrize("text", ["".join(map(chr, range(0x300))) + "\U0001f600", "%25 %2B+ &a=b", "plain"])
@time_machine.travel("2027-01-01T00:00Z", tick=False)
def test_a_batch_for_a_topic_has_botocores_bytes_and_signature(service, monkeypatch, text):
    attributes = {"blob": {"DataType": "Binary", "BinaryValue": b"\xfb\xff"}}
    entries = [{"Id": "0", "Message": text, "MessageAttributes": attributes}, {"Id": "1", "Message": "b"}]
    service.reply = lambda request: (200, {}, REPLY)
    request = {"TopicArn": arn("sns", "orders"), "PublishBatchRequestEntries": entries}
    boto3.Session().client("sns").publish_batch(**request)
    monkeypatch.delattr(awsrequest, "urlencode")  # The slow way.
    Clients()("sns").publish_batch(**request)
    theirs, ours = ((each.body, each.headers["authorization"]) for each in service.requests)
    assert ours == theirs
