"""Promise 8. Once the faults are over, new letters arrive beside whatever could keep them from their target.

Each good one must then get through. Only a refusal of its own rule or its own FIFO group may excuse it.
"""

import json

from redrive.core.delivery.lane import Lane
from redrive.core.jobs.records import Job
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.enums import State
from redrive.core.letters.ids import digest
from redrive.core.letters.selectors import Selectors
from redrive.flows.jobs import selections
from redrive.flows.jobs.start import cancel_job
from tests.simulation.poison import ARRANGEMENTS, poison_among
from tests.support.messages import FIFO, RULE, arn, dead_letter, denial, event

RULES = [RULE, arn("events", "rule/shop/paid"), arn("events", "rule/shop/shipped")]
BROKEN_RULE = arn("events", "rule/shop/broken")
CANARY = 210.0  # The longest backoff step, and the wait for the sweep that ends it.


def check(simulation, promises, targets, max_age):
    """Returns whether any letter was owed its delivery."""
    random = simulation.random
    target = simulation.targets[random.choice(targets)]
    if random.random() < 0.5:
        _break_another_rule(simulation, promises, target)
    slow_job = _start_slow_job(simulation, promises, target) if random.random() < 0.3 else None
    good = _arrive(simulation, promises, target)

    # Until something is accepted, poison looks like an outage, and gets one canary in each step.
    letters = simulation.ledger.letters
    waiting_poison = sum(
        letter.state is State.WAITING and promises.payloads[letter.id] in target.poison
        for letter in letters.values()
    )
    allowed = 60 + CANARY * (1 + 8 / 7 * waiting_poison)
    deadline = simulation.now + allowed
    owed = [each for each in good if not _is_excused(simulation, promises, letters[each], target)]
    while any(letters[each].state is State.WAITING for each in owed) and simulation.now < deadline:
        simulation.run(30)
    for letter in (letters[each] for each in owed):
        # With this much poison, a short age limit may come before the canary that finds a good letter.
        has_aged = allowed > max_age - 60 and letter.state is State.PARKED and waiting_poison
        is_excused = has_aged or _is_excused(simulation, promises, letter, target)
        assert letter.state is State.DELIVERED or is_excused, f"8: a good letter is {letter.state}"
    if slow_job:
        simulation.ask(lambda: cancel_job(simulation.services, slow_job, "operator"))
    return bool(owed)


def is_denied_by_eventbridge(letter):
    return letter.signature.startswith("NO_PERMISSIONS") and letter.state in (State.HELD, State.PARKED)


def group_of(payload):
    return json.loads(payload)["detail"].get("group")


def is_behind_poison_in_its_group(simulation, promises, letter):
    return letter.target == FIFO and any(
        promises.payloads[other.id] in simulation.targets[FIFO].poison
        and not other.state.finished
        and group_of(promises.payloads[other.id]) == group_of(promises.payloads[letter.id])
        and other.entry < letter.entry
        for other in simulation.ledger.letters.values()
    )


def is_held_by_own_rule(simulation, promises, letter):
    """A letter that EventBridge was denied keeps its hold if Redrive's own retry of it is refused too."""
    return any(
        (other.target, other.sender) == (letter.target, letter.sender)
        and other.state in (State.HELD, State.PARKED)
        and other.cause in ("denied", "missing")
        and (is_denied_by_eventbridge(other) or other.id in promises.ever_denied)
        for other in simulation.ledger.letters.values()
    )


def _is_excused(simulation, promises, letter, target):
    refused = {call.body for call in target.calls if call.error == "AccessDenied"}
    lane_is_refused = any(each.refusal for each in simulation.ledger.stored(Lane) if each.id == letter.lane)
    return (
        (lane_is_refused and len(refused) > 1)
        or is_held_by_own_rule(simulation, promises, letter)
        or is_behind_poison_in_its_group(simulation, promises, letter)
    )


def _send_in(simulation, promises, messages):
    promises.expect(messages)
    simulation.dead_letter(messages)
    simulation.run(5)
    return [digest(message.queue, message.id) for message in messages]


def _break_another_rule(simulation, promises, target):
    trouble = simulation.random.choice(["denied", "disabled", "removed"])
    if trouble == "disabled":
        simulation.disabled_rules.add(BROKEN_RULE)
    elif trouble == "removed":
        simulation.rules_without_targets.add(BROKEN_RULE)
    errors = [("NO_PERMISSIONS", denial()) if trouble == "denied" else (), (), ()]
    bodies = [event({"group": "broken"}, id=f"broken-{n}", at=simulation.now) for n in range(3)]
    messages = [
        dead_letter(*error, body=body, target=target.arn, rule=BROKEN_RULE, id=f"broken-{n}")
        for n, (error, body) in enumerate(zip(errors, bodies, strict=True))
    ]
    _send_in(simulation, promises, messages)


def _start_slow_job(simulation, promises, target):
    now = simulation.now
    bodies = {f"slow-{n}": event({"group": "slow"}, id=f"slow-{n}", at=now) for n in range(4)}
    messages = [
        dead_letter("INVALID_PARAMETER", body=body, target=target.arn, id=name)
        for name, body in bodies.items()
    ]
    promises.ordered.update(_send_in(simulation, promises, messages))
    selectors = Selectors(causes=("rejected",), since=now - 1)
    selection = simulation.ask(
        lambda: selections.select(simulation.ledger, Verb.RETRY, selectors, clock=simulation.clock)
    )
    job = simulation.ask(lambda: simulation.previews.start(Job("", Verb.RETRY, rate=0.001), selection))
    simulation.run(5)
    return job


def _arrive(simulation, promises, target):
    """Returns the ids of the good letters."""
    random, count = simulation.random, simulation.random.choice([2, 10, 30])
    bodies = [
        event({"group": f"g{random.randrange(4)}"}, id=f"last-{n}", at=simulation.now - count + n)
        for n in range(count)
    ]
    poison = poison_among(
        bodies, random.choice([0, random.random()]), random.choice(list(ARRANGEMENTS)), random
    )
    target.poison |= dict.fromkeys(poison, random.choice(["InternalError"] * 3 + ["InvalidMessageContents"]))
    messages = [
        dead_letter(body=body, target=target.arn, rule=random.choice(RULES), id=f"last-{n}")
        for n, body in enumerate(bodies)
    ]
    letter_ids = _send_in(simulation, promises, messages)
    return [letter_id for letter_id, body in zip(letter_ids, bodies, strict=True) if body not in poison]
