"""A rate is that of whoever gets the letters, from however many lanes they come."""

import pytest

from redrive.core.jobs.verbs import Verb
from redrive.core.letters.selectors import Selectors
from tests.flows.jobs.test_jobs import held
from tests.flows.jobs.test_previews import carry_out, events, parked, propose, shown
from tests.flows.jobs.test_sharing import PARKED, arrive, with_parked
from tests.simulation.world import Simulation
from tests.support.messages import FIFO, FUNCTION, QUEUE, SIBLING, arn
from tests.support.scenes import busiest_second

OTHER_DLQ = arn("sqs", "redrive-default--billing")


@pytest.mark.parametrize("verb", [Verb.RETRY, Verb.COPY])
@pytest.mark.parametrize(("settings", "rate"), [("rate = 20", None), ("", 20)])
def test_the_lanes_of_a_redirect_share_its_rate(verb, settings, rate):
    simulation = Simulation(toml=f'[[target]]\nmatch = "{SIBLING}"\n{settings}')
    for target, count in ((QUEUE, 300), (FIFO, 150), (FUNCTION, 150)):
        parked(simulation, events(["{}"] * count), target=target)
    proposal = propose(simulation, verb).at_rate(rate).redirected(SIBLING, simulation.services.config)
    assert shown(simulation, proposal)[0].seconds == 30
    assert carry_out(simulation, proposal, wait=40).succeeded == 600
    assert busiest_second(simulation.targets[SIBLING].calls) <= 20


def test_the_lanes_of_one_target_share_a_jobs_rate_and_another_target_has_its_own():
    simulation = Simulation()
    parked(simulation, events(["{}"] * 100))
    parked(simulation, events(["{}"] * 100), queue=OTHER_DLQ)
    parked(simulation, events(["{}"] * 200), target=SIBLING)
    proposal = propose(simulation).at_rate(10)
    assert shown(simulation, proposal)[0].seconds == 20
    assert carry_out(simulation, proposal).delivered == 400
    assert [busiest_second(simulation.targets[each].calls) for each in (QUEUE, SIBLING)] == [10, 10]


def test_a_redirect_to_the_letters_own_target_shares_its_rate_with_the_waiting_letters():
    simulation, target, _ = with_parked(300, "rate = 20")
    arrive(simulation, 300)
    simulation.order(Verb.RETRY, PARKED, to=QUEUE, wait=60)
    assert (simulation.totals(), busiest_second(target.calls)) == ({"delivered": 600}, 20)


def test_a_redirect_to_the_letters_own_target_lifts_its_refusal():
    simulation, _, _ = held(1)
    arrive(simulation, 5)
    simulation.run(2)
    simulation.order(Verb.RETRY, Selectors(states=("held",)), to=QUEUE)
    assert simulation.totals() == {"delivered": 6}


def test_a_redirect_waits_while_its_queue_is_over_max_backlog():
    simulation = Simulation(toml=f'[[target]]\nmatch = "{SIBLING}"\nmax_backlog = 100')
    parked(simulation, events(["{}"] * 5))
    simulation.targets[SIBLING].depth = 101
    job = simulation.order(Verb.RETRY, to=SIBLING, wait=60)
    assert (simulation.targets[SIBLING].calls, simulation.report(job).phase) == ([], "waiting")
    simulation.targets[SIBLING].depth = 0
    simulation.run(60)
    assert simulation.totals() == {"delivered": 5}
