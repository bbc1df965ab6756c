import pytest

from redrive.core.policy import classify
from tests.support.messages import DESTINATION, arn, dead_letter, denial, letter_of, suffix

ATTEMPTS, AGE = "MaximumRetryAttempts", "MaximumEventAgeInSeconds"
GATEWAY = arn("execute-api", "abc123/prod/POST/orders/*")

CLEAR = {
    "throttled": ["THROTTLING", "RESOURCE_LIMIT_EXCEEDED"],
    "transient": [
        "CONNECTION_FAILURE",
        "TIMEOUT",
        "INTERNAL_ERROR",
        "TRANSIENT_ASSUME_ROLE",
        "RESOURCE_MODIFICATION_COLLISION",
    ],
    "denied": [
        "NO_PERMISSIONS",
        "FAILED_TO_ASSUME_ROLE",
        "RULE_DECRYPTION_FAILURE",
        "EVENT_DECRYPTION_FAILURE",
    ],
    "missing": ["NO_RESOURCE"],
    "rejected": [
        "INVALID_JSON",
        "INVALID_PARAMETER",
        "RESOURCE_ALREADY_EXISTS",
        "THIRD_ACCOUNT_HOP_DETECTED",
        "THIRD_REGION_HOP_DETECTED",
    ],
}
STATES = {
    "throttled": {None: "waiting", ATTEMPTS: "waiting", AGE: "parked"},
    "transient": {None: "waiting", ATTEMPTS: "waiting", AGE: "parked"},
    "denied": dict.fromkeys((None, ATTEMPTS, AGE), "held"),
    "missing": dict.fromkeys((None, ATTEMPTS, AGE), "held"),
    "rejected": dict.fromkeys((None, ATTEMPTS, AGE), "parked"),
}
VAGUE = [
    "UNKNOWN",
    "ERROR_FROM_TARGET",
    "SDK_CLIENT_ERROR",
    "CROSS_ACCOUNT_INGESTION_FAILED",
    "CROSS_REGION_INGESTION_FAILED",
    "EVENTS_IN_BATCH_REQUEST_REJECTED",
    "A_CODE_FROM_NEXT_YEAR",
]


@pytest.mark.parametrize("exhausted", [None, ATTEMPTS, AGE])
@pytest.mark.parametrize(("cause", "code"), [(cause, code) for cause in CLEAR for code in CLEAR[cause]])
def test_a_clear_code_gives_the_cause(cause, code, exhausted):
    letter = letter_of(dead_letter(code, "Failed.", exhausted=exhausted))
    assert (letter.cause, letter.state) == (cause, STATES[cause][exhausted])


@pytest.mark.parametrize("code", VAGUE)
@pytest.mark.parametrize(
    ("text", "exhausted", "cause", "state"),
    [
        ("Failed.", None, "unknown", "held"),
        ("Failed.", ATTEMPTS, "transient", "waiting"),
        ("Failed.", AGE, "transient", "parked"),
        (
            suffix("AmazonKinesis", 400, "ProvisionedThroughputExceededException"),
            None,
            "throttled",
            "waiting",
        ),
        (suffix("AmazonSQS", 400, "KMS.AccessDeniedException"), ATTEMPTS, "denied", "held"),
        (suffix("AWSLambda", 404, "ResourceNotFoundException"), None, "missing", "held"),
        (suffix("AWSLambda", 413, "RequestTooLargeException"), None, "rejected", "parked"),
        (suffix("AWSLambda", 502, "null"), None, "transient", "waiting"),
        (
            "Slow (Service: Sqs, Status Code: 503, Request ID: 1f) (SDK Attempt Count: 3)",
            None,
            "transient",
            "waiting",
        ),
    ],
)
def test_a_vague_code_gives_way_to_the_service_and_then_to_the_retry_condition(
    code, text, exhausted, cause, state
):
    letter = letter_of(dead_letter(code, text, exhausted=exhausted))
    assert (letter.cause, letter.state) == (cause, state)


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        *((status, "transient") for status in (408, 500, 503)),
        *((status, "denied") for status in (401, 403, 407)),
        *((status, "rejected") for status in (400, 404, 409, 422)),
        (429, "throttled"),
    ],
)
def test_an_http_status_outranks_the_code(status, cause):
    by_destination = f"ApiDestination returned HTTP status {status} with payload: "
    by_gateway = f'Got status code "{status}" while trying to invoke "POST https://example.com/orders/1".'
    assert letter_of(dead_letter("INVALID_PARAMETER", by_destination, target=DESTINATION)).cause == cause
    assert letter_of(dead_letter("CONNECTION_FAILURE", by_gateway, target=GATEWAY)).cause == cause


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ("Timeout calling endpoint for API Destination: socket closed.", "transient"),
        ("API destination endpoint cannot be reached.", "transient"),
        ("The credentials included for the connection are not authorized for the API destination.", "denied"),
    ],
)
def test_an_endpoint_that_gave_no_status(trouble, cause):
    text = f"Unable to invoke ApiDestination endpoint: {trouble}"
    assert letter_of(dead_letter("SDK_CLIENT_ERROR", text, target=DESTINATION)).cause == cause


def test_an_endpoint_cannot_choose_its_own_cause_or_signature():
    reply = f"ApiDestination returned HTTP status 503 timeout {suffix('X', 429, 'Throttling')}"
    text = f"ApiDestination returned HTTP status 400 with payload: {reply}"
    letter = letter_of(dead_letter("UNKNOWN", text, target=DESTINATION))
    assert (letter.cause, letter.signature) == ("rejected", "UNKNOWN HTTP 400")


@pytest.mark.parametrize(
    ("status", "reply", "cause"),
    [
        (530, "TOO_MANY_REQUESTS", "throttled"),
        (215, "messages flow control", "throttled"),
        (500, "CODE: 215 DESC: messages flow control", "throttled"),
        (530, "origin unreachable", "transient"),
        (400, "TOO_MANY_REQUESTS", "rejected"),
        (200, "messages flow control", None),
    ],
)
def test_rocketmq_throttles_in_its_own_words(status, reply, cause):
    assert classify.cause_of_status(status, reply) == cause


@pytest.mark.parametrize(
    "name",
    """ThrottlingException Throttled RequestThrottled KmsThrottled KMSThrottling KMS.ThrottlingException
    TooManyRequestsException EC2ThrottledException ProvisionedThroughputExceededException
    ExecutionLimitExceeded AccountLimitExceededException
    ConcurrentPipelineExecutionsLimitExceededException RequestLimitExceeded
    ActiveStatementsExceededException SlowDown""".split(),
)
def test_the_names_under_which_aws_throttles(name):
    assert classify.of_service(name, status=400).cause == "throttled"


def signature(**how):
    return letter_of(dead_letter("NO_PERMISSIONS", denial(**how))).signature


def test_a_signature_ignores_what_differs_between_requests():
    role = "arn:aws:sts::123456789012:assumed-role/sender"
    one = signature(principal=f"{role}/0a1b", request="11111111-0000-4000-8000-000000000000")
    assert one == signature(principal=f"{role}/9f8e", request="22222222-0000-4000-8000-000000000000")
    assert one.endswith("role/sender may not sqs:sendmessage (no resource-based policy allows it)")


@pytest.mark.parametrize(
    "difference",
    [{"action": "kms:GenerateDataKey"}, {"principal": "scheduler.amazonaws.com"}, {"kind": "identity"}],
)
def test_a_signature_keeps_what_tells_causes_apart(difference):
    assert signature(**difference) != signature()


@pytest.mark.parametrize(
    "name", ["InvalidSubnetID", "InvalidSecurityGroupID", "InvalidRuntime", "InvalidZipFile"]
)
def test_a_function_that_lambda_cannot_start_is_no_fault_of_the_letter(name):
    assert classify.of_service(f"{name}Exception", status=502).cause == "missing"
