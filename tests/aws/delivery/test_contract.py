"""What every type of target promises."""

import pytest

from redrive.aws.delivery.targets import TARGETS
from redrive.core.delivery.request import Accepted, Unsendable
from redrive.core.target_types import target_type_of
from tests.aws.delivery.bench import raising
from tests.aws.delivery.cases import CASES, TEXT


def each_case(having="operation"):
    chosen = {name: case for name, case in CASES.items() if getattr(case, having)}
    return pytest.mark.parametrize("case", chosen.values(), ids=chosen)


def verdicts(outcomes):
    return ["accepted" if isinstance(each, Accepted) else each.cause for each in outcomes]


def test_every_type_of_target_has_a_case():
    assert {name: target_type_of(case.arn()).name for name, case in CASES.items()} == {n: n for n in TARGETS}


@each_case()
@pytest.mark.parametrize(
    ("partition", "region"), [("aws", "eu-west-1"), ("aws-cn", "cn-north-1"), ("aws-us-gov", "us-gov-west-1")]
)
def test_the_exact_payload_goes_to_the_targets_own_region(bench, case, partition, region):
    bench.aim(case, case.arn(partition=partition, region=region))
    assert verdicts(bench.send(body := case.body(TEXT))) == ["accepted"]
    assert [case.carried(request) for request in bench.requests] == [[case.expected(body)]]
    assert {call.region for call in bench.clients.calls} == {region}


@each_case()
def test_a_call_holds_as_many_letters_as_the_service_allows(bench, case):
    most = case.batch[0] if case.batch else 1
    bodies = [case.body(n) for n in range(most + 1)]
    if most > 1000:
        # Only the shortest of messages reach this count before the limit on bytes.
        bodies = ['{"timestamp": 1, "message": "m"}'] * len(bodies)
    assert set(verdicts(bench.aim(case).send(*bodies))) == {"accepted"}
    assert [len(case.carried(request)) for request in bench.requests] == [most, 1]


@each_case("batch")
def test_a_call_holds_no_more_bytes_than_the_service_allows(bench, case):
    limit = case.batch[1]
    bodies = [case.body("ü" * (limit // 16)) for _ in range(9)]
    bench.aim(case).send(*bodies)
    calls = [case.carried(request) for request in bench.requests]
    assert [each for call in calls for each in call] == [case.expected(body) for body in bodies]
    assert max(len("".join(call).encode()) for call in calls) <= limit


@each_case("refuse_first")
def test_a_failure_inside_a_200_fails_that_letter_alone(bench, case):
    bench.aim(case).answer(case.refuse_first)
    first, *rest = verdicts(bench.send(*(case.body(n) for n in range(3 if case.batch else 1))))
    assert first != "accepted"
    assert rest == ["accepted"] * len(rest)


@each_case()
def test_throttling_is_recognised_and_not_retried_behind_the_pacer(bench, case):
    bench.aim(case).answer(raising(*case.throttled))
    assert verdicts(bench.send(case.body(TEXT))) == ["throttled"]
    assert len(bench.requests) == 1


@each_case()
def test_a_denial_is_recognised(bench, case):
    bench.aim(case).answer(raising(case.denied, 403))
    assert verdicts(bench.send(case.body(TEXT))) == ["denied"]


@each_case()
def test_only_a_payload_over_the_limit_is_unsendable(bench, case):
    bench.aim(case).build_request(case.body("x" * (case.max_bytes - 1000)))
    with pytest.raises(Unsendable, match="is over the"):
        bench.build_request(case.body("x" * case.max_bytes))


@each_case("token")
def test_a_letter_keeps_its_token_and_shares_it_with_no_other(bench, case):
    bench.aim(case)
    for letter in ("a", "a", "b"):
        bench.target_client.send([bench.build_request(case.body(TEXT), letter)])
    first, again, other = map(case.token, bench.requests)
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
def test_a_payload_of_any_shape_is_packed_or_parked_without_being_quoted(bench, case, body):
    try:
        outcome = bench.aim(case).build_request(body).target
    except Unsendable as reason:
        outcome = str(reason)
    assert "secret" not in outcome
