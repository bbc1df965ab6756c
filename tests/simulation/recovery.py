"""A one-hour outage, and then a target that takes 200 letters a second.

python -m tests.simulation.recovery 100000 9     prints the figures of nine seeds
"""

import statistics
import sys
from typing import NamedTuple

from tests.simulation.scheduler import Faults
from tests.simulation.world import Simulation
from tests.support.messages import QUEUE, dead_letter, event

DOWN, CAPACITY = 3600, 200


class Figures(NamedTuple):
    calls_while_down: int
    refused_share: float
    seconds_to_empty: float


def recover(letters, seed, burst=1.0):
    simulation = Simulation(seed, faults=Faults(longest_lag=0.5))
    target = simulation.targets[QUEUE]
    target.failing, target.capacity, target.burst = "InternalError", CAPACITY, burst
    messages = [dead_letter(body=event(id=f"e{n}", at=simulation.now), id=f"m{n}") for n in range(letters)]
    simulation.dead_letter(messages)
    # Not exactly an hour, or the recovery would always fall at the same point of the sweep's minute.
    simulation.run(DOWN + simulation.random.uniform(0, 60))
    while_down, recovered_at, target.failing = len(target.calls), simulation.now, ""
    while "waiting" in simulation.totals():
        simulation.run(60)
    assert sorted(target.accepted) == sorted(message.body for message in messages)
    afterwards = len(target.calls) - while_down
    return Figures(while_down, (afterwards - letters) / afterwards, target.calls[-1].at - recovered_at)


def print_figures(runs):
    for name, values in zip(runs[0]._fields, zip(*runs, strict=True), strict=True):
        print(f"{name}: median {statistics.median(values):.4g}, from {min(values):.4g} to {max(values):.4g}")


if __name__ == "__main__":
    letters, seeds = map(int, sys.argv[1:])
    print_figures([recover(letters, seed) for seed in range(seeds)])
