"""Simulations that begin with a backlog."""

from tests.simulation.scheduler import START
from tests.simulation.world import Simulation
from tests.support.messages import QUEUE, dead_letter, event


def scene(count, target=QUEUE, settings="", faults=None):
    """A simulation with this many new letters, their target, and their bodies, oldest first."""
    simulation = Simulation(toml=f'[[target]]\nmatch = "{target}"\n{settings}', faults=faults)
    bodies = [event(at=START - count + n) for n in range(count)]
    simulation.dead_letter(
        [dead_letter(body=body, target=target) for body in reversed(bodies)], batch=count or 1
    )
    return simulation, simulation.targets[target], bodies


def busiest_second(calls):
    times = [call.at for call in calls]
    return max(sum(start <= at < start + 1 for at in times) for start in times)
