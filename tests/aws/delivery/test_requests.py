"""What is particular to each type of target."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import parse_qsl

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest, AWSResponse
from botocore.credentials import Credentials

from redrive.core.delivery.request import Accepted, Refused, Unsendable
from redrive.core.letters.ids import digest
from tests.aws.delivery.cases import CASES, TRANSFORMED
from tests.aws.delivery.harness import ROLE, raising
from tests.support.messages import arn, event

API = CASES["api-gateway"]
NOON = 1_800_000_000


def api(resource, **where):
    return arn("execute-api", f"a1b2c3/{resource}", **where)


def untransformed(harness, target_type, **parameters):
    harness.add_target(CASES[target_type], **parameters).targets[0].pop("InputPath")
    return harness


@pytest.mark.parametrize(
    ("target_type", "entries"), [("sqs", "Entries"), ("sns", "PublishBatchRequestEntries")]
)
def test_a_fifo_group_stops_at_its_first_failure(harness, target_type, entries):
    case = CASES[target_type]
    harness.add_target(case, arn(target_type, "orders.fifo"), SqsParameters={"MessageGroupId": "g"}).answer(
        case.refuse_first
    )
    assert harness.send(event(), event())[1] is None
    ((entry,),) = (request[entries] for request in harness.requests)
    assert (entry["MessageGroupId"], entry["MessageDeduplicationId"]) == ("g", digest("0"))


@pytest.mark.parametrize("queue", ["orders.fifo", "fair"])
def test_a_message_group_may_be_a_path_into_the_event(harness, queue):
    harness.add_target(CASES["sqs"], arn("sqs", queue), SqsParameters={"MessageGroupId": "$.detail.customer"})
    harness.send(event({"customer": "ann"}), event({"customer": 7}))
    assert [each["MessageGroupId"] for each in harness.requests[0]["Entries"]] == ["ann", "7"]


def test_an_execution_that_has_our_name_already_was_delivered(harness):
    harness.add_target(CASES["states"]).answer(raising("ExecutionAlreadyExists"))
    assert harness.send(event()) == [Accepted(f"earlier, as execution {digest('0')}")]


@pytest.mark.parametrize(
    ("parameters", "key"),
    [
        ({}, "the-id"),
        (TRANSFORMED, digest("0")),
        ({"KinesisParameters": {"PartitionKeyPath": "$.detail.lines[1].sku-id"}}, '"b"'),
        ({"KinesisParameters": {"PartitionKeyPath": "$.detail.lines"}}, '[{},{"sku-id":"b"}]'),
        ({"KinesisParameters": {"PartitionKeyPath": "$.detail.absent.deeper"}}, "{}"),
        ({"KinesisParameters": {"PartitionKeyPath": "$.detail.none"}}, "{}"),
        ({"KinesisParameters": {"PartitionKeyPath": "$.total"}, "InputPath": "$"}, "19.90"),
    ],
)
def test_a_records_partition_key(harness, parameters, key):
    harness.add_target(CASES["kinesis"], **parameters).send(
        event({"lines": [{}, {"sku-id": "b"}], "none": None}, id="the-id")
    )
    assert harness.requests[0]["Records"][0]["PartitionKey"] == key


@pytest.mark.parametrize(
    ("path", "parameters", "reason"),
    [
        ("$.id", TRANSFORMED, "this payload is transformed"),
        ("$.resources[*]", {}, "does not name one value"),
        ("$.detail.long", {}, "over 256 characters"),
    ],
)
def test_a_dynamic_parameter_is_never_guessed(harness, path, parameters, reason):
    harness.add_target(CASES["kinesis"], KinesisParameters={"PartitionKeyPath": path}, **parameters)
    with pytest.raises(Unsendable, match=reason):
        harness.build_request(event({"long": "x" * 255}))


@pytest.mark.parametrize("path", ["$.detail.absent", "$.detail"])
def test_a_parameter_that_is_text_needs_text_in_the_event(harness, path):
    harness.add_target(CASES["sqs"], SqsParameters={"MessageGroupId": path})
    with pytest.raises(Unsendable, match="has no text or number there"):
        harness.build_request(event({"other": 1}))


def test_log_events_go_sorted_by_the_day_and_each_gets_its_own_verdict(harness):
    harness.add_target(CASES["logs"])
    info = {"expiredLogEventEndIndex": 1, "tooNewLogEventStartIndex": 2}
    harness.answer(lambda r: {"rejectedLogEventsInfo": info} if len(r["logEvents"]) > 1 else {})
    outcomes = harness.send(*(event(at=NOON + offset) for offset in (2, 0, -200_000, 1)))
    assert [isinstance(each, Accepted) for each in outcomes] == [False, False, True, True]
    times = [[each["timestamp"] // 1000 - NOON for each in r["logEvents"]] for r in harness.requests]
    assert times == [[0, 1, 2], [-200_000]]
    assert harness.requests[0]["logGroupName"] == "/aws/events/orders"


def test_a_transformed_log_event_gives_its_own_time_and_message(harness):
    harness.add_target(CASES["logs"], **TRANSFORMED).send(
        '{"timestamp": "2027-01-15T08:00:00Z", "message": {"a": 1.10}}'
    )
    assert harness.requests[0]["logEvents"] == [{"timestamp": NOON * 1000, "message": '{"a": 1.10}'}]


def test_path_query_and_headers_stay_text_and_are_signed_by_the_delivery_role(harness):
    text = "a/../b?c=d&e #ü+%"
    parameters = {
        "PathParameterValues": ["$.detail.text", "all"],
        "QueryStringParameters": {"q": "$.detail.text", "price": "$5"},
        "HeaderParameters": {"X-Source": "$.source", "Host": "elsewhere.example"},
    }
    harness.add_target(API, api("prod/PUT/orders/*/lines/*"), HttpParameters=parameters).send(
        event({"text": text})
    )
    got = SimpleNamespace(**harness.requests[0])
    path, _, query = got.path.partition("?")
    assert (got.method, path) == ("PUT", "/prod/orders/a%2F..%2Fb%3Fc%3Dd%26e%20%23%C3%BC%2B%25/lines/all")
    assert dict(parse_qsl(query)) == {"q": text, "price": "$5"}
    assert (got.headers["x-source"], got.headers["x-amz-security-token"]) == ("shop.orders", "session")

    names = got.headers["authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    host = "a1b2c3.execute-api.us-east-1.amazonaws.com"
    assert got.headers["host"] == host
    request = AWSRequest("PUT", f"https://{host}{got.path}", {n: got.headers[n] for n in names}, got.body)
    request.context["timestamp"] = got.headers["x-amz-date"]
    auth = SigV4Auth(Credentials(*ROLE.values()), "execute-api", "us-east-1")
    signature = auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)
    assert got.headers["authorization"].endswith(f"Signature={signature}")


@pytest.mark.parametrize(
    ("partition", "region", "domain"),
    [
        ("aws", "eu-west-1", "amazonaws.com"),
        ("aws-cn", "cn-north-1", "amazonaws.com.cn"),
        ("aws-us-gov", "us-gov-west-1", "amazonaws.com"),
    ],
)
def test_an_apis_url_in_each_partition(harness, monkeypatch, partition, region, domain):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    sent, reply = [], AWSResponse("", 204, {}, SimpleNamespace(stream=list))
    events = harness.clients("apigatewaymanagementapi", region).meta.events
    events.register("before-send", lambda request, **_: sent.append(request.url) or reply)
    harness.add_target(API, api("$default/POST/orders", partition=partition, region=region)).send(event())
    assert sent == [f"https://a1b2c3.execute-api.{region}.{domain}/orders"]


@pytest.mark.parametrize(
    ("resource", "parameters", "reason"),
    [
        ("prod/POST/orders/*", {"PathParameterValues": ["$.detail.dots"]}, "another resource"),
        ("prod/POST/orders/*", {}, "one path parameter for each"),
        ("prod/POST/", {"HeaderParameters": {"X-Note": "$.detail.lines"}}, "not printable ASCII"),
        ("prod/*/", {}, "any method"),
        ("*/POST/", {}, "any stage"),
        ("*/POST/", {"PathParameterValues": ["prod/admin"]}, "not a stage's name"),
        ("POST", {}, "one API, stage and method"),
    ],
)
def test_a_request_that_cannot_be_the_one_meant_is_not_made(harness, resource, parameters, reason):
    harness.add_target(API, api(resource), HttpParameters=parameters)
    with pytest.raises(Unsendable, match=reason):
        harness.build_request(event({"dots": "..", "lines": "a\r\nX-Admin: 1"}))


def test_a_target_of_any_method_gets_the_one_that_eventbridge_tried(harness):
    text = 'Got status code "500" while trying to invoke "PUT https://a1b2c3.example/prod/".'
    harness.target_client.send([harness.add_target(API, api("prod/*/")).build_request(text=text)])
    assert harness.requests[0]["method"] == "PUT"


def test_an_apis_retry_after_is_passed_on_and_a_redirection_is_not_followed(harness):
    harness.add_target(API).answer(raising("", 429, **{"Retry-After": "7"}))
    assert harness.send(event())[0].retry_after == 7
    harness.answer(raising("", 307, Location="/elsewhere"))
    assert harness.send(event())[0].signature == "HTTP 307"
    assert len(harness.requests) == 2


def test_an_event_for_another_accounts_bus_keeps_all_that_put_events_takes(harness):
    bus = arn("events", "event-bus/central", "eu-west-1", "210987654321")
    assert harness.add_target(CASES["bus"], bus).send(event('{"a": 1.10}', at=NOON)) == [
        Accepted("as event new-id")
    ]
    looked_up, put = (call.request for call in harness.clients.calls)
    assert looked_up == {"Name": bus}
    assert put["Entries"] == [
        {
            "EventBusName": bus,
            "Source": "shop.orders",
            "DetailType": "OrderPlaced",
            "Resources": [],
            "Time": datetime.fromtimestamp(NOON, UTC),
            "Detail": '{"a": 1.10}',
        }
    ]


def test_a_missing_bus_is_refused_before_it_can_swallow_an_event(harness):
    harness.add_target(CASES["bus"]).clients.answers["DescribeEventBus"] = raising(
        "ResourceNotFoundException"
    )
    with pytest.raises(Refused) as refusal:
        harness.build_request()
    assert refusal.value.failure.cause == "missing"


@pytest.mark.parametrize(("body", "reason"), [(event(source="aws.s3"), "only AWS"), ("{}", "whole events")])
def test_what_a_bus_cannot_take(harness, body, reason):
    with pytest.raises(Unsendable, match=reason):
        harness.add_target(CASES["bus"]).build_request(body)


def test_a_task_gets_the_targets_parameters_and_nothing_of_an_untransformed_event(harness):
    parameters = {
        "TaskDefinitionArn": "report:3",
        "TaskCount": 2,
        "Group": "$.detail.team",
        "EnableECSManagedTags": True,
        "NetworkConfiguration": {"awsvpcConfiguration": {"Subnets": ["subnet-1"]}},
        "Tags": [{"Key": "Team", "Value": "$.detail.team"}],
    }
    untransformed(harness, "ecs", EcsParameters=parameters).send(event({"team": "Blue"}))
    assert harness.requests == [
        {
            "cluster": CASES["ecs"].arn(),
            "taskDefinition": "report:3",
            "count": 2,
            "group": "Blue",
            "enableECSManagedTags": True,
            "networkConfiguration": {"awsvpcConfiguration": {"subnets": ["subnet-1"]}},
            "tags": [{"key": "Team", "value": "Blue"}],
            "clientToken": digest("0"),
            "startedBy": "redrive",
        }
    ]


def test_tasks_that_started_in_part_wait_for_a_person_and_those_that_did_not_are_retried(harness):
    harness.add_target(CASES["ecs"], EcsParameters={"TaskDefinitionArn": "report:3", "TaskCount": 2})
    harness.answer(CASES["ecs"].refuse_first)
    assert harness.send("{}")[0].cause == "throttled"
    harness.answer(lambda r: CASES["ecs"].accept(r) | CASES["ecs"].refuse_first(r))
    (failure,) = harness.send("{}")
    assert (failure.cause, failure.text) == ("rejected", "Started task 1. The rest: RESOURCE:MEMORY")


def test_a_token_that_has_started_tasks_was_delivered(harness):
    harness.add_target(CASES["ecs"]).answer(raising("ConflictException", resourceIds=["task/jobs/7"]))
    assert harness.send("{}") == [Accepted("earlier, as task 7")]


def test_the_override_fields_that_eventbridge_ignores_are_left_out(harness):
    container = {"name": "app", "environment": [{"name": "A", "value": "B", "note": 1}], "image": "other"}
    harness.add_target(CASES["ecs"]).send(
        json.dumps({"containerOverrides": [container], "taskDefinition": "x"})
    )
    kept = {"name": "app", "environment": [{"name": "A", "value": "B"}]}
    assert harness.requests[0]["overrides"] == {"containerOverrides": [kept]}
    assert harness.requests[0]["taskDefinition"] != "x"


def test_only_a_reply_that_started_no_task_spends_the_token(harness):
    harness.add_target(CASES["ecs"])
    spent = []
    for answer in (CASES["ecs"].refuse_first, raising("ConflictException"), raising("ServerException", 500)):
        harness.answer(answer)
        spent.append(harness.send("{}")[0].token_is_spent)
    assert spent == [True, True, False]


@pytest.mark.parametrize(
    ("values", "text", "path"),
    [
        (["beta", "7"], "", "/beta/pets/7"),
        (
            ["7"],
            'Got status code "500" while trying to invoke "POST https://a1b2c3.example/live/pets/7".',
            "/live/pets/7",
        ),
    ],
)
def test_a_stage_of_any_name_is_the_first_path_value_or_the_one_that_eventbridge_tried(
    harness, values, text, path
):
    harness.add_target(API, api("*/POST/pets/*"), HttpParameters={"PathParameterValues": values})
    harness.target_client.send([harness.build_request(text=text)])
    assert harness.requests[0]["path"] == path


TRACE = "Root=1-5759e988-bd862e3fe1be46a994272793;Parent=53995c3f42cd8ad8;Sampled=1"


@pytest.mark.parametrize(
    ("target_type", "trace_of"),
    [
        (
            "sqs",
            lambda request: request["Entries"][0]["MessageSystemAttributes"]["AWSTraceHeader"]["StringValue"],
        ),
        ("bus", lambda request: request["Entries"][0]["TraceHeader"]),
        ("states", lambda request: request["traceHeader"]),
        ("api-gateway", lambda request: request["headers"]["x-amzn-trace-id"]),
    ],
)
def test_the_events_trace_is_passed_on_without_its_lineage(harness, target_type, trace_of):
    harness.add_target(CASES[target_type])
    harness.target_client.send([harness.build_request(AWSTraceHeader=f"{TRACE};Lineage=a87bd80c:15;x=\r\n")])
    assert trace_of(harness.requests[0]) == TRACE


def test_letters_of_different_sampled_traces_share_no_call_to_a_topic(harness):
    harness.add_target(CASES["sns"])
    traces = [TRACE, TRACE.replace("5759", "1111"), TRACE[:-1] + "0", ""]
    requests = [harness.build_request(letter=str(n), AWSTraceHeader=each) for n, each in enumerate(traces)]
    harness.target_client.send(requests)
    assert [len(each["PublishBatchRequestEntries"]) for each in harness.requests] == [1, 1, 2]


def test_a_job_gets_its_overrides_in_batchs_spelling(harness):
    body = {"Parameters": {"Key": "k"}, "ContainerOverrides": {"Environment": [{"Name": "A", "Value": "B"}]}}
    harness.add_target(CASES["batch"]).send(json.dumps(body))
    assert harness.requests[0]["parameters"] == {"Key": "k"}
    assert harness.requests[0]["containerOverrides"] == {"environment": [{"name": "A", "value": "B"}]}


@pytest.mark.parametrize(
    ("target_type", "name"),
    [
        ("batch", "JobDefinition"),
        ("codebuild", "projectName"),
        ("codebuild", "idempotencyToken"),
        ("codepipeline", "name"),
    ],
)
def test_a_payload_cannot_choose_what_is_started(harness, target_type, name):
    with pytest.raises(Unsendable, match="more than the request fields"):
        harness.add_target(CASES[target_type]).build_request(json.dumps({name: "other"}))


def test_a_payload_cannot_set_a_field_that_the_targets_template_does_not(harness):
    untransformed(harness, "codebuild", InputTransformer={"InputTemplate": '{"sourceVersion": <commit>}'})
    harness.build_request('{"sourceVersion": "abc"}')
    with pytest.raises(Unsendable, match="own input does not"):
        harness.build_request('{"buildspecOverride": "other.yml"}')


def test_a_payload_made_for_another_target_sets_no_request_fields(harness):
    harness.add_target(CASES["codebuild"]).add_target(CASES["sqs"], **TRANSFORMED)
    with pytest.raises(Unsendable, match="not transformed for this target"):
        harness.build_request('{"sourceVersion": "abc"}', to=CASES["codebuild"].arn())


def test_a_redirect_uses_the_rules_parameters_for_its_address_unless_the_event_is_gone(harness):
    stream = CASES["kinesis"].arn()
    harness.add_target(CASES["kinesis"], KinesisParameters={"PartitionKeyPath": "$.source"}).add_target(
        CASES["sqs"]
    )
    assert harness.build_request(to=stream).body["PartitionKey"] == '"shop.orders"'
    with pytest.raises(Unsendable, match="is transformed"):
        harness.add_target(CASES["lambda"], **TRANSFORMED).build_request(to=stream)


def test_one_arn_listed_twice_with_different_parameters_is_not_guessed_at(harness):
    harness.add_target(CASES["ecs"]).add_target(CASES["ecs"], EcsParameters={"TaskDefinitionArn": "other:1"})
    with pytest.raises(Unsendable, match="twice"):
        harness.build_request("{}")


def test_a_type_of_target_without_a_module_is_named(harness):
    with pytest.raises(Unsendable, match=r"this type of target \(glue\)"):
        harness.add_target(CASES["sqs"], arn("glue", "workflow/nightly")).build_request()


def test_requests_for_different_targets_never_share_a_call(harness):
    requests = [harness.add_target(CASES[target_type]).build_request() for target_type in ("sqs", "sns")]
    assert harness.target_client.send(requests * 2) == [Accepted()] * 4
    assert [call.name for call in harness.clients.calls] == ["SendMessageBatch", "PublishBatch"]
