"""Watches a simulation, and fails at the moment a promise of docs/explanation/guarantees.md is broken."""

import json
from collections import Counter, defaultdict

from greenlet import getcurrent

from redrive.aws.delivery.target_client import ROUTE_FRESHNESS
from redrive.core import origins
from redrive.core.delivery.pacing import MAX_ROUND
from redrive.core.jobs.records import Job, JobProgress
from redrive.core.letters.enums import State
from redrive.core.letters.ids import digest
from redrive.core.util import units
from redrive.flows.jobs import reports
from tests.simulation.progress_promise import (
    BROKEN_RULE,
    is_behind_poison_in_its_group,
    is_denied_by_eventbridge,
    is_held_by_own_rule,
)
from tests.support.messages import FIFO, FUNCTION

# From the look at the books or the rule to the call that follows, if the calls in between stall.
IN_BETWEEN = 20.0


class Promises:
    def __init__(self, simulation, max_age):
        self.simulation, self.ledger, self.max_age = simulation, simulation.ledger, max_age
        self.messages = {}  # By letter id.
        self.ids = defaultdict(list)  # Letter ids by body: the same event can be dead-lettered twice.
        self.payloads, self.targets = {}, {}  # By letter id.
        self.ordered = set()  # Letters that an operator asked to retry.
        self.forbidden_since = {}  # When the owner disabled the rule or removed the target, by target.
        self.ever_denied = set()  # Letters that were held for EventBridge's denial.
        self._stopped_since = {}  # By target and rule.
        self._accepted, self._excused = Counter(), Counter()
        self._refusals = {}
        self.ledger.observe = self._on_commit
        simulation.on_call, simulation.on_return = self._on_call, self._on_return
        simulation.scheduler.on_death = self._on_death

    def expect(self, messages):
        for message in messages:
            letter_id = digest(message.queue, message.id)
            self.messages[letter_id] = message
            parsed = origins.parse(message)
            self.ids[parsed.payload].append(letter_id)
            self.payloads[letter_id], self.targets[letter_id] = parsed.payload, parsed.target

    def check(self):
        letters = self.ledger.letters
        for letter_id, message in self.messages.items():
            assert letter_id in letters or message.id in self.simulation.dlq, (
                "1: a message left its DLQ unstored"
            )
        actual = Counter((letter.incident, letter.state) for letter in letters.values())
        booked = {
            (each.id, state): n
            for each in self.ledger.books.values()
            for state, n in each.counts.items()
            if n
        }
        assert booked == actual, "6: the counts differ from the letters"
        assert all(each.received == each.counts.total() for each in self.ledger.books.values()), (
            "6: unbalanced"
        )

    def check_at_rest(self):
        """Once the faults have stopped, and everything has had time to finish."""
        self.check()
        assert not self.simulation.dlq, "1: messages are stuck in the DLQ"
        for letter in self.ledger.letters.values():
            assert letter.content.message == self.messages[letter.id], "1: a stored message has changed"
            if letter.state is State.WAITING:
                # Poison that nothing succeeds beside cannot be told from an outage.
                assert (
                    self.payloads[letter.id] in self.simulation.targets[letter.target].poison
                    or is_behind_poison_in_its_group(self.simulation, self, letter)
                    or is_held_by_own_rule(self.simulation, self, letter)
                    or letter.sender == BROKEN_RULE  # It is held when its turn as a canary comes.
                ), "8: a letter waits for ever"
        for job in self.ledger.stored(Job):
            report = reports.report(
                job, (each for each in self.ledger.stored(JobProgress) if each.job == job.id)
            )
            assert report.ended, "a job never ended"
            assert report.handled == job.size or report.status != "done", "a job's report does not add up"

    def _on_call(self, target, call, reply_lost):
        ids, now = self.ids.get(call.body), call.at
        assert ids, "2: a target got bytes that no letter held"
        assert self.targets[ids[0]] == target.arn, "2: another target got it"
        if target.arn == FIFO:
            assert call.token in ids, "3: the token is not the letter's id"

        if self.ordered.isdisjoint(ids):
            rule = self.ledger.letters[ids[0] if ids[0] in self.ledger.letters else ids[-1]].sender
            assert now - self._stopped_since.get((target.arn, rule), now) < IN_BETWEEN, (
                "5: sent past a refusal"
            )
            assert rule not in self.simulation.disabled_rules, "5: sent for a disabled rule"
            waited = now - self.forbidden_since.get(target.arn, now)
            assert waited < ROUTE_FRESHNESS + IN_BETWEEN, "5: sent past the owner's change to the rule"
            age = now - units.instant(json.loads(call.body)["time"])
            assert age < self.max_age + IN_BETWEEN, "5: sent past its age"
        self._check_left_alone(target, call, by_operator=not self.ordered.isdisjoint(ids))

        if not call.error:
            self._accepted[call.body] += 1
            assert self._accepted[call.body] <= 1 + self._excused[call.body], "3: a duplicate with no fault"
            if reply_lost:
                self._excused[call.body] += 1
            else:
                getcurrent().unrecorded.add(call.body)
                assert len(getcurrent().unrecorded) <= MAX_ROUND, "3: more than one round is in flight"

    def _check_left_alone(self, target, call, by_operator):
        if target.failing != "InternalError":
            self._refusals.pop(target.arn, None)
        elif not by_operator:
            # After the round that met the outage: two retries, the backoff's climb, then its cap.
            began, count = self._refusals.setdefault(target.arn, (call.at, 0))
            count += call.at > began + IN_BETWEEN
            self._refusals[target.arn] = began, count
            restarts = 1 + len(self.ordered and [key for key in self.ledger.records if key[0] is Job])
            assert count <= 14 * restarts + (call.at - began) / 96, "4: a sick target is being hammered"

    def _on_return(self, message):
        self._excused[origins.parse(message).payload] += bool(self.ids.get(origins.parse(message).payload))
        self.expect([message])

    def _on_death(self, invocation):
        self._excused.update(invocation.unrecorded)
        invocation.unrecorded.clear()

    def _on_commit(self, changes):
        states = {}
        for change in changes:
            letter, stored = change.after, self.ledger.letters.get(change.after.id)
            body = self.payloads[letter.id]
            if stored and stored.handed_over_as and letter.duplicate_of:
                assert body in self.simulation.targets[FUNCTION].throws, "9: it never came back"
                continue
            assert not (stored and stored.state is State.DELIVERED), "3: a delivered letter was reset"
            if letter.state is State.DELIVERED:
                assert self._accepted[body], "1: recorded as delivered, but its target never accepted it"
                getcurrent().unrecorded.discard(body)
            if letter.state is State.DISCARDED and letter.reason.startswith("a duplicate"):
                assert self._accepted[body], "1: discarded as a duplicate of an event that never arrived"
            elif letter.state is State.DISCARDED:
                assert letter.reason.startswith("discarded by j-"), "1: discarded, and nobody asked"
            if letter.duplicate_of and letter.reason.startswith("restored"):
                self._excused[body] += 1
            states[letter.id] = letter
        self.ever_denied.update(letter.id for letter in states.values() if is_denied_by_eventbridge(letter))
        denied = filter(is_denied_by_eventbridge, (self.ledger.letters | states).values())
        stopped = {(letter.target, letter.sender) for letter in denied}
        self._stopped_since = {each: self._stopped_since.get(each, self.simulation.now) for each in stopped}
