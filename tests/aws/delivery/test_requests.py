"""What is particular to each type of target."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import parse_qsl

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from redrive.core.delivery.request import Accepted, Refused, Unsendable
from redrive.core.letters.ids import digest
from tests.aws.delivery.bench import ROLE, raising
from tests.aws.delivery.cases import CASES, TRANSFORMED
from tests.support.messages import arn, event

API = CASES["api-gateway"]
NOON = 1_800_000_000


def api(resource, **where):
    return arn("execute-api", f"a1b2c3/{resource}", **where)


def untransformed(bench, kind, **parameters):
    bench.aim(CASES[kind], **parameters).targets[0].pop("InputPath")
    return bench


@pytest.mark.parametrize(("kind", "entries"), [("sqs", "Entries"), ("sns", "PublishBatchRequestEntries")])
def test_a_fifo_group_stops_at_its_first_failure(bench, kind, entries):
    case = CASES[kind]
    bench.aim(case, arn(kind, "orders.fifo"), SqsParameters={"MessageGroupId": "g"}).answer(case.refuse_first)
    assert bench.send(event(), event())[1] is None
    ((entry,),) = (request[entries] for request in bench.requests)
    assert (entry["MessageGroupId"], entry["MessageDeduplicationId"]) == ("g", digest("0"))


@pytest.mark.parametrize("queue", ["orders.fifo", "fair"])
def test_a_message_group_may_be_a_path_into_the_event(bench, queue):
    bench.aim(CASES["sqs"], arn("sqs", queue), SqsParameters={"MessageGroupId": "$.detail.customer"})
    bench.send(event({"customer": "ann"}), event({"customer": 7}))
    assert [each["MessageGroupId"] for each in bench.requests[0]["Entries"]] == ["ann", "7"]


def test_an_execution_that_has_our_name_already_was_delivered(bench):
    bench.aim(CASES["states"]).answer(raising("ExecutionAlreadyExists"))
    assert bench.send(event()) == [Accepted(f"earlier, as execution {digest('0')}")]


@pytest.mark.parametrize(
    ("parameters", "key"),
    [
        ({}, "the-id"),
        (TRANSFORMED, digest("0")),
        ({"KinesisParameters": {"PartitionKeyPath": "$.detail.lines[1].sku-id"}}, "b"),
        ({"KinesisParameters": {"PartitionKeyPath": "$.total"}, "InputPath": "$"}, "19.90"),
    ],
)
def test_a_records_partition_key(bench, parameters, key):
    bench.aim(CASES["kinesis"], **parameters).send(event({"lines": [{}, {"sku-id": "b"}]}, id="the-id"))
    assert bench.requests[0]["Records"][0]["PartitionKey"] == key


@pytest.mark.parametrize(
    ("path", "parameters", "reason"),
    [
        ("$.id", TRANSFORMED, "this payload is transformed"),
        ("$.detail.absent", {}, "has no text or number there"),
        ("$.detail", {}, "has no text or number there"),
        ("$.resources[*]", {}, "does not name one value"),
        ("$.detail.empty", {}, "partition key is empty"),
    ],
)
def test_a_dynamic_parameter_is_never_guessed(bench, path, parameters, reason):
    bench.aim(CASES["kinesis"], KinesisParameters={"PartitionKeyPath": path}, **parameters)
    with pytest.raises(Unsendable, match=reason):
        bench.build_request(event({"empty": ""}))


def test_log_events_go_sorted_by_the_day_and_each_gets_its_own_verdict(bench):
    bench.aim(CASES["logs"])
    info = {"expiredLogEventEndIndex": 1, "tooNewLogEventStartIndex": 2}
    bench.answer(lambda r: {"rejectedLogEventsInfo": info} if len(r["logEvents"]) > 1 else {})
    outcomes = bench.send(*(event(at=NOON + offset) for offset in (2, 0, -200_000, 1)))
    assert [isinstance(each, Accepted) for each in outcomes] == [False, False, True, True]
    times = [[each["timestamp"] // 1000 - NOON for each in r["logEvents"]] for r in bench.requests]
    assert times == [[0, 1, 2], [-200_000]]
    assert bench.requests[0]["logGroupName"] == "/aws/events/orders"


def test_a_transformed_log_event_gives_its_own_time_and_message(bench):
    bench.aim(CASES["logs"], **TRANSFORMED).send(
        '{"timestamp": "2027-01-15T08:00:00Z", "message": {"a": 1.10}}'
    )
    assert bench.requests[0]["logEvents"] == [{"timestamp": NOON * 1000, "message": '{"a": 1.10}'}]


def test_path_query_and_headers_stay_text_and_are_signed_by_the_delivery_role(bench):
    text = "a/../b?c=d&e #ü+%"
    parameters = {
        "PathParameterValues": ["$.detail.text", "all"],
        "QueryStringParameters": {"q": "$.detail.text", "price": "$5"},
        "HeaderParameters": {"X-Source": "$.source", "Host": "elsewhere.example"},
    }
    bench.aim(API, api("prod/PUT/orders/*/lines/*"), HttpParameters=parameters).send(event({"text": text}))
    got = SimpleNamespace(**bench.requests[0])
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
def test_an_apis_url_in_each_partition(bench, monkeypatch, partition, region, domain):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    sent, reply = [], SimpleNamespace(status_code=204, content=b"", headers={})
    session = SimpleNamespace(send=lambda request: sent.append(request.url) or reply)
    bench.clients("apigatewaymanagementapi", region)._endpoint.http_session = session
    bench.aim(API, api("$default/POST/orders", partition=partition, region=region)).send(event())
    assert sent == [f"https://a1b2c3.execute-api.{region}.{domain}/orders"]


@pytest.mark.parametrize(
    ("resource", "parameters", "reason"),
    [
        ("prod/POST/orders/*", {"PathParameterValues": ["$.detail.dots"]}, "another resource"),
        ("prod/POST/orders/*", {}, "one path parameter for each"),
        ("prod/POST/", {"HeaderParameters": {"X-Note": "$.detail.lines"}}, "not printable ASCII"),
        ("prod/*/", {}, "any method"),
        ("*/POST/", {}, "one API, stage and method"),
    ],
)
def test_a_request_that_cannot_be_the_one_meant_is_not_made(bench, resource, parameters, reason):
    bench.aim(API, api(resource), HttpParameters=parameters)
    with pytest.raises(Unsendable, match=reason):
        bench.build_request(event({"dots": "..", "lines": "a\r\nX-Admin: 1"}))


def test_a_target_of_any_method_gets_the_one_that_eventbridge_tried(bench):
    text = 'Got status code "500" while trying to invoke "PUT https://a1b2c3.example/prod/".'
    bench.target_client.send([bench.aim(API, api("prod/*/")).build_request(text=text)])
    assert bench.requests[0]["method"] == "PUT"


def test_an_apis_retry_after_is_passed_on_and_a_redirection_is_not_followed(bench):
    bench.aim(API).answer(raising("", 429, **{"Retry-After": "7"}))
    assert bench.send(event())[0].retry_after == 7
    bench.answer(raising("", 307, Location="/elsewhere"))
    assert bench.send(event())[0].signature == "HTTP 307"
    assert len(bench.requests) == 2


def test_an_event_for_another_accounts_bus_keeps_all_that_put_events_takes(bench):
    bus = arn("events", "event-bus/central", "eu-west-1", "210987654321")
    assert bench.aim(CASES["bus"], bus).send(event('{"a": 1.10}', at=NOON)) == [Accepted("as event new-id")]
    looked_up, put = (call.request for call in bench.clients.calls)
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


def test_a_missing_bus_is_refused_before_it_can_swallow_an_event(bench):
    bench.aim(CASES["bus"]).clients.answers["DescribeEventBus"] = raising("ResourceNotFoundException")
    with pytest.raises(Refused) as refusal:
        bench.build_request()
    assert refusal.value.failure.cause == "missing"


@pytest.mark.parametrize(("body", "reason"), [(event(source="aws.s3"), "only AWS"), ("{}", "whole events")])
def test_what_a_bus_cannot_take(bench, body, reason):
    with pytest.raises(Unsendable, match=reason):
        bench.aim(CASES["bus"]).build_request(body)


def test_a_task_gets_the_targets_parameters_and_nothing_of_an_untransformed_event(bench):
    parameters = {
        "TaskDefinitionArn": "report:3",
        "TaskCount": 2,
        "Group": "$.detail.team",
        "EnableECSManagedTags": True,
        "NetworkConfiguration": {"awsvpcConfiguration": {"Subnets": ["subnet-1"]}},
        "Tags": [{"Key": "Team", "Value": "$.detail.team"}],
    }
    untransformed(bench, "ecs", EcsParameters=parameters).send(event({"team": "Blue"}))
    assert bench.requests == [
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


def test_tasks_that_started_in_part_wait_for_a_person_and_those_that_did_not_are_retried(bench):
    bench.aim(CASES["ecs"], EcsParameters={"TaskDefinitionArn": "report:3", "TaskCount": 2})
    bench.answer(CASES["ecs"].refuse_first)
    assert bench.send("{}")[0].cause == "throttled"
    bench.answer(lambda r: CASES["ecs"].accept(r) | CASES["ecs"].refuse_first(r))
    (failure,) = bench.send("{}")
    assert (failure.cause, failure.text) == ("rejected", "Started task 1. The rest: RESOURCE:MEMORY")


def test_a_token_that_has_started_tasks_was_delivered(bench):
    bench.aim(CASES["ecs"]).answer(raising("ConflictException", resourceIds=["task/jobs/7"]))
    assert bench.send("{}") == [Accepted("earlier, as task 7")]


def test_a_job_gets_its_overrides_in_batchs_spelling(bench):
    body = {"Parameters": {"Key": "k"}, "ContainerOverrides": {"Environment": [{"Name": "A", "Value": "B"}]}}
    bench.aim(CASES["batch"]).send(json.dumps(body))
    assert bench.requests[0]["parameters"] == {"Key": "k"}
    assert bench.requests[0]["containerOverrides"] == {"environment": [{"name": "A", "value": "B"}]}


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("ecs", "taskDefinition"),
        ("batch", "JobDefinition"),
        ("codebuild", "projectName"),
        ("codebuild", "idempotencyToken"),
        ("codepipeline", "name"),
    ],
)
def test_a_payload_cannot_choose_what_is_started(bench, kind, name):
    with pytest.raises(Unsendable, match="more than the request fields"):
        bench.aim(CASES[kind]).build_request(json.dumps({name: "other"}))


def test_a_payload_cannot_set_a_field_that_the_targets_template_does_not(bench):
    untransformed(bench, "codebuild", InputTransformer={"InputTemplate": '{"sourceVersion": <commit>}'})
    bench.build_request('{"sourceVersion": "abc"}')
    with pytest.raises(Unsendable, match="own input does not"):
        bench.build_request('{"buildspecOverride": "other.yml"}')


def test_a_payload_made_for_another_target_sets_no_request_fields(bench):
    bench.aim(CASES["codebuild"]).aim(CASES["sqs"], **TRANSFORMED)
    with pytest.raises(Unsendable, match="not transformed for this target"):
        bench.build_request('{"sourceVersion": "abc"}', to=CASES["codebuild"].arn())


def test_a_redirect_uses_the_rules_parameters_for_its_address_unless_the_event_is_gone(bench):
    stream = CASES["kinesis"].arn()
    bench.aim(CASES["kinesis"], KinesisParameters={"PartitionKeyPath": "$.source"}).aim(CASES["sqs"])
    assert bench.build_request(to=stream).body["PartitionKey"] == "shop.orders"
    with pytest.raises(Unsendable, match="is transformed"):
        bench.aim(CASES["lambda"], **TRANSFORMED).build_request(to=stream)


def test_one_arn_listed_twice_with_different_parameters_is_not_guessed_at(bench):
    bench.aim(CASES["ecs"]).aim(CASES["ecs"], EcsParameters={"TaskDefinitionArn": "other:1"})
    with pytest.raises(Unsendable, match="twice"):
        bench.build_request("{}")


def test_a_type_of_target_without_a_module_is_named(bench):
    with pytest.raises(Unsendable, match=r"this type of target \(glue\)"):
        bench.aim(CASES["sqs"], arn("glue", "workflow/nightly")).build_request()


def test_parcels_for_different_targets_never_share_a_call(bench):
    parcels = [bench.aim(CASES[kind]).build_request() for kind in ("sqs", "sns")]
    assert bench.target_client.send(parcels * 2) == [Accepted()] * 4
    assert [call.name for call in bench.clients.calls] == ["SendMessageBatch", "PublishBatch"]
