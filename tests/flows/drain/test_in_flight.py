"""What takes minutes on a real clock."""

import time

import pytest

from redrive.aws.clients import Clients
from redrive.aws.drain.dlq import SqsDlq
from redrive.cli.drain import display, workers
from redrive.core.config.schema import Config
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
        in_flight.tend()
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
    work.run([], lambda tally: None)
    in_flight.close()
    assert (work.tally.left.total(), work.tally.unseen) == (50, 11)
    display.report(work.tally, 120_000, interrupted=False, as_json=False)
    assert "--park-to" in capsys.readouterr().err
