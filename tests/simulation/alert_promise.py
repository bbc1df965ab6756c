"""Promise 10: each stuck letter against the alerts that were sent, and each alert against what occurred.

What occurred is taken from the letters as they are committed, and never from the counters or the sweep.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

from greenlet import getcurrent

from redrive.core.incidents.alert_state import AlertCondition, AlertType
from redrive.core.letters.enums import HoldScope, State
from redrive.core.letters.letter import Letter

SWEEP = 60.0
AT_ONCE = 3 * SWEEP  # The claim of a sweep that died runs out, and the next one sends the alert.
HOUR, DAY = 3600.0, 86400.0
STALE = 30.0  # From reading the clock to the commit, if the calls in between stall; or the index's lag.
_FATAL = ("crash", "error", "lost_reply", "throttled call")  # The faults that can end a sweep.
_MISCOUNT = "its counts were never true"
_CONDITION = {State.HELD: AlertCondition.HELD, State.PARKED: AlertCondition.PARKED}


@dataclass
class Stay:
    """The time that a letter spent in one state of one incident."""

    letter: Letter
    began: float
    ended: float = math.inf

    def includes(self, moment):
        return self.began <= moment < self.ended


def holds_up(holder, waiting):
    return holder.holds is HoldScope.SENDER and (holder.lane, holder.sender) == (waiting.lane, waiting.sender)


class AlertPromise:
    def __init__(self, simulation, max_age):
        self.simulation, self.max_age = simulation, max_age
        self.alert_after = simulation.services.config.alerts.alert_after
        self._stays, self._current = [], {}
        self._sent = defaultdict(list)  # The time and the DueAlert, by incident.
        self._untruths = []  # Kept for `check`, since the sweep would catch an assertion as a failure of SNS.
        self._faults, self._calm_since = 0, 0.0
        observe = simulation.ledger.observe
        simulation.ledger.observe = lambda changes: (observe(changes), self._on_commit(changes))
        simulation.on_alert = self._on_alert

    def check(self):
        """Returns whether a letter is still to be told of. No alert is owed while the sweep may be dying."""
        assert not self._untruths, f"10: {self._untruths[0]}"
        now, injected = self.simulation.now, self.simulation.scheduler.injected
        if (faults := sum(injected[each] for each in _FATAL)) != self._faults:
            self._faults, self._calm_since = faults, now
        unfinished = [stay for stay in self._current.values() if not stay.letter.state.finished]
        untold = [stay for stay in unfinished if not self._was_told(stay)]
        for stay in untold:
            assert now < max(self._due_at(stay), self._calm_since) + AT_ONCE, (
                f"10: a letter is {stay.letter.state}, and nobody was told"
            )
        for incident in self._sent.keys() - {stay.letter.incident for stay in unfinished}:
            emptied_at = max(stay.ended for stay in self._unfinished_stays(incident))
            if now >= max(emptied_at, self._calm_since) + AT_ONCE:
                assert self._sent[incident][-1][1].type is AlertType.RESOLVED, "10: its end was never told"
        return bool(untold)

    def check_at_rest(self):
        """Letters that came after an alert are told an hour or more later, so this waits for that."""
        while self.check():
            self.simulation.run(10 * SWEEP)

    def _on_commit(self, changes):
        now = self.simulation.now
        for letter in (change.after for change in changes):
            if stay := self._current.get(letter.id):
                if (stay.letter.incident, stay.letter.state) == (letter.incident, letter.state):
                    continue
                stay.ended = now
            self._current[letter.id] = Stay(letter, now)
            self._stays.append(self._current[letter.id])

    def _unfinished_stays(self, incident):
        return [s for s in self._stays if s.letter.incident == incident and not s.letter.state.finished]

    # Is each stuck letter told of?

    def _alerts_about(self, letter):
        """When alerts were sent about the letters of its incident that are in its state."""
        condition = _CONDITION.get(letter.state, AlertCondition.STALLED)
        return [at for at, due in self._sent.get(letter.incident, ()) if condition in due.conditions]

    def _was_told(self, stay):
        return any(at >= stay.began for at in self._alerts_about(stay.letter))

    def _due_at(self, stay):
        letter, stuck_since = stay.letter, stay.began
        if letter.state is State.WAITING:
            lane = [each for each in self._stays if each.letter.lane == letter.lane]
            finished = [each.began for each in lane if each.letter.state.finished]
            holds = [each for each in lane if holds_up(each.letter, letter)]
            hold_changed = [at for each in holds for at in (each.began, each.ended) if at < math.inf]
            # Time behind a hold that is over counts from when a sweep sees that it is.
            seen_over = [self._calm_since] if holds else []
            stuck_since = max(stuck_since, *finished, *hold_changed, *seen_over, 0) + self.alert_after + SWEEP
        earlier = self._alerts_about(letter)
        if not earlier or self._sent[letter.incident][-1][1].type is AlertType.RESOLVED:
            return stuck_since
        return max(stuck_since, earlier[-1] + min(DAY, HOUR * 2 ** (len(earlier) - 1)))

    # Did what each alert says occur?

    def _on_alert(self, dues, alert):
        now, started = self.simulation.now, getcurrent().deadline - SWEEP
        changes = {at for stay in self._stays for at in (stay.began, stay.ended) if started < at <= now}
        for due in dues:
            # The sweep read the counters at one of these moments, and all that it says must fit that one.
            faults = [self._untruth(due, alert.text, moment) for moment in (started, *sorted(changes))]
            if all(faults):
                self._untruths.append(max(faults, key=lambda fault: fault != _MISCOUNT))
            self._check_order(due)
            self._sent[due.incident.id].append((now, due))

    def _untruth(self, due, text, moment):
        """What the alert gets wrong about this moment, if anything."""
        letters = [stay.letter for stay in self._stays if stay.includes(moment)]
        own = {
            state: [each for each in letters if each.incident == due.incident.id and each.state is state]
            for state in State
        }
        if any(len(own[state]) != due.incident.counts[state] for state in State):
            return _MISCOUNT
        if due.type is AlertType.RESOLVED:
            is_over = not any(own[state] for state in State if not state.finished)
            return "" if is_over else "resolved, with letters left"
        if not all(own[condition.state] for condition in due.conditions):
            return "it tells of letters that are not there"

        holders = [each for each in letters if each.is_refused]
        own_holders = [each for each in holders if each.incident == due.incident.id]
        waiting = [each for each in letters if each.state is State.WAITING]
        behind_it = sum(any(holds_up(holder, each) for holder in own_holders) for each in waiting)
        if due.obstacles.stuck_behind_it != behind_it:
            return "it miscounts the letters behind a hold"
        stuck = sum(any(holds_up(holder, each) for holder in holders) for each in own[State.WAITING])
        if bool(stuck) != bool(due.obstacles.holds):
            return "it is wrong about whether a hold keeps its letters back"
        if stuck and "keeps trying" in " ".join(text.split()):
            return "it says that Redrive keeps trying, behind a hold"

        if AlertCondition.STALLED in due.conditions and not self._has_stalled(due.incident, stuck):
            return "it tells of a stall that did not occur"
        if AlertCondition.EXPIRING in due.conditions and not self._is_expiring(due.incident, moment):
            return "no letter is near its max_age"
        return ""

    def _has_stalled(self, incident, stuck):
        since = self.simulation.now - self.alert_after + STALE
        stays = [stay for stay in self._stays if stay.letter.incident == incident.id]
        has_waited = any(stay.letter.state is State.WAITING and stay.began <= since for stay in stays)
        started = getcurrent().deadline - SWEEP
        # A throttled ledger may record a delivery long after it was made.
        delivered = [stay for stay in stays if stay.letter.state is State.DELIVERED and stay.began < started]
        got_through = any(since < stay.letter.changed_at for stay in delivered)
        return has_waited and (stuck or not got_through)

    def _is_expiring(self, incident, moment):
        return any(
            stay.letter.state is State.WAITING
            and stay.ended > moment - STALE
            and self.simulation.now - stay.letter.since >= 0.8 * self.max_age
            for stay in self._unfinished_stays(incident.id)
        )

    def _check_order(self, due):
        """A crash between sending and recording repeats an alert, so each type may follow itself."""
        before = [each.type for _, each in self._sent.get(due.incident.id, ())]
        injected = self.simulation.scheduler.injected
        # If a sweep failed with the first alert, the next cannot know whether that was sent.
        may_seem_told = due.type is AlertType.RESOLVED and sum(injected[each] for each in _FATAL)
        if not before and due.type is not AlertType.OPEN and not may_seem_told:
            self._untruths.append(f"{due.type}, and never told before")
        elif due.type is AlertType.REGRESSED and before[-1] not in (AlertType.RESOLVED, AlertType.REGRESSED):
            self._untruths.append("regressed, and never resolved")
