"""`[[queue]]` and `[[rule]]` as settings, and what they change for a letter."""

from dataclasses import replace

import pytest

from redrive.core.config.load import parse
from redrive.core.config.queue import covers
from redrive.core.errors import InputError
from redrive.core.letters.enums import Mode, State
from redrive.core.letters.message import Attribute, Message
from redrive.core.letters.selectors import Selectors
from redrive.core.policy.arrival import arrive
from redrive.flows.drain.plan import DrainPlan

HERE = "eu-west-1:111122223333"
DLQ, TARGET, FUNCTION = (
    f"arn:aws:sqs:{HERE}:dlq",
    f"arn:aws:sqs:{HERE}:orders",
    f"arn:aws:lambda:{HERE}:function:charge",
)
QUEUE = f'[[queue]]\narn = "{DLQ}"\n'
RULE = '[[rule]]\nname = "orders"\n'
MATCHING = RULE + 'pattern = { source = ["shop"] }\n'
TO_QUEUE = f'[[rule.target]]\narn = "{TARGET}"\n'
HOOK = f"arn:aws:events:{HERE}:api-destination/crm/7f3c"
TO_HOOK = QUEUE + f'targets = ["{HOOK}"]\n'
DESCRIBED = f"""[[queue.api_destination]]
arn = "{HOOK}"
connection = "arn:aws:events:{HERE}:connection/login/9a1d"
endpoint = "https://crm.test/in"
"""


def message(**attributes):
    return Message("1", DLQ, "{}", {name: Attribute("String", value) for name, value in attributes.items()})


THROTTLED = message(RULE_ARN=f"arn:aws:events:{HERE}:rule/orders", TARGET_ARN=TARGET, ERROR_CODE="THROTTLING")


@pytest.mark.parametrize(
    ("settings", "state"),
    [
        (QUEUE, State.PARKED),
        (QUEUE + '[[policy]]\naction = "redrive"', State.PARKED),
        (QUEUE + 'mode = "auto"', State.WAITING),
        (QUEUE + '[[target]]\nmatch = "orders"\nmode = "auto"', State.WAITING),
        (QUEUE + 'mode = "auto"\n[[target]]\nmatch = "orders"\nmode = "manual"', State.PARKED),
        (QUEUE.replace(":dlq", ":another"), State.WAITING),
    ],
)
def test_an_adopted_queue_is_manual_until_it_or_the_target_says_otherwise(settings, state):
    assert arrive(THROTTLED, parse(settings.encode()), 0)[0].state is state


def test_an_automatic_queue_does_not_start_tasks_unasked():
    assert (
        parse(f'{QUEUE}mode = "auto"'.encode()).for_target(f"arn:aws:ecs:{HERE}:cluster/jobs", DLQ).mode
        is Mode.MANUAL
    )


def test_draining_an_adopted_queue_is_the_order_that_it_waits_for():
    assert DrainPlan(parse(QUEUE.encode()), Selectors()).decide(THROTTLED, 0).reason == ""


@pytest.mark.parametrize(
    ("key", "owner", "letter"),
    [
        ("function", FUNCTION, message(RequestID="1", ErrorCode="200", ErrorMessage="Boom")),
        ("subscription", f"arn:aws:sns:{HERE}:news:0a1b-2c", message()),
    ],
)
def test_the_owner_is_the_target_of_a_message_that_names_none(key, owner, letter):
    named, parsed = arrive(letter, parse(f'{QUEUE}{key} = "{owner}"'.encode()), 0)

    assert (named.target, parsed.deliverable, named.content.parse().target) == (owner, True, owner)
    assert not arrive(letter, parse(QUEUE.encode()), 0)[1].deliverable


@pytest.mark.parametrize(
    ("service", "listed", "within", "beyond"),
    [
        ("sqs", "orders-*", "orders-eu", "order"),
        ("lambda", "*", "function:charge:live", "layer:charge"),
        ("lambda", "function:charge", "function:charge", "function:charge:live"),
        ("logs", "log-group:/shop:*", "log-group:/shop", "log-group:/shopping"),
        ("logs", "log-group:/shop/*", "log-group:/shop/a:*", "log-group:/shop"),
    ],
)
def test_a_wildcard_covers_what_starts_like_it(service, listed, within, beyond):
    start = f"arn:aws:{service}:{HERE}:"
    [queue] = parse(f'{QUEUE}targets = "{start}{listed}"'.encode()).queue

    assert [covers(queue.targets, start + each) for each in (within, beyond)] == [True, False]


def test_no_policy_line_keeps_a_drill_from_alerting():
    config = parse(b'[[policy]]\ntarget = "*"\naction = "discard"')
    drill = replace(THROTTLED, queue=f"arn:aws:sqs:{HERE}:redrive-prod--drill")

    assert [arrive(each, config, 0)[0].state for each in (drill, THROTTLED)] == [State.HELD, State.DISCARDED]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ('[[queue]]\narn = "dlq"', '[[queue]] 1: arn = "dlq": write the whole ARN'),
        (QUEUE + "rule = []", 'did you mean "rules"?'),
        (QUEUE + 'mode = "atuo"', 'mode = "atuo": did you mean "auto"?'),
        *(
            (QUEUE + f'{key} = ["{wide}"]', "within one service, region and account")
            for key in ("rules", "targets")
            for wide in (
                "*",
                "arn:aws:events:eu-west-1:*:rule/a",
                "arn:aws:sqs:eu-west-1:1111*",
                "arn:aws:sqs:eu-west-1::*",
                "arn:aws:sqs:*:111122223333:a",
                f"arn:aws:*:{HERE}:a",
                "arn:aws:execute-api:eu-west-1:*:api/*",
            )
        ),
        (QUEUE + f'targets = ["arn:aws:sqs:{HERE}:*-orders"]', "one * at the end"),
        (QUEUE + f'rules = ["arn:aws:events:{HERE}:rule/*/order?"]', "one * at the end"),
        (QUEUE + f'targets = ["arn:aws:events:{HERE}:*"]', "api-destination/* or event-bus/*"),
        (QUEUE + f'targets = ["arn:aws:glue:{HERE}:*"]', "cannot deliver to glue"),
        (MATCHING + f'[[rule.target]]\narn = "arn:aws:sqs:{HERE}:*"', "write each ARN in full"),
        (QUEUE + DESCRIBED, "is not in targets"),
        (TO_HOOK + DESCRIBED.replace("https://crm.test", "https://*"), "a URL with its host"),
        (TO_HOOK + DESCRIBED.replace("/in", "/${aws:userid}"), "a URL with its host"),
        (TO_HOOK + DESCRIBED.replace("3333:connection", "4444:connection"), "not in the account and region"),
        (TO_HOOK + DESCRIBED.replace("connection/login", "connection/*"), "write the whole ARN"),
        (TO_HOOK + DESCRIBED.partition("endpoint")[0], "[[queue.api_destination]] 1: endpoint is missing"),
        (QUEUE + f'targets = ["{DLQ}"]', "the queue itself"),
        (
            QUEUE + 'rules = ["arn:aws:events:us-east-1:111122223333:rule/a"]',
            "cannot write to a queue in eu-west-1",
        ),
        (QUEUE + f'function = "{FUNCTION}"\nsubscription = "arn:aws:sns:{HERE}:news:1"', "keep one"),
        (QUEUE * 2, "is there twice"),
        ((MATCHING + TO_QUEUE) * 2, "[[rule]] orders in eu-west-1 is there twice"),
        (MATCHING, "[[rule]] 1: target is missing"),
        (MATCHING + TO_QUEUE * 6, "6 targets"),
        (RULE + TO_QUEUE, "either a pattern or a schedule"),
        (RULE + 'schedule = "rate(1 hours)"\n' + TO_QUEUE, 'write it like "rate(1 hour)"'),
        (RULE + 'schedule = "rate(1 hour)"\nbus = "shop"\n' + TO_QUEUE, "only on the default bus"),
        (RULE + 'pattern = { detail_type = ["Paid"] }\n' + TO_QUEUE, 'did you mean "detail-type"?'),
        (RULE + 'pattern = { source = "shop" }\n' + TO_QUEUE, 'write source = ["shop"]'),
        (RULE + 'pattern = { source = [{ prefx = "s" }] }\n' + TO_QUEUE, 'did you mean "prefix"?'),
        (RULE + "pattern = '{source: 1}'\n" + TO_QUEUE, "not JSON"),
        (RULE + "pattern = { time = [2027-01-01] }\n" + TO_QUEUE, "JSON has no dates"),
        (
            MATCHING + TO_QUEUE + "retry_attemps = 3",
            '[[rule]] 1: [[rule.target]] 1: retry_attemps = 3: no such key; did you mean "retry_attempts"?',
        ),
        (MATCHING + TO_QUEUE + 'input = "{}"\ninput_path = "$"', "input and input_path each say"),
        (
            MATCHING + TO_QUEUE + 'input_template = "<ordr>"\ninput_paths = { order = "$.id" }',
            'did you mean "order"?',
        ),
        (MATCHING + TO_QUEUE.replace("orders", "orders.fifo"), "needs a message_group"),
        (MATCHING + TO_QUEUE + TO_QUEUE.replace("eu-west-1", "us-east-1"), "a rule for each region"),
        (MATCHING + f'[[rule.target]]\narn = "arn:aws:ecs:{HERE}:cluster/jobs"', "protect() it"),
        (
            MATCHING + f'[[rule.target]]\narn = "arn:aws:events:{HERE}:event-bus/b"\nretry_attempts = 1',
            "no retry_attempts for a bus",
        ),
        ('[reattach]\nqueues = ["orders-dlq"]', "a DLQ that Redrive made"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(settings, said):
    with pytest.raises(InputError) as refusal:
        parse(settings.encode())

    assert said in str(refusal.value)
