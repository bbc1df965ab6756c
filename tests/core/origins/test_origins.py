import json

import pytest

from redrive.core import origins
from redrive.core.origins.lambda_ import crash
from tests.support.messages import (
    FUNCTION,
    QUEUE,
    SIBLING,
    arn,
    dead_letter,
    destination_record,
    event,
    letter_of,
    message,
)

SUBSCRIPTION = arn("sns", "orders:5c1e")
BUS = arn("events", "event-bus/shop")
WRAPPER = event({"event-bus-arn": BUS}, source="aws.events", detail_type="Encrypted Events")
BATCH = {"shardId": "shardId-1", "streamArn": arn("kinesis", "stream/orders")}
LAMBDA_ERROR = {"RequestID": "r", "ErrorCode": "200", "ErrorMessage": "card declined"}


def notification(**more):
    url = f"https://sns.example/?Action=Unsubscribe&SubscriptionArn={SUBSCRIPTION}"
    return json.dumps(
        {"Type": "Notification", "TopicArn": "t", "Message": "hi", "UnsubscribeURL": url, **more}
    )


def scheduled(code="ThrottlingException", target=QUEUE, **more):
    attributes = {"SCHEDULE_ARN": arn("scheduler", "schedule/default/nightly"), "TARGET_ARN": target}
    return message('{"MessageBody":"hi"}', {**attributes, "ERROR_CODE": code, "RETRY_ATTEMPTS": "0", **more})


CASES = {
    "transformed to a scalar": (dead_letter(body='"shipped"'), "rule", "waiting", True),
    "transformed to quoted lines": (dead_letter(body='"Order 1"\n"has shipped"'), "rule", "waiting", True),
    "broken rendering": (dead_letter("INVALID_JSON", body="[1,,2]"), "rule", "parked", False),
    "wrapper in a target's DLQ": (dead_letter(body=WRAPPER), "rule", "parked", False),
    "moved on from its DLQ": (dead_letter(DeadLetterQueueSourceArn=SIBLING), "rule", "waiting", True),
    "failed in the target's consumer": (dead_letter(DeadLetterQueueSourceArn=QUEUE), "sqs", "parked", True),
    "bus": (message(WRAPPER, {"ERROR_CODE": "EVENT_DECRYPTION_FAILURE"}), "bus", "held", False),
    "bus with no error": (message(WRAPPER), "bus", "parked", False),
    "schedule": (scheduled(), "scheduler", "waiting", True),
    "schedule denied": (scheduled("AccessDenied"), "scheduler", "held", True),
    "schedule never retried": (
        scheduled("Odd", EXHAUSTED_RETRY_CONDITION="MaximumRetryAttempts"),
        *("scheduler", "held", True),
    ),
    "schedule truncated": (scheduled(IS_PAYLOAD_TRUNCATED="true"), "scheduler", "parked", False),
    "schedule invalid": (scheduled(CONTAINS_INVALID_PAYLOAD="true"), "scheduler", "parked", False),
    "universal call": (
        scheduled(target="arn:aws:scheduler:::aws-sdk:ec2:terminateInstances"),
        *("scheduler", "parked", False),
    ),
    "pipe": (
        message(
            json.dumps({"context": {"partnerResourceArn": arn("pipes", "pipe/p")}, "KinesisBatchInfo": BATCH})
        ),
        *("pipe", "parked", False),
    ),
    "stream pointer": (
        message(json.dumps({"requestContext": {"functionArn": FUNCTION}, "DDBStreamBatchInfo": BATCH})),
        *("lambda", "parked", False),
    ),
    "subscriber": (
        message(json.dumps({"subscriberArn": "s", "errorCode": "THROTTLING", "failedMessages": []})),
        *("subscriber", "parked", False),
    ),
    "handler threw": (destination_record(errorType="KeyError"), "lambda", "parked", True),
    "function switched off": (
        destination_record(condition="ZeroReservedConcurrency"),
        "lambda",
        "held",
        True,
    ),
    "function succeeded": (destination_record(condition="Success"), "lambda", "discarded", True),
    "function's own DLQ": (message("{}", LAMBDA_ERROR), "lambda", "parked", False),
    "function's DLQ is a topic": (
        message(notification(MessageAttributes={k: {"Value": v} for k, v in LAMBDA_ERROR.items()})),
        *("lambda", "parked", False),
    ),
    "subscription": (message(notification()), "sns", "parked", True),
    "queue": (message("hi", DeadLetterQueueSourceArn=QUEUE), "sqs", "parked", True),
    "queue fed by a topic": (message(notification(), DeadLetterQueueSourceArn=QUEUE), "sqs", "parked", True),
    "event that imitates a record": (dead_letter(body=destination_record().body), "rule", "waiting", True),
    "bare event": (message(event()), "unknown", "parked", False),
}


@pytest.mark.parametrize(("sample", "origin", "state", "deliverable"), CASES.values(), ids=CASES)
def test_each_origin_is_recognised(sample, origin, state, deliverable):
    letter = letter_of(sample)
    assert (letter.origin, letter.state, origins.parse(sample).deliverable) == (origin, state, deliverable)


@pytest.mark.parametrize(("sample", "origin", "state", "deliverable"), CASES.values(), ids=CASES)
def test_no_policy_line_sends_what_may_not_be_sent_unasked(sample, origin, state, deliverable):
    sendable = deliverable and origin not in ("sqs", "sns") and state != "discarded"
    assert (letter_of(sample, '[[policy]]\naction = "redrive"').state == "waiting") == sendable


def test_a_destination_record_gives_up_its_payload_byte_for_byte():
    payload = '{ "total": 19.90, "requestPayload": "Z\\u00fcrich", "big": 1e400 }'
    parsed = origins.parse(destination_record(payload, errorType="KeyError"))
    assert (parsed.payload, parsed.target) == (payload, FUNCTION)


@pytest.mark.parametrize(
    ("error_type", "signature"),
    [
        ("KeyError", "handler raised KeyError"),
        ("no card 4111", "handler failed"),
        ("Card41111111", "handler failed"),
    ],
)
def test_only_the_name_of_a_handlers_exception_enters_its_signature(error_type, signature):
    assert letter_of(destination_record(errorType=error_type, errorMessage="secret")).signature == signature


@pytest.mark.parametrize(
    "name",
    [
        "KeyError",
        "_Private",
        "Runtime.ImportModuleError",
        "Odd.",
        "AssertionError [ERR_ASSERTION]",
        "Function<KeyError>",
        "Init<LoadError>",
        "Function<Billing::CardDeclined>",
        "com.shop.Billing$CardDeclined",
        "software.amazon.awssdk.services.dynamodb.model.ProvisionedThroughputExceededException",
        "Billing+Declined",
        "FaultException`1",
        "*net.OpError",
        "Failure[main.Order]",
        "App\\Billing\\Declined",
        "&alloc::boxed::Box<dyn core::error::Error + core::marker::Send + core::marker::Sync>",
        "SdkError<GetItemError, Response<Body>>",
    ],
)
def test_each_runtimes_spelling_of_a_type_is_its_own_signature(name):
    assert crash({"errorType": name}).signature == f"handler raised {name}"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "card declined",
        "Smith, Jane",
        "Function<jane@example.com>",
        "Function<Order88120>",
        "Function<no such user>",
        "https://example.com/a",
        "A<B" * 10_000,
    ],
    ids=lambda text: text[:30],
)
def test_a_type_that_could_be_data_stays_out_of_the_signature(text):
    assert crash({"errorType": text}).signature == "handler failed"
