"""What takes minutes on a real clock."""

import time

import pytest

from redrive.aws.clients import Clients
from redrive.aws.drain.dlq import SqsDlq
from redrive.aws.operator.explain_errors import explained
from redrive.cli.drain import display, workers
from redrive.core.config.schema import Config
from redrive.core.errors import RedriveError
from redrive.core.letters.selectors import Selectors
from redrive.flows.drain.in_flight import InFlightMessages
from redrive.flows.drain.plan import DrainPlan
from redrive.flows.drain.run import Drain
from redrive.flows.ports import Clock
from tests.support.loopback import NAME
from tests.support.messages import dead_letter, denial


@pytest.fixture
def clients(sqs, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", sqs.url)
    return Clients()


def test_waiting_letters_are_kept_hidden_and_those_that_are_left_ever_more_cheaply(sqs, clients):
    sqs.put([waiting := dead_letter(), left := dead_letter()])
    now = [1000.0]
    in_flight = InFlightMessages(SqsDlq(clients, NAME), Clock(lambda: now[0]))
    in_flight.receive()
    in_flight.leave(left.id)
    for _ in range(1800):
        now[0] += 1
        in_flight.keep_hidden()
    assert in_flight.close() == 0
    assert 1800 // 60 <= sqs.extensions.count(waiting.id) <= 1800 // 45
    assert 2 <= sqs.extensions.count(left.id) <= 6
    assert len(sqs.visible) == 2


def test_a_message_that_sqs_hands_out_again_is_not_taken_again(sqs, clients):
    sqs.put(messages := [dead_letter(), dead_letter()])
    in_flight = InFlightMessages(SqsDlq(clients, NAME), Clock())
    assert in_flight.receive() == messages
    in_flight.delete([messages[0].id])
    sqs.reveal()
    assert in_flight.receive() == []
    in_flight.close()
    assert (list(sqs.visible), sqs.hidden) == ([messages[1].id], {})


def test_empty_replies_at_the_limit_of_messages_in_flight_are_not_taken_for_the_end(sqs, clients, capsys):
    sqs.most_hidden = 50
    sqs.put([dead_letter("NO_PERMISSIONS", denial()) for _ in range(60)] + [dead_letter()])
    began = time.time()
    clock = Clock(lambda: began + (time.time() - began) * 40)
    in_flight = InFlightMessages(SqsDlq(clients, NAME), clock)
    work = Drain(
        in_flight, DrainPlan(Config(), Selectors()), workers.target_clients(clients, Config()), clock=clock
    )
    work.run([], lambda counts: None)
    in_flight.close()
    assert work.counts.left.total() == 50
    assert work.counts.unseen == 11
    display.report(work.counts, 120_000, interrupted=False, as_json=False)
    assert "--park-to" in capsys.readouterr().err


def drain_where_extensions_fall_due(sqs, clients):
    """One letter a second, on a clock that reaches each visibility timeout in under a second."""
    bodies = sqs.put([dead_letter() for _ in range(60)])
    began = time.time()
    in_flight = InFlightMessages(SqsDlq(clients, NAME), Clock(lambda: began + (time.time() - began) * 40))
    plan = DrainPlan(Config(), Selectors(), rate=1)
    with pytest.raises(RedriveError) as raised, explained():
        Drain(in_flight, plan, workers.target_clients(clients, Config())).run([], lambda counts: None)
    in_flight.close()
    assert len(sqs.bodies()) < len(bodies)
    remaining = [each["Body"] for each in (sqs.visible | sqs.hidden).values()]
    assert sorted(sqs.bodies() + remaining) == sorted(bodies)
    return str(raised.value)


def test_it_stops_with_the_remedy_if_it_may_not_keep_messages_hidden(sqs, clients):
    sqs.denied.add("ChangeMessageVisibilityBatch")
    said = drain_where_extensions_fall_due(sqs, clients)
    assert "ChangeMessageVisibilityBatch failed with AccessDenied. Ask for that permission" in said


def refuse_entries(sqs, refused):
    def change_visibility(Entries, **_):
        failed = [each for each in Entries if each["VisibilityTimeout"] and refused(each["ReceiptHandle"])]
        return {"Failed": [{"Id": each["Id"], "Code": "MessageNotInflight"} for each in failed]}

    sqs.ChangeMessageVisibilityBatch = change_visibility


def test_it_stops_if_sqs_keeps_refusing_to_hide_a_letter_that_is_yet_to_be_sent(sqs, clients):
    refuse_entries(sqs, lambda handle: True)
    said = drain_where_extensions_fall_due(sqs, clients)
    assert "SQS would not keep a message hidden (MessageNotInflight)" in said


def test_one_refused_extension_is_tried_again_and_that_of_a_left_message_is_no_error(sqs, clients):
    sqs.put([waiting := dead_letter(), left := dead_letter()])
    tried = []

    def refused(handle):
        tried.append(handle)
        return handle == left.id or tried.count(handle) == 1

    refuse_entries(sqs, refused)
    now = [1000.0]
    in_flight = InFlightMessages(SqsDlq(clients, NAME), Clock(lambda: now[0]))
    in_flight.receive()
    in_flight.leave(left.id)
    for _ in range(29):
        now[0] += 1
        in_flight.keep_hidden()
        in_flight._wait_for_calls()
    in_flight.close()
    assert tried.count(waiting.id) == 2
    assert tried.count(left.id) == 1
    assert in_flight.error is None
