"""Opens incidents, calls the sweep's handler as if minutes had passed, and prints the figures of each call.

python -m benchmarks.support.sweeps INCIDENTS LANES CODE
"""

import json
import sys
import time
from contextlib import redirect_stdout
from string import ascii_uppercase

import time_machine

from benchmarks.support.handler import Meter, warm_handler
from benchmarks.support.letters import targets
from redrive.core.letters.change import Change
from redrive.core.letters.enums import State
from redrive.flows.queries.overview import Overview
from tests.support.messages import dead_letter, letter_of, suffix


def new_letters(count, lanes, code):
    """Each in an incident of its own."""
    addresses = targets(lanes)
    messages = (
        dead_letter(code, suffix("X", 500, f"Kind{ascii_uppercase[n // lanes]}"), target=addresses[n % lanes])
        for n in range(count)
    )
    return [letter_of(each, now=time.time()) for each in messages]


def note_oldest_letters(ledger, letters):
    """As sweeps would have in the end. Each looks up only so many, so 5,000 incidents take half an hour."""
    overview, since = Overview.read(ledger), {each.incident: each.since for each in letters}
    waiting = [each for each in overview.incidents if each.counts[State.WAITING]]
    for incident in waiting:
        overview.activity(incident).oldest_since = since[incident.id]
    ledger.write_each([overview.activity(each) for each in waiting])


def main(count, lanes, code):
    with redirect_stdout(meter := Meter()):
        from lambdas import runtime  # Its logger keeps the standard output that it first finds.

        handler, ledger = warm_handler("sweep"), runtime.ledger()
        letters, opened = new_letters(int(count), int(lanes), code), time.time()
        ledger.commit([Change(None, each) for each in letters])
        assert len(ledger.incidents()) == int(count)

        def sweep_after(minutes):
            meter.figures.clear()
            with time_machine.travel(opened + 60 * minutes):
                meter.invoke(handler, {})
            return dict(meter.figures)

        # Held letters are alerted at once, and waiting ones when they have stalled.
        figures = {"first": sweep_after(1), "stalled": sweep_after(16)}
        note_oldest_letters(ledger, letters)
        figures["steady"] = sweep_after(17)
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
