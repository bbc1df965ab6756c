"""Each service, as moto plays it, ends up holding what was sent."""

import json

import boto3
import pytest

from redrive.aws.clients import Clients
from redrive.aws.events import rules
from redrive.core.delivery.request import Accepted
from redrive.core.letters.ids import digest
from tests.aws.delivery.cases import CASES, TEXT
from tests.aws.delivery.harness import Harness
from tests.support.messages import arn, event

ROLE = arn("iam", "role/service-role/service", region="")


@pytest.fixture
def deliver(moto, monkeypatch):
    harness = Harness(Clients(attempts=1))
    monkeypatch.setattr(rules, "look_up", harness.rule)

    def deliver(address, body, **parameters):
        harness.address = address
        harness.targets.append({"Arn": address, **parameters})
        (outcome,) = harness.send(body)
        assert isinstance(outcome, Accepted), outcome
        return body

    return deliver


def inbox(name="inbox", **attributes):
    sqs = boto3.client("sqs")
    url = sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]
    return arn("sqs", name), lambda: [each["Body"] for each in sqs.receive_message(QueueUrl=url)["Messages"]]


@pytest.mark.parametrize("suffix", ["", ".fifo"])
def test_topic(deliver, suffix):
    sns, fifo = boto3.client("sns"), {"SqsParameters": {"MessageGroupId": "g"}} if suffix else {}
    queue, received = inbox(f"inbox{suffix}", **({"FifoQueue": "true"} if fifo else {}))
    topic = sns.create_topic(Name=f"t{suffix}", Attributes={"FifoTopic": "true"} if fifo else {})["TopicArn"]
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=queue, Attributes={"RawMessageDelivery": "true"})
    assert [deliver(topic, event(), **fifo)] == received()


def test_state_machine(deliver):
    states = boto3.client("stepfunctions")
    definition = json.dumps({"StartAt": "End", "States": {"End": {"Type": "Succeed"}}})
    machine = states.create_state_machine(name="ship", definition=definition, roleArn=ROLE)["stateMachineArn"]
    body = deliver(machine, deliver(machine, event()))
    (execution,) = states.list_executions(stateMachineArn=machine)["executions"]
    assert execution["name"] == digest("0")
    assert json.loads(
        states.describe_execution(executionArn=execution["executionArn"])["input"]
    ) == json.loads(body)


def test_stream(deliver):
    kinesis, stream = boto3.client("kinesis"), CASES["kinesis"].arn()
    kinesis.create_stream(StreamName="orders", ShardCount=1)
    body = deliver(stream, event(), KinesisParameters={"PartitionKeyPath": "$.source"})
    start = kinesis.get_shard_iterator(
        StreamName="orders", ShardId="shardId-000000000000", ShardIteratorType="TRIM_HORIZON"
    )
    (record,) = kinesis.get_records(ShardIterator=start["ShardIterator"])["Records"]
    assert (record["Data"], record["PartitionKey"]) == (body.encode(), '"shop.orders"')


def test_firehose(deliver):
    s3 = boto3.client("s3")
    s3.create_bucket(Bucket="lake")
    boto3.client("firehose").create_delivery_stream(
        DeliveryStreamName="orders",
        ExtendedS3DestinationConfiguration={"RoleARN": ROLE, "BucketARN": "arn:aws:s3:::lake"},
    )
    body = deliver(CASES["firehose"].arn(), event())
    (stored,) = s3.list_objects_v2(Bucket="lake")["Contents"]
    assert s3.get_object(Bucket="lake", Key=stored["Key"])["Body"].read() == body.encode()


def test_log_group(deliver):
    logs = boto3.client("logs")
    logs.create_log_group(logGroupName="/aws/events/orders")
    bodies = [deliver(CASES["logs"].arn(), event()) for _ in range(2)]
    events = logs.get_log_events(logGroupName="/aws/events/orders", logStreamName="redrive")["events"]
    assert [each["message"] for each in events] == bodies


def test_bus(deliver):
    events, (queue, received) = boto3.client("events"), inbox()
    bus = events.create_event_bus(Name="central")["EventBusArn"]
    events.put_rule(Name="all", EventBusName="central", EventPattern='{"source": ["shop.orders"]}')
    events.put_targets(Rule="all", EventBusName="central", Targets=[{"Id": "inbox", "Arn": queue}])
    deliver(bus, event({"text": TEXT}))
    assert [json.loads(body)["detail"] for body in received()] == [{"text": TEXT}]


def test_task(deliver):
    ecs = boto3.client("ecs")
    cluster = ecs.create_cluster(clusterName="jobs")["cluster"]["clusterArn"]
    container = {"name": "app", "image": "app", "memory": 128}
    ecs.register_task_definition(family="report", containerDefinitions=[container])
    parameters = {"TaskDefinitionArn": "report:1", "LaunchType": "FARGATE"}
    body = deliver(cluster, CASES["ecs"].body(TEXT), EcsParameters=parameters, InputPath="$.detail")
    tasks = ecs.list_tasks(cluster=cluster, startedBy="redrive")["taskArns"]
    (task,) = ecs.describe_tasks(cluster=cluster, tasks=tasks)["tasks"]
    assert task["overrides"] == json.loads(body)


def test_build(deliver):
    codebuild = boto3.client("codebuild")
    codebuild.create_project(
        name="site",
        source={"type": "S3", "location": "bucket/site.zip"},
        artifacts={"type": "NO_ARTIFACTS"},
        environment={"type": "LINUX_CONTAINER", "image": "image", "computeType": "BUILD_GENERAL1_SMALL"},
        serviceRole=ROLE,
    )
    deliver(CASES["codebuild"].arn(), '{"sourceVersion": "abc"}', InputPath="$.detail")
    (build,) = codebuild.batch_get_builds(ids=codebuild.list_builds()["ids"])["builds"]
    assert build["sourceVersion"] == "abc"
