"""`[[queue]]` and `[[rule]]` as settings, and what they change for a letter."""

from dataclasses import replace

import pytest

from redrive.core.config.load import parse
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
        (QUEUE + f'targets = ["arn:aws:sqs:{HERE}:*"]', "write each ARN in full"),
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
