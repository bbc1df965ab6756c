"""A full DLQ is adopted on a new table, and its target is healthy.

python -m tests.simulation.new_table 50000 3     prints the figures of three seeds
"""

import sys
from collections import deque
from dataclasses import replace
from typing import NamedTuple

from redrive.aws.ledger import schema
from redrive.core.deployment.limits import TRIAGE_TIMEOUT, VISIBILITY_TIMEOUT
from redrive.flows.triage import triage
from tests.simulation.capacity import PARTITIONS, Limits
from tests.simulation.recovery import print_figures
from tests.simulation.scheduler import Faults
from tests.simulation.world import Simulation
from tests.support.messages import QUEUE, dead_letter, event

BATCH = 500
POLL = 0.3  # Seconds for Lambda to gather a batch, and for triage to parse it.
SEND = 0.2  # Seconds for dispatch to read, build and send a full round.


class Figures(NamedTuple):
    seconds: float
    share_of_write_units: float
    table_units_a_letter: float
    index_units_a_letter: float
    cancelled_share: float
    delivered_share_when_all_are_stored: float
    duplicates: int
    failed_runs: int


def adopt(letters, seed, limits=None, concurrency=None, lanes=1):
    limits = limits or Limits()
    simulation = Simulation(seed, faults=Faults(longest_lag=0.5), limits=limits)
    ledger, scheduler, began = simulation.ledger, simulation.scheduler, simulation.now
    messages = [_message(simulation, number, lanes) for number in range(letters)]
    batches = deque(messages[start : start + BATCH] for start in range(0, letters, BATCH))
    failed_runs, delivered_meanwhile, last_write_at = [], [0], [began]
    scheduler.on_death = failed_runs.append
    target = simulation.targets[QUEUE]

    def observe(changes):
        last_write_at[0] = simulation.now
        if changes[0].before is None:
            delivered_meanwhile[0] = len(target.calls)

    def poll():
        while len(ledger.letters) < letters:
            scheduler.sleep(POLL)
            if batches:
                started = simulation.now
                if unstored := triage(simulation.services, batches.popleft()):
                    failed_runs.append(unstored)
                    simulation.at(VISIBILITY_TIMEOUT, lambda again=unstored: batches.append(again))
                assert simulation.now - started < TRIAGE_TIMEOUT

    def get_in_real_time(ids, get=ledger.get, **options):
        scheduler.sleep(SEND * len(ids) / BATCH)
        return get(ids, **options)

    ledger.observe, ledger.get = observe, get_in_real_time
    for _ in range(concurrency or simulation.services.config.capacity.triage_concurrency):
        simulation.at(0, poll)
    while simulation.totals() != {"delivered": letters}:
        simulation.run(10)
        assert simulation.now < began + 6 * 3600, simulation.totals()
    assert set(target.accepted) == {message.body for message in messages}

    seconds, units = last_write_at[0] - began, ledger.units[schema.LETTERS]
    return Figures(
        seconds,
        units / (PARTITIONS * limits.partition_units * seconds),
        units / letters,
        ledger.units[schema.BY_INCIDENT.name] / letters,
        ledger.transactions["cancelled"] / ledger.transactions.total(),
        delivered_meanwhile[0] / letters,
        len(target.accepted) - letters,
        len(failed_runs) + sum(event == "ledger busy" for event, _ in simulation.logs),
    )


def _message(simulation, number, lanes):
    """An event of 1 KB, which compresses by about half."""
    body = event({"note": simulation.random.randbytes(360).hex()}, id=f"e{number}", at=simulation.now)
    message = dead_letter(body=body, id=f"m{number}")
    return replace(message, queue=f"{message.queue}-{number // BATCH % lanes}")


if __name__ == "__main__":
    letters, seeds = map(int, sys.argv[1:])
    print_figures([adopt(letters, seed) for seed in range(seeds)])
