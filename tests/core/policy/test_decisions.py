import pytest

from redrive.core.config.schema import Config
from redrive.core.policy.arrival import arrive
from tests.support.messages import FUNCTION, arn, dead_letter, event, letter_of

NOW = 1_800_000_000
HOUR = 3600
AGE = "MaximumEventAgeInSeconds"


def sample():
    body = event({"total": 0, "tier": "gold"})
    return dead_letter("TIMEOUT", "Socket [closed]", body=body, exhausted="MaximumRetryAttempts")


@pytest.mark.parametrize(
    ("key", "matching", "other"),
    [
        ("origin", "rule", "lambda"),
        ("cause", "transient", "denied"),
        ("error_code", "timeout", "THROTTLING"),
        ("exhausted", "MaximumRetryAttempts", "none"),
        ("rule", "placed", "laced"),
        ("rule", "*:rule/shop/*", "*:rule/other/*"),
        ("target", "sqs:fulfilment", "analytics"),
        ("source", "shop.*", "shop"),
        ("detail_type", "OrderPlaced", "OrderPaid"),
        ("message", "socket [closed]", "socket c"),
        ("where", "detail.tier == 'gold'", "detail.tier == 'tin'"),
        ("where", "detail.total", "detail.absent"),
        ("where", "length(detail.tier) > `1`", "length(detail.total) > `1`"),
    ],
)
def test_each_condition_of_a_policy_line(key, matching, other):
    line = f'[[policy]]\naction = "park"\n{key} = '
    assert letter_of(sample(), f'{line}"{matching}"').state == "parked"
    assert letter_of(sample(), f'{line}"{other}"').state == "waiting"


def test_the_first_line_whose_conditions_all_hold_wins():
    letter = letter_of(
        sample(),
        """policy = [
            {cause = "transient", source = "billing", action = "discard"},
            {cause = ["throttled", "transient"], action = "alert"},
            {action = "park"},
        ]""",
    )
    assert (letter.state, letter.reason) == ("held", "[[policy]] 2 says alert")


@pytest.mark.parametrize(
    ("hours_old", "exhausted", "max_age", "state"),
    [
        (23, None, None, "waiting"),
        (25, None, None, "parked"),
        (2, None, "1h", "parked"),
        (1, AGE, None, "parked"),
        (25, AGE, "72h", "waiting"),
        (73, AGE, "72h", "parked"),
    ],
)
def test_the_age_limit(hours_old, exhausted, max_age, state):
    toml = f'[[target]]\nmatch = "*"\nmax_age = "{max_age}"' if max_age else ""
    then = NOW - hours_old * HOUR
    with_time = dead_letter(body=event(at=then), exhausted=exhausted, SentTimestamp=f"{NOW}000")
    transformed = dead_letter(body="{}", exhausted=exhausted, SentTimestamp=f"{then}000")
    assert letter_of(with_time, toml, NOW).state == letter_of(transformed, toml, NOW).state == state


@pytest.mark.parametrize(
    "target",
    [
        arn("events", "event-bus/other"),
        arn("ecs", "cluster/main"),
        arn("batch", "job-queue/night"),
        arn("codebuild", "project/site"),
        arn("codepipeline", "release"),
    ],
)
def test_buses_and_targets_that_start_work_are_manual_unless_the_user_says_otherwise(target):
    assert letter_of(dead_letter(target=target)).state == "parked"
    assert letter_of(dead_letter(target=target), '[[target]]\nmatch = "*"\nmode = "auto"').state == "waiting"


def test_manual_mode_parks_only_what_would_be_redriven():
    toml = '[[target]]\nmatch = "*:function:charge"\nmode = "manual"'
    assert letter_of(dead_letter(target=FUNCTION), toml).state == "parked"
    assert letter_of(dead_letter("NO_PERMISSIONS", target=FUNCTION), toml).state == "held"
    assert letter_of(dead_letter(), toml).state == "waiting"


@pytest.mark.parametrize(
    ("status", "exhausted", "state"),
    [
        (409, "MaximumRetryAttempts", "waiting"),
        (409, None, "parked"),
        (429, "MaximumRetryAttempts", "waiting"),
        (429, None, "held"),
        (503, None, "held"),
    ],
)
def test_whether_eventbridge_retried_an_api_destination_says_what_its_status_meant(status, exhausted, state):
    text = f"ApiDestination returned HTTP status {status} with payload: no"
    letter = dead_letter(
        "UNKNOWN", text, target=arn("events", "api-destination/hook/1"), exhausted=exhausted, body="{}"
    )
    assert arrive(letter, Config(), 0)[0].state == state
