import pytest

from redrive.aws.delivery.targets import sqs
from redrive.core.delivery.request import ACCEPTED
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.enums import Cause
from redrive.core.letters.failure import Failure
from tests.simulation.scheduler import START
from tests.simulation.world import Simulation
from tests.support.messages import FIFO, QUEUE, SIBLING, arn, dead_letter, event
from tests.support.scenes import scene

BODY = event(id="one", at=START)
KEYED = (
    """[[target]]\nmatch = "*"\ndedupe_key = '["detail-type", detail.paymentId]'\ndedupe_window = "10m" """
)


def outcome(*messages, toml="", listed=None, apart=False):
    simulation = Simulation(toml=toml)
    simulation.listed = listed or simulation.listed
    # Letters before them widen the round, so that the two can meet in one.
    simulation.dead_letter([dead_letter(body=event(at=START - 9000)) for _ in range(3)])
    for some in [[each] for each in messages] if apart else [messages]:
        simulation.dead_letter(list(some))
        simulation.run(5)
    return simulation


def payment(detail, age=0):
    return dead_letter(body=event(detail, at=START - age))


@pytest.mark.parametrize("apart", [False, True])
def test_an_event_dead_lettered_twice_is_delivered_once(apart):
    simulation = outcome(dead_letter(body=BODY), dead_letter(body=BODY), apart=apart)
    assert simulation.targets[QUEUE].accepted.count(BODY) == 1
    (duplicate,) = (each for each in simulation.ledger.letters.values() if each.state == "discarded")
    duplicate_of = simulation.ledger.letters[duplicate.duplicate_of]
    assert (duplicate_of.state, duplicate_of.content.message.body) == ("delivered", BODY)


def test_a_restored_duplicate_can_be_sent():
    simulation = outcome(dead_letter(body=BODY), dead_letter(body=BODY))
    simulation.order(Verb.RESTORE)
    simulation.order(Verb.RETRY)
    assert simulation.targets[QUEUE].accepted.count(BODY) == 2


def test_a_twin_that_was_never_delivered_does_not_count():
    simulation = outcome(dead_letter("INVALID_PARAMETER", body=BODY), dead_letter(body=BODY))
    assert simulation.targets[QUEUE].accepted.count(BODY) == 1


@pytest.mark.parametrize(
    ("second", "listed"),
    [
        (dead_letter(body=BODY, target=SIBLING), None),
        (dead_letter(body=BODY, rule=arn("events", "rule/shop/other")), None),
        (dead_letter(body=BODY[:-1] + ',"replay-name":"again"}'), None),
        (dead_letter(body=BODY), [{"Arn": QUEUE, "Id": "a"}, {"Arn": QUEUE, "Id": "b"}]),
        (dead_letter(body=BODY), [{"Arn": QUEUE, "Input": BODY}]),
    ],
    ids=["other target", "other rule", "replay", "listed twice", "constant input"],
)
def test_the_same_id_is_not_always_the_same_delivery(second, listed):
    assert outcome(dead_letter(body=BODY), second, listed=listed).totals() == {"delivered": 5}


def test_equal_bodies_alone_are_not_duplicates():
    assert outcome(dead_letter(body='{"a":1}'), dead_letter(body='{"a":1}')).totals() == {"delivered": 5}


@pytest.mark.parametrize(
    ("first", "second", "discarded"),
    [
        (payment({"paymentId": 7}, age=500), payment({"paymentId": 7}), 1),
        (payment({"paymentId": 0}), payment({"paymentId": 0}), 1),
        (payment({"paymentId": 7}, age=700), payment({"paymentId": 7}), None),
        (payment({"paymentId": 7}), payment({"paymentId": "7"}), None),
        (payment({}), payment({}), None),
        (payment({"paymentId": ""}), payment({"paymentId": ""}), None),
    ],
    ids=["within the window", "zero", "outside it", "other type", "missing", "empty"],
)
def test_a_business_key(first, second, discarded):
    assert outcome(first, second, toml=KEYED).totals().get("discarded") == discarded


@pytest.mark.parametrize("by_job", [False, True])
def test_a_token_changes_only_after_a_reply_that_spent_it(monkeypatch, by_job):
    simulation, target, _ = scene(1, FIFO, 'mode = "manual"' if by_job else "")
    replies = [
        Failure(Cause.TRANSIENT, "no reply"),
        Failure(Cause.UNKNOWN if by_job else Cause.THROTTLED, "no room", token_is_spent=True),
    ]
    monkeypatch.setattr(sqs, "results_by_id", lambda reply, count: [replies.pop(0) if replies else ACCEPTED])
    simulation.run(10)
    for _ in range(2 * by_job):
        simulation.order(Verb.RETRY, wait=10)
    (letter,) = simulation.ledger.letters.values()
    assert [call.token for call in target.calls] == [letter.id, letter.id, f"{letter.id}-1"]
