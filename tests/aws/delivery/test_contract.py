"""What every type of target promises."""

import pytest

from redrive.aws.delivery.targets.base import Target
from redrive.core.delivery.request import Accepted, Unsendable
from redrive.core.target_types import DELIVERABLE_TYPES, target_type_of
from tests.aws.delivery.cases import CASES, TEXT
from tests.aws.delivery.harness import ServiceError, raising

# The operations whose IAM action has another name.
IAM_ACTIONS = {"SendMessageBatch": "SendMessage", "PublishBatch": "Publish", "Invoke": "InvokeFunction"}


def each_case(having="operation"):
    chosen = {name: case for name, case in CASES.items() if getattr(case, having)}
    return pytest.mark.parametrize("case", chosen.values(), ids=chosen)


def causes_of(outcomes):
    return ["accepted" if isinstance(each, Accepted) else each.cause for each in outcomes]


def case_of(target_type):
    return CASES[target_type.name.lower().replace("_", "-")]


each_type = pytest.mark.parametrize("target_type", DELIVERABLE_TYPES, ids=lambda each: each.name)


@each_type
def test_every_type_has_one_class(target_type):
    assert len([each for each in Target.__subclasses__() if each.target_type is target_type]) == 1


@each_type
def test_every_type_has_a_case_whose_arn_is_of_that_type(target_type):
    assert target_type_of(case_of(target_type).arn()) is target_type


def test_every_case_is_of_a_type_in_the_table():
    assert len(CASES) == len(DELIVERABLE_TYPES)


@each_type
def test_a_type_that_a_configured_rule_may_have_says_what_eventbridge_calls(target_type):
    assert target_type.spec.eventbridge_actions or target_type.spec.unfit_for_rule


# An API destination is reached through the relay, and API Gateway by plain HTTP, which has no operation.
@pytest.mark.parametrize(
    "target_type", [each for each in DELIVERABLE_TYPES if not each.spec.http], ids=lambda each: each.name
)
def test_the_delivery_role_is_allowed_every_call_that_a_delivery_makes(harness, target_type):
    case = case_of(target_type)
    harness.add_target(case).send(case.body(TEXT))
    made = {f"{case.service}:{IAM_ACTIONS.get(call.name, call.name)}" for call in harness.clients.calls}
    assert made
    assert made <= set(target_type.spec.delivery_actions)


@each_case()
@pytest.mark.parametrize(
    ("partition", "region"), [("aws", "eu-west-1"), ("aws-cn", "cn-north-1"), ("aws-us-gov", "us-gov-west-1")]
)
def test_the_exact_payload_goes_to_the_targets_own_region(harness, case, partition, region):
    harness.add_target(case, case.arn(partition=partition, region=region))
    assert causes_of(harness.send(body := case.body(TEXT))) == ["accepted"]
    assert [case.carried(request) for request in harness.requests] == [[case.expected(body)]]
    assert {call.region for call in harness.clients.calls} == {region}


@each_case()
def test_a_call_holds_as_many_letters_as_the_service_allows(harness, case):
    most = case.batch[0] if case.batch else 1
    bodies = [case.body(n) for n in range(most + 1)]
    if most > 1000:
        # Only the shortest of messages reach this count before the limit on bytes.
        bodies = ['{"timestamp": 1, "message": "m"}'] * len(bodies)
    assert set(causes_of(harness.add_target(case).send(*bodies))) == {"accepted"}
    assert [len(case.carried(request)) for request in harness.requests] == [most, 1]


@each_case("batch")
def test_a_call_holds_no_more_bytes_than_the_service_allows(harness, case):
    limit = case.batch[1]
    bodies = [case.body("ü" * (limit // 16)) for _ in range(9)]
    harness.add_target(case).send(*bodies)
    calls = [case.carried(request) for request in harness.requests]
    assert [each for call in calls for each in call] == [case.expected(body) for body in bodies]
    assert max(len("".join(call).encode()) for call in calls) <= limit


@each_case("refuse_first")
def test_a_failure_inside_a_200_fails_that_letter_alone(harness, case):
    harness.add_target(case).answer(case.refuse_first)
    first, *rest = causes_of(harness.send(*(case.body(n) for n in range(3 if case.batch else 1))))
    assert first != "accepted"
    assert rest == ["accepted"] * len(rest)


@each_case()
def test_throttling_is_recognised_and_not_retried_behind_the_pacer(harness, case):
    harness.add_target(case).answer(raising(*case.throttled))
    assert causes_of(harness.send(case.body(TEXT))) == ["throttled"]
    assert len(harness.requests) == 1


@each_case()
def test_a_denial_is_recognised(harness, case):
    harness.add_target(case).answer(raising(case.denied, 403))
    assert causes_of(harness.send(case.body(TEXT))) == ["denied"]


@each_case()
def test_only_a_payload_over_the_limit_is_unsendable(harness, case):
    harness.add_target(case).build_request(case.body("x" * (case.max_bytes - 1000)))
    with pytest.raises(Unsendable, match="is over the"):
        harness.build_request(case.body("x" * case.max_bytes))


@each_case("token")
def test_a_letter_keeps_its_token_and_shares_it_with_no_other(harness, case):
    harness.add_target(case)
    for letter in ("a", "a", "b"):
        harness.target_client.send([harness.build_request(case.body(TEXT), letter)])
    first, again, other = map(case.token, harness.requests)
    assert first == again != other


@each_case()
@pytest.mark.parametrize(
    "body",
    [
        "secret",
        '["secret"]',
        '{"secret": 1, "timestamp": {}, "message": "secret"}',
        '{"id": [], "source": 1, "detail-type": {}, "time": "secret", "detail": 1, "resources": 7}',
    ],
)
def test_a_payload_of_any_shape_is_built_or_parked_without_being_quoted(harness, case, body):
    try:
        outcome = harness.add_target(case).build_request(body).target
    except Unsendable as reason:
        outcome = str(reason)
    assert "secret" not in outcome


@pytest.mark.parametrize("name", ["sqs", "sns", "bus", "kinesis", "firehose", "logs"])
def test_a_letter_that_fails_its_whole_call_is_the_only_one_rejected(harness, name):
    case, accepted = CASES[name], []

    def answer(request):
        if any("invalid" in each for each in case.carried(request)):
            raise ServiceError("ValidationException")
        accepted.extend(case.carried(request))
        return case.accept(request)

    harness.add_target(case).answer(answer)
    bodies = [case.body("invalid" if n == 3 else n) for n in range(8)]
    assert causes_of(harness.send(*bodies)) == ["accepted"] * 3 + ["rejected"] + ["accepted"] * 4
    assert accepted == [case.expected(body) for body in bodies if "invalid" not in body]


@each_case("batch")
def test_a_call_that_the_target_itself_fails_is_not_split(harness, case):
    harness.add_target(case).answer(raising(*case.throttled))
    assert causes_of(harness.send(*map(case.body, range(4)))) == ["throttled"] * 4
    assert len(harness.requests) == 1
