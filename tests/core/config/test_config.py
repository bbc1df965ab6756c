import math

import pytest

from redrive.core.config import load, schema
from redrive.core.errors import InputError
from redrive.core.util import units
from tests.support.messages import FUNCTION, QUEUE, arn

TARGET = '[[target]]\nmatch = "*"\n'
POLICY = '[[policy]]\naction = "park"\n'


@pytest.mark.parametrize(
    ("toml", "says"),
    [
        ('[[policy]]\naction = "prak"', '[[policy]] 1: action = "prak": did you mean "park"?'),
        (POLICY + 'eror_code = "TIMEOUT"', 'eror_code = "TIMEOUT": no such key; did you mean "error_code"?'),
        (POLICY + 'error_code = "THROTLING"', 'error_code = "THROTLING": did you mean "THROTTLING"?'),
        (POLICY + 'exhausted = "MaxRetryAttempts"', 'did you mean "MaximumRetryAttempts"?'),
        (POLICY + 'where = "detail.["', 'where = "detail.[": not JMESPath'),
        (POLICY + 'where = "lenght(detail)"', "not JMESPath (Unknown function: lenght())"),
        (POLICY + "cause = []", "an empty list matches nothing"),
        ('[[policy]]\ncause = "denied"', "[[policy]] 1: action is missing"),
        ('[[policy]]\naction = "discard"', "this would discard every letter"),
        ('[policy]\naction = "park"', "write [[policy]], with two brackets"),
        ('[alert]\nemail = "a@example.com"', 'no such key; did you mean "alerts"?'),
        ('[alerts]\nemail = "a@example.com, b@example.com"', "write addresses as a list"),
        (f'[alerts]\ntopic_arn = "{QUEUE}"', "write an ARN, such as arn:aws:sns"),
        (f'[alerts]\ntopic_arn = "{arn("sns", "pages.fifo")}"', "is a FIFO topic"),
        (f'[alerts]\nchat_topic_arn = "{arn("sns", "chat.fifo")}"', "is a FIFO topic"),
        ('[[team]]\nname = "Pay ments"', "lower-case letters, digits and single hyphens"),
        ('[[team]]\nname = "none"', "stands for no team"),
        ('[[team]]\nname = "a"\n[[team]]\nname = "a"', "[[team]] a is there twice"),
        ('[[team]]\nname = "a"\nrule = "x"', 'did you mean "rules"?'),
        ('[[team]]\nname = "a"\nseverity = "critcal"', 'did you mean "critical"?'),
        ('alerts.pagerduty_url = "http://pager.example.com"', "write an https address"),
        (TARGET + "max_age = 72", "max_age = 72: write a number with its unit"),
        (TARGET + "max_age = 72h", "is not valid TOML"),
        (TARGET + "rate = 0", 'rate = 0: write letters a second, 0.01 or more, or "unlimited"'),
        (TARGET + "rate = nan", "write letters a second"),
        (
            TARGET + f'fallback = "{arn("ecs", "cluster/main")}"',
            "does not send to this type of target unasked",
        ),
        ('name = "Prod_EU"', "cannot name a deployment"),
        ('retain = "7d"', 'write a time from "14d"'),
        ('[retry]\ninitial_backoff = "5m"', "initial_backoff is longer than max_backoff"),
        ('[retry]\nattempt_timeout = "4m"', "can take 16m 30s, and dispatch is stopped after 15m"),
        (
            f'[retry]\nimmediate_retries = 10\n{TARGET}retry.attempt_timeout = "2m"',
            "[[target]] 1: immediate_retries = 10",
        ),
    ],
)
def test_a_mistake_is_named_with_its_remedy(toml, says):
    with pytest.raises(InputError, match=r"^redrive\.toml") as error:
        load.parse(toml.encode())
    assert says in str(error.value)


def test_a_file_from_a_windows_editor_in_other_letter_case_reads_like_a_clean_one():
    clean = '[[policy]]\naction = "park"\nexhausted = "MaximumRetryAttempts"\n'
    saved = '\ufeff[[Policy]]\r\n\r\nAction = "PARK"\r\nexhausted = "maximum_retry_attempts "\r\n'
    assert load.parse(saved.encode()) == load.parse(clean.encode())


def test_a_file_in_another_encoding_is_refused_by_name():
    with pytest.raises(InputError, match="Save it as UTF-8"):
        load.parse('name = "prod"'.encode("utf-16"))


def test_for_each_setting_the_first_matching_line_wins():
    settings = load.parse(b"""
        retry.max_attempts = 4
        target = [{match = "charge", rate = 20, retry.jitter = 0}, {match = "*", rate = 5, max_age = "3d"}]
    """)
    route = settings.for_target(FUNCTION)
    assert (route.rate, route.max_age, route.retry.jitter, route.retry.max_attempts) == (20, 259200, 0, 4)
    assert (settings.for_target(QUEUE).rate, settings.for_target(QUEUE).retry.jitter) == (5, 0.2)


@pytest.mark.parametrize(
    ("target", "rate"),
    [
        (QUEUE, math.inf),
        (arn("kinesis", "stream/s"), math.inf),
        (FUNCTION, 100),
        (arn("ecs", "cluster/c"), 1),
    ],
)
def test_the_default_rate_follows_the_type_of_target(target, rate):
    assert schema.Config().for_target(target).rate == rate


@pytest.mark.parametrize(
    "text", ["90m", "1.5h", "1h30m", "1 hour, 30 Minutes", " 90 MIN ", "PT1H30M", "5400s"]
)
def test_spellings_of_a_duration(text):
    assert units.seconds(text) == 5400


@pytest.mark.parametrize("text", ["90", "1,5h", "P1M", "1 month", "-2h", "", "P"])
def test_a_duration_in_doubt_is_refused(text):
    with pytest.raises(ValueError, match="with its unit"):
        units.seconds(text)


@pytest.mark.parametrize(
    ("text", "means"),
    [
        ("2h", "2027-01-15T06:00:00Z"),
        ("2 hours ago", "2027-01-15T06:00:00Z"),
        ("Yesterday", "2027-01-14T00:00:00Z"),
        ("2027-01-03", "2027-01-03T00:00:00Z"),
        ("2027/1/3 3:05", "2027-01-03T03:05:00Z"),
        ("2027-01-03 03:05:09 UTC", "2027-01-03T03:05:09Z"),
        ("2027-01-03t03:05+01:00", "2027-01-03T02:05:00Z"),
    ],
)
def test_spellings_of_a_time(text, means):
    assert units.iso(units.moment(text, 1_800_000_000)) == means


def test_a_date_that_could_be_two_days_is_refused():
    with pytest.raises(ValueError, match="2027-01-31"):
        units.moment("01/02/2027", 0)


@pytest.mark.parametrize("secret", ["0123456789abcdef" * 2, "https://hooks.example.com/services/T0/B0/x"])
def test_a_secret_that_is_pasted_in_place_of_its_name_is_refused_and_not_repeated(secret):
    with pytest.raises(InputError, match="name a Secrets Manager secret") as refusal:
        load.parse(f'alerts.slack_secret = "{secret}"'.encode())
    assert secret not in str(refusal.value)


@pytest.mark.parametrize(
    "line",
    [
        'slack_secret = "hooks.slack.com/services/T0AB/B0CD/Zq7x"',
        'slack_secret = "T0AB/B0CD/Zq7x"',
        'slack_webhook = "https://hooks.slack.com/services/T0AB/B0CD/Zq7x"',
        'email = "https://hooks.slack.com/services/T0AB/B0CD/Zq7x"',
        f'pagerduty_secret = "{"Zq7x" * 8}"',
        f'routing_key = "{"Zq7x" * 8}"',
        f'pagerduty_url = "https://events.pagerduty.com/integration/{"Zq7x" * 8}/enqueue"',
    ],
)
@pytest.mark.parametrize("table", ["[alerts]", "[alert]", '[[team]]\nname = "a"', "[team]"])
def test_a_pasted_secret_is_refused_and_not_repeated(table, line):
    with pytest.raises(InputError) as refusal:
        load.parse(f"{table}\n{line}".encode())
    assert "Zq7x" not in str(refusal.value)
