"""One seed's story: letters arrive while everything fails, and then all is mended.

python -m tests.simulation.chaos 0 10000     runs ten thousand seeds
python -m tests.simulation.chaos 4711        replays one
"""

import sys
from collections import Counter
from random import Random

from redrive.core.jobs.records import Job
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.selectors import Selectors
from redrive.flows.jobs import selections
from redrive.flows.jobs.start import cancel_job
from tests.simulation import limited_ledger, progress_promise, report_promise
from tests.simulation.alert_promise import AlertPromise
from tests.simulation.memory import MemoryLedger
from tests.simulation.poison import ARRANGEMENTS, poison_among
from tests.simulation.previews import PreviewPromise
from tests.simulation.promises import Promises
from tests.simulation.scheduler import Faults
from tests.simulation.world import Simulation
from tests.support.messages import FIFO, FUNCTION, QUEUE, dead_letter, denial, event

STORM = 600
CALM = 7200
LIMITED_EVERY = 5  # One seed in so many has a ledger with DynamoDB's limits.
_ERRORS = [("THROTTLING", "Rate exceeded.")] * 60 + [
    ("NO_PERMISSIONS", denial()),
    ("INVALID_PARAMETER", "Bad."),
]
_POISON = ["InternalError"] * 6 + ["InvalidMessageContents"] * 3 + ["AccessDenied"]
_WORST = Faults(0.01, 0.01, 0.01, 0.3, 0.01, 0.9, 0.2, 5)


def play(seed, ledger=MemoryLedger):
    """Returns how often each fault was injected."""
    try:
        return _play(seed, ledger)
    except Exception as error:
        error.add_note(f"Replay it with: python -m tests.simulation.chaos {seed}")
        raise


def _play(seed, ledger):
    random = Random(seed)
    # Each seed turns some faults off, since a rare bug can hide behind a common fault.
    faults = Faults(*(random.choice([0, random.random(), 1]) * worst for worst in vars(_WORST).values()))
    max_age = random.choice([300, 86400])
    toml = f'alerts.alert_after = "2m"\n[[target]]\nmatch = "*"\nmax_age = "{max_age}s"'
    limits = (
        limited_ledger.tight_limits(random) if seed % LIMITED_EVERY == 0 and ledger is MemoryLedger else None
    )
    simulation = Simulation(seed, toml, faults, ledger, alerts=True, limits=limits)
    simulation.listed[-1]["SqsParameters"]["MessageGroupId"] = "$.detail.group"
    promises = Promises(simulation, max_age)
    simulation.previews = PreviewPromise(simulation)
    alert_promise = AlertPromise(simulation, max_age)
    if limits:
        limited_ledger.push_back(simulation, STORM)
    targets = random.sample([QUEUE, FIFO, FUNCTION], random.randint(1, 2))
    for wave in range(random.randint(1, 4)):
        simulation.at(
            random.uniform(0, STORM / 2), lambda wave=wave: _arrive(simulation, promises, targets, wave)
        )
    for _ in range(random.randint(0, 5)):
        trouble = random.choice([_outage, _outage, _operate, _operate, _owner])
        simulation.at(
            random.uniform(0, STORM), lambda trouble=trouble: trouble(simulation, promises, targets)
        )
    for target in targets:
        simulation.targets[target].capacity = random.choice([float("inf"), 5, 50])
    if FUNCTION in targets and random.random() < 0.5:
        _crash_in_handler(simulation)
        simulation.at(random.uniform(60, STORM), lambda: _operate(simulation, promises, targets))
    if random.random() < 0.3:
        simulation.at(0, lambda: _outage(simulation, promises, targets))

    for _ in range(STORM // 30):
        simulation.run(30)
        promises.check()
        report_promise.check(simulation)
        alert_promise.check()
    simulation.scheduler.faults = Faults()
    for _ in range(CALM // 600):
        simulation.run(600)
        alert_promise.check()
        if "waiting" not in simulation.totals():
            break
    simulation.run(900)
    simulation.scheduler.injected["good letters"] += progress_promise.check(
        simulation, promises, targets, max_age
    )
    simulation.run(300)
    promises.check_at_rest()
    report_promise.check(simulation, at_rest=True)
    simulation.scheduler.injected["preview compared"] += simulation.previews.check_at_rest()
    alert_promise.check_at_rest()
    return simulation.scheduler.injected


def _arrive(simulation, promises, targets, wave):
    random, messages = simulation.random, []
    rules, groups = progress_promise.RULES[: random.randint(1, 3)], random.randint(1, 4)
    bodies = [
        event({"group": f"g{random.randrange(groups)}"}, id=f"{wave}-{n}", at=simulation.now - age)
        for n, age in enumerate(sorted(random.uniform(0, 200) for _ in range(random.choice([1, 5, 20, 60]))))
    ]
    share = random.choice([0, 0.03, 0.03, random.random()])
    poison = poison_among(bodies, share, random.choice(list(ARRANGEMENTS)), random)
    for number, body in enumerate(bodies):
        target, rule = random.choice(targets), random.choice(rules)
        if body in poison:
            simulation.targets[target].poison[body] = random.choice(_POISON)
        for copy in range(1 + (random.random() < 0.1)):
            name = f"{wave}-{number}-{copy}"
            messages.append(
                dead_letter(*random.choice(_ERRORS), body=body, target=target, rule=rule, id=name)
            )
    promises.expect(messages)
    simulation.dead_letter(messages, batch=random.choice([3, 10, 100]))


def _crash_in_handler(simulation):
    """A function that is quick, slow or too slow to wait for has failed on some events, and may still."""
    random, function = simulation.random, simulation.targets[FUNCTION]
    function.function = {"Timeout": random.choice([3, 30, 900])}
    function.runs_for = random.choice([0, 2])
    still_throws = random.choice([0, 0.3, 1])
    for number in range(random.choice([1, 10])):
        payload = event(id=f"crash-{number}", at=simulation.now)
        if random.random() < still_throws:
            function.throws.add(payload)
        simulation.fail_in_handler(payload, after=random.uniform(0, 60))


def _outage(simulation, promises, targets):
    target = simulation.targets[simulation.random.choice(targets)]
    target.failing = simulation.random.choice(
        ["InternalError", "InternalError", "RequestThrottled", "AccessDenied"]
    )
    simulation.scheduler.injected["outage"] += 1
    simulation.scheduler.sleep(simulation.random.uniform(1, STORM))
    target.failing = ""


def _owner(simulation, promises, targets):
    if promises.forbidden_since:
        return
    listed, target = simulation.listed, simulation.random.choice(targets)
    if simulation.random.random() < 0.5:
        simulation.enabled, promises.forbidden_since = False, dict.fromkeys(targets, simulation.now)
    else:
        simulation.listed = [each for each in listed if each["Arn"] != target]
        promises.forbidden_since = {target: simulation.now}
    simulation.previews.rule_changes.append(simulation.now)
    simulation.scheduler.sleep(simulation.random.uniform(1, STORM))
    simulation.previews.rule_changes.append(simulation.now)
    simulation.enabled, simulation.listed, promises.forbidden_since = True, listed, {}


def _operate(simulation, promises, targets):
    random, services = simulation.random, simulation.services
    verb = random.choice([Verb.RETRY, Verb.RETRY, Verb.DISCARD, Verb.RESTORE])
    selectors = Selectors(limit=random.choice([None, 3]))
    if selection := selections.select(services.ledger, verb, selectors, clock=services.clock):
        if verb is Verb.RETRY:
            promises.ordered |= {entry.id for entries in selection.entries.values() for entry in entries}
        simulation.scheduler.injected["job"] += 1
        job = simulation.previews.start(Job("", verb, rate=random.choice([None, 2])), selection)
        if random.random() < 0.3:
            simulation.scheduler.sleep(random.uniform(0, 5))
            cancel_job(services, job, "operator")


if __name__ == "__main__":
    first, *last = map(int, sys.argv[1:])
    seeds, injected = range(first, last[0] if last else first + 1), Counter()
    for each in seeds:
        injected += play(each)
    print(f"{len(seeds):,} seeds kept every promise, through", dict(injected.most_common()))
