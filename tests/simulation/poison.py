"""A healthy target, and a backlog of which a share always gets a 500.

python -m tests.simulation.poison 3000 20     prints the figures of twenty seeds
"""

import math
import statistics
import sys

from tests.simulation.scheduler import START, Faults
from tests.simulation.world import Simulation
from tests.support.messages import FUNCTION, dead_letter, event

# Each sorts the positions of a backlog, so that those of the poison come first.
ARRANGEMENTS = {
    "scattered": lambda position, count, random: random.random(),
    "first": lambda position, count, random: position,
    "last": lambda position, count, random: -position,
    "at both ends": lambda position, count, random: -abs(position - count / 2),
    "in runs": lambda position, count, random: position % (count / 7),
}


def poison_among(bodies, share, arrangement, random):
    order = ARRANGEMENTS[arrangement]
    positions = sorted(range(len(bodies)), key=lambda position: order(position, len(bodies), random))
    return [bodies[position] for position in positions[: round(share * len(bodies))]]


def seconds_to_deliver_good_letters(count, share, arrangement, seed, limit, target=FUNCTION):
    """Infinite if it takes longer than the limit. In a FIFO queue, each letter is a group of its own."""
    simulation = Simulation(seed, faults=Faults(longest_lag=0.5))
    simulation.listed[-1]["SqsParameters"]["MessageGroupId"] = "$.id"
    bodies = [event(id=f"e{n}", at=START - count + n) for n in range(count)]
    receiver = simulation.targets[target]
    receiver.poison = dict.fromkeys(
        poison_among(bodies, share, arrangement, simulation.random), "InternalError"
    )
    simulation.dead_letter(
        [dead_letter(body=body, target=target, id=f"m{n}") for n, body in enumerate(bodies)]
    )
    while len(receiver.accepted) < count - len(receiver.poison):
        if simulation.now > START + limit:
            return math.inf
        simulation.run(30)
    assert len(set(receiver.accepted)) == len(receiver.accepted)
    return max(call.at for call in receiver.calls if not call.error) - START


if __name__ == "__main__":
    letters, seeds = map(int, sys.argv[1:])
    for poison in (0.3, 0.6, 0.9):
        runs = [
            seconds_to_deliver_good_letters(letters, poison, arrangement, seed, limit=86400)
            for arrangement in ARRANGEMENTS
            for seed in range(seeds)
        ]
        print(f"{poison:.0%} poison: median {statistics.median(runs):.0f} s, longest {max(runs):.0f} s")
