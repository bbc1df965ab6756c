"""One sweep, by the number of open incidents. No dispatch runs, so each sweep nudges every waiting lane."""

from benchmarks.support import bed

# Incidents, lanes, and the state of their letters.
CASES = [(50, 20, "waiting"), (500, 200, "waiting"), (5000, 2000, "waiting"), (5000, 2000, "held")]
CODES = {"waiting": "THROTTLING", "held": "NO_PERMISSIONS"}
COLUMNS = {"first": "The first", "stalled": "After 16 minutes", "steady": "Steady"}


def rows():
    for count, lanes, state in CASES:
        with bed.ledger(lanes) as environment:
            figures = bed.figures_of("sweeps", environment, count, lanes, CODES[state])
        sweeps = (figures[name] for name in COLUMNS)
        yield (
            f"{count:,} {state}, in {lanes:,} lanes",
            *(f"{each['cpu']:.2f} s, {each['calls']:,}" for each in sweeps),
            f"{figures['megabytes']:.0f} MB",
        )


def main():
    bed.table("One sweep: CPU, calls", ("Open incidents", *COLUMNS.values(), "Peak"), rows())
