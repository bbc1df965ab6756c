"""Each type of target and origin that ministack can run, delivered under the roles that protect() made.

It has no CodePipeline, no HTTP Task and no API destinations in its CloudFormation.
"""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from redrive.core import arn as arns
from redrive.core.letters.message import Attribute, Message
from redrive.core.util import units
from redrive.local.deployment import LocalDeployment, ShopTarget
from redrive.local.isolation import ACCOUNT, REGION
from redrive.local.queues import LocalQueue
from redrive.local.shop import THROTTLED, Shop, order
from redrive.local.waiting import until
from tests.e2e.adaptations import adapt
from tests.support.messages import lambda_record


class Estate:
    def __init__(self, deployment: LocalDeployment) -> None:
        self.deployment, self.client = deployment, deployment.emulator.client

    def queue(self, name: str) -> LocalQueue:
        return self.deployment.queue(f"arn:aws:sqs:{REGION}:{ACCOUNT}:estate-{name}")

    def route(self, name: str) -> ShopTarget:
        events = self.client("events")
        (target,) = events.list_targets_by_rule(Rule=name, EventBusName="estate")["Targets"]
        rule = events.describe_rule(Name=name, EventBusName="estate")["Arn"]
        dlq = self.deployment.queue(target["DeadLetterConfig"]["Arn"])
        return ShopTarget(rule, target["Arn"], dlq.url, transformed=False)

    def dead_letter(self, body: Any, **attributes: str) -> None:
        """Write what Scheduler or SNS would, since ministack does not."""
        self.client("sqs").send_message(
            QueueUrl=self.route("sns").dlq_url,
            MessageBody=json.dumps(body),
            MessageAttributes={
                name: {"DataType": "String", "StringValue": v} for name, v in attributes.items()
            },
        )

    def give_up_on(self, queue: LocalQueue, **message: Any) -> None:
        """Have SQS move a message to the queue's DLQ, and hand it to triage.

        ministack's own mapping would leave out the attribute that names the queue it came from.
        """
        sqs, functions = self.client("sqs"), self.client("lambda")
        policy = sqs.get_queue_attributes(QueueUrl=queue.url, AttributeNames=["RedrivePolicy"])["Attributes"]
        dlq = json.loads(policy["RedrivePolicy"])["deadLetterTargetArn"]
        (mapping,) = functions.list_event_source_mappings(EventSourceArn=dlq)["EventSourceMappings"]
        functions.update_event_source_mapping(UUID=mapping["UUID"], Enabled=False)
        sqs.send_message(QueueUrl=queue.url, **message)
        for _ in range(2):
            sqs.receive_message(QueueUrl=queue.url, VisibilityTimeout=0)
        moved = self.take(self.deployment.queue(dlq))
        functions.update_event_source_mapping(UUID=mapping["UUID"], Enabled=True)

        given = moved.get("MessageAttributes", {})
        attributes = {name: Attribute(each["DataType"], each["StringValue"]) for name, each in given.items()}
        record = lambda_record(
            Message(moved["MessageId"], dlq, moved["Body"], attributes, moved["Attributes"])
        )
        functions.invoke(FunctionName=mapping["FunctionArn"], Payload=json.dumps({"Records": [record]}))

    def take(self, queue: LocalQueue) -> dict[str, Any]:
        """Remove and return a queue's one message, with all its attributes."""
        everything = {"AttributeNames": ["All"], "MessageAttributeNames": ["All"], "MaxNumberOfMessages": 10}
        (message,) = queue.sqs.receive_message(QueueUrl=queue.url, **everything)["Messages"]
        queue.sqs.delete_message(QueueUrl=queue.url, ReceiptHandle=message["ReceiptHandle"])
        return dict(message)

    @contextmanager
    def setting(self, function: str, **variables: str) -> Iterator[None]:
        client = self.client("lambda")
        before = client.get_function_configuration(FunctionName=function)["Environment"]["Variables"]
        client.update_function_configuration(
            FunctionName=function, Environment={"Variables": before | variables}
        )
        yield
        client.update_function_configuration(FunctionName=function, Environment={"Variables": before})


@pytest.fixture(scope="session")
def estate(deployment: LocalDeployment) -> Estate:
    emulator = deployment.emulator
    assembly = emulator.sandbox.folder / "estate.out"
    command = [sys.executable, Path(__file__).with_name("estate.py"), assembly]
    emulator.sandbox.start(command, emulator.environment).finish("Synthesis")
    adapt(assembly)
    emulator.cdk("deploy", "--require-approval=never", f"--app={assembly}").finish("cdk deploy")
    batch = emulator.client("batch")
    batch.create_job_queue(jobQueueName="estate-batch", priority=1, computeEnvironmentOrder=[])
    batch.register_job_definition(jobDefinitionName="estate-batch", type="container")
    # ministack's DescribeEventBus takes an ARN for a name, so a second bus goes by the first one's ARN.
    events = emulator.client("events")
    events.create_event_bus(Name=events.describe_event_bus(Name="estate-central")["Arn"])
    return Estate(deployment)


def settled(shop: Shop, count: int) -> dict[str, int]:
    """Wait until none of `count` letters is waiting, and count them by state."""
    status: dict[str, Any] = {}

    def done() -> bool:
        status.update(*shop.deployment.records("status"))
        return (status["received"], status["waiting"]) == (count, 0)

    until(done, f"{count} letters to settle")
    assert status["held"] == 0, [incident["signature"] for incident in status["incidents"]]
    return {state: status[state] for state in ("parked", "delivered") if status[state]}


def retry(shop: Shop, count: int) -> None:
    assert settled(shop, count) == {"parked": count}
    shop.deployment.redrive("retry", "--state", "parked", "--yes")
    assert settled(shop, count) == {"delivered": count}


def test_each_data_target_gets_the_exact_bytes(estate: Estate, shop: Shop) -> None:
    event = order(7).replace('"detail":{', '"detail":{ "total": 1.50, ')
    routes = {name: estate.route(name) for name in ("sns", "fifo", "states", "kinesis", "firehose", "logs")}

    for route in routes.values():
        shop.dead_letter(route, THROTTLED, [event])

    assert settled(shop, len(routes)) == {"delivered": len(routes)}
    states, kinesis, s3 = map(estate.client, ("stepfunctions", "kinesis", "s3"))
    (execution,) = states.list_executions(stateMachineArn=routes["states"].target_arn)["executions"]
    stream = {"StreamARN": routes["kinesis"].target_arn}
    (shard,) = kinesis.list_shards(**stream)["Shards"]
    start = kinesis.get_shard_iterator(**stream, ShardId=shard["ShardId"], ShardIteratorType="TRIM_HORIZON")
    (record,) = kinesis.get_records(ShardIterator=start["ShardIterator"])["Records"]
    until(lambda: s3.list_objects_v2(Bucket="estate-firehose")["KeyCount"] > 0, "Firehose to write")
    (stored,) = s3.list_objects_v2(Bucket="estate-firehose")["Contents"]
    (logged,) = estate.client("logs").filter_log_events(logGroupName="estate-logs")["events"]
    assert {
        "sns": estate.queue("sns").take(1),
        "fifo": estate.queue("fifo.fifo").take(1),
        "states": [states.describe_execution(executionArn=execution["executionArn"])["input"]],
        "kinesis": [record["Data"].decode()],
        "firehose": [s3.get_object(Bucket="estate-firehose", Key=stored["Key"])["Body"].read().decode()],
        "logs": [logged["message"]],
    } == {name: [event] for name in routes}
    assert "order-7" in record["PartitionKey"]


def test_an_api_gets_a_signed_request_on_the_live_targets_path(estate: Estate, shop: Shop) -> None:
    route, event = estate.route("api-gateway"), order(7)
    # ministack does not serve an API under AWS's host name, but does under this path.
    api = arns.of(route.target_arn).resource.partition("/")[0]
    endpoint = f"{shop.deployment.emulator.endpoint}/_aws/execute-api/{api}"

    with estate.setting(
        shop.deployment.names.function("dispatch"), AWS_ENDPOINT_URL_APIGATEWAYMANAGEMENTAPI=endpoint
    ):
        shop.dead_letter(route, THROTTLED, [event])
        assert settled(shop, 1) == {"delivered": 1}

    (request,) = map(json.loads, estate.queue("api-gateway").take(1))
    assert (request["pathParameters"], request["body"]) == ({"id": "order-7"}, event)


def test_a_bus_and_the_targets_that_start_work_wait_for_an_operator(estate: Estate, shop: Shop) -> None:
    routes = {name: estate.route(name) for name in ("bus", "ecs", "batch", "codebuild")}
    for route in routes.values():
        shop.dead_letter(route, THROTTLED, [order(7)])

    retry(shop, len(routes))

    (copy,) = estate.queue("bus").take(1)
    assert json.loads(copy)["detail"]["orderId"] == "order-7"
    project = arns.of(routes["codebuild"].target_arn).name
    started = [
        estate.client("ecs").list_tasks(cluster=routes["ecs"].target_arn)["taskArns"],
        estate.client("batch").list_jobs(jobQueue=routes["batch"].target_arn)["jobSummaryList"],
        estate.client("codebuild").list_builds_for_project(projectName=project)["ids"],
    ]
    assert [len(each) for each in started] == [1, 1, 1]


def test_what_a_broken_function_dropped_reaches_it_once_it_is_fixed(estate: Estate, shop: Shop) -> None:
    estate.client("lambda").invoke(FunctionName="estate-lambda", InvocationType="Event", Payload='{"id": 7}')
    assert settled(shop, 1) == {"parked": 1}

    with estate.setting("estate-lambda", BROKEN=""):
        retry(shop, 1)

    assert estate.queue("lambda").drain() == ['{"id": 7}']


def test_a_schedules_request_is_made_again(estate: Estate, shop: Shop) -> None:
    queue = estate.queue("scheduler")
    schedule = estate.client("scheduler").get_schedule(Name="estate-scheduler")

    estate.dead_letter(
        {"MessageBody": "run the report", "QueueUrl": queue.url},
        SCHEDULE_ARN=schedule["Arn"],
        TARGET_ARN=schedule["Target"]["Arn"],
        SCHEDULED_TIME=units.iso(time.time()),
        ERROR_CODE="RequestThrottled",
    )

    assert settled(shop, 1) == {"delivered": 1}
    assert queue.drain() == ["run the report"]


def test_a_notification_reaches_the_one_subscriber_that_missed_it(estate: Estate, shop: Shop) -> None:
    topic = f"arn:aws:sns:{REGION}:{ACCOUNT}:estate-news"
    sns = estate.client("sns")
    subscriptions = sns.list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"]
    (deployed,) = (each for each in subscriptions if each["Endpoint"].endswith("subscriber"))
    # ministack describes a subscription's endpoint only if it was made through the API.
    sns.unsubscribe(SubscriptionArn=deployed["SubscriptionArn"])
    missed = sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=deployed["Endpoint"])["SubscriptionArn"]
    envelope = {
        "Type": "Notification",
        "TopicArn": topic,
        "Message": "extra",
        "UnsubscribeURL": f"https://sns.invalid/?Action=Unsubscribe&SubscriptionArn={missed}",
    }
    estate.dead_letter(envelope)

    retry(shop, 1)

    assert estate.queue("subscriber").drain() == [json.dumps(envelope)]
    assert estate.queue("bystander").drain() == []


def test_messages_that_a_consumer_gave_up_on_go_back_to_their_queues(estate: Estate, shop: Shop) -> None:
    standard, fifo = estate.queue("sqs"), estate.queue("sqs.fifo")
    attributes = {"tenant": {"DataType": "String", "StringValue": "eu"}}
    estate.give_up_on(standard, MessageBody="work", MessageAttributes=attributes)
    estate.give_up_on(fifo, MessageBody="work", MessageGroupId="g", MessageDeduplicationId="1")

    retry(shop, 2)

    plain, grouped = estate.take(standard), estate.take(fifo)
    assert (plain["Body"], plain["MessageAttributes"]) == ("work", attributes)
    assert (grouped["Body"], grouped["Attributes"]["MessageGroupId"]) == ("work", "g")
