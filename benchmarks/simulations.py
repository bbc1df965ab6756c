"""The simulations' tables. Their clock is virtual, so a busy machine gives the same figures."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median

from benchmarks.support import bed
from tests.simulation import new_table, poison, recovery

BACKLOGS, RECOVERY_SEEDS = (100_000, 1000), 9
ADOPTED, ADOPTION_SEEDS = 50_000, 3
WITH_POISON, POISON_SEEDS = 3000, 3
POISON_SHARES = 0.3, 0.6, 0.9


def medians(runs):
    return type(runs[0])(*map(median, zip(*runs, strict=True)))


def recoveries(pool):
    for letters in BACKLOGS:
        runs = list(pool.map(partial(recovery.recover, letters), range(RECOVERY_SEEDS)))
        usual, seconds = medians(runs), [each.seconds_to_empty for each in runs]
        yield (
            f"{letters:,}",
            f"{usual.calls_while_down:.0f}",
            f"{usual.refused_share:.1%}",
            f"{usual.seconds_to_empty:.0f} s ({min(seconds):.0f} to {max(seconds):.0f})",
            f"{letters / recovery.CAPACITY:.0f} s",
        )


def adoptions(pool):
    usual = medians(list(pool.map(partial(new_table.adopt, ADOPTED), range(ADOPTION_SEEDS))))
    yield (
        f"{ADOPTED:,}",
        f"{usual.seconds:.0f} s",
        f"{usual.share_of_write_units:.0%}",
        f"{usual.table_units_a_letter:.0f}, {usual.index_units_a_letter:.0f}",
        f"{usual.cancelled_share:.0%}",
        f"{usual.duplicates:.0f}, {usual.failed_runs:.0f}",
    )


def poisoned_backlogs(pool):
    for share in POISON_SHARES:
        runs = [
            pool.submit(poison.seconds_to_deliver_good_letters, WITH_POISON, share, arrangement, seed, 86400)
            for arrangement in poison.ARRANGEMENTS
            for seed in range(POISON_SEEDS)
        ]
        seconds = [each.result() for each in runs]
        yield (
            f"{share:.0%} of {WITH_POISON:,}",
            len(runs),
            f"{median(seconds):.0f} s",
            f"{max(seconds):.0f} s",
        )


def main():
    with ProcessPoolExecutor() as pool:
        header = "Letters", "Calls while it is down", "Refused afterwards", "From recovery to empty", "Ideal"
        bed.table("Recovery from an hour's outage", header, recoveries(pool))
        header = (
            *("Letters", "Stored and delivered in", "Of what the write units allow"),
            *("Units a letter: table, index", "Transactions cancelled", "Duplicates, failed runs"),
        )
        bed.table("A new table", header, adoptions(pool))
        header = "Poison", "Runs", "Median", "Longest"
        bed.table("Until every good letter is delivered", header, poisoned_backlogs(pool))
