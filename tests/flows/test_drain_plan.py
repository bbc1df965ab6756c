"""Which letters a drain takes, what its preview says of them, and what it suggests if it takes none."""

from redrive.aws.delivery.target_client import AwsTargetClient
from redrive.core.config import load
from redrive.core.config.schema import Config
from redrive.core.letters.selectors import Selectors
from redrive.flows.drain import peek, widening
from redrive.flows.drain.plan import DrainPlan
from tests.simulation.scheduler import START
from tests.simulation.world import Simulation
from tests.support.messages import dead_letter, destination_record, event


def ask(question):
    """What `question` returns, when it is given the clients of the targets and the time."""
    simulation = Simulation()
    client = AwsTargetClient(lambda: simulation._clients, simulation.clock)
    return simulation.ask(lambda: question(lambda target: client, simulation.now))


def test_all_does_not_take_the_record_of_a_success_that_a_policy_parks():
    config = load.parse(b'[[policy]]\norigin = "lambda"\naction = "park"')
    plan = DrainPlan(config, Selectors(), max_age=1e9, everything=True)
    records = destination_record(condition="Success"), destination_record(errorType="KeyError")
    assert [plan.decide(each, START).selected for each in records] == [False, True]


def test_a_preview_sends_no_more_than_the_limit():
    messages = [dead_letter(body=event(at=START)) for _ in range(10)]
    plan = DrainPlan(Config(), Selectors(limit=3))
    groups = ask(lambda clients, now: peek.groups(messages, plan, clients, now))
    assert {group.reason: count for group, count in groups} == {"": 3, "it is past the limit": 7}


def test_the_suggested_age_takes_a_letter_that_has_no_time_and_outlived_its_event_age():
    messages = [dead_letter(body='{"transformed": true}', exhausted="MaximumEventAgeInSeconds")]
    plan = DrainPlan(Config(), Selectors())
    wider = ask(lambda clients, now: widening.widened(plan, messages, clients, now))
    assert wider.max_age == 2 * 86400
