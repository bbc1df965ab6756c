"""A standard SQS queue, as badly behaved as its documentation allows."""

import bisect
import heapq
import itertools
from collections import Counter
from dataclasses import dataclass, replace


@dataclass
class Faults:
    """The chance of each, on every call or entry."""

    empty_reply: float = 0
    duplicate_receive: float = 0
    refused_entry: float = 0
    lost_reply: float = 0
    longest_lag: float = 0  # Of the counts, in seconds.


@dataclass
class _Stored:
    message: object
    number: int
    handle: str = ""
    hidden_until: float = 0
    reader: object = None


class Queue:
    def __init__(self, machine, faults, most_hidden=120_000):
        self.machine, self.random, self.faults, self.most_hidden = (
            machine,
            machine.random,
            faults,
            most_hidden,
        )
        self.messages, self.injected = {}, Counter()
        self.first_received_at, self.receives = {}, 0
        self.on_delete = self.on_repeat_excused = lambda message: None
        self._visible, self._hidden, self._timeouts = [], {}, []
        self._numbers, self._empty_replies = itertools.count(), 0
        self._history = [(0, 0, 0)]

    def happens(self, fault):
        chance = getattr(self.faults, fault)
        if found := bool(chance) and self.random.random() < chance:
            self.injected[fault] += 1
        return found

    def put(self, message):
        stamp = {"SentTimestamp": str(int(self.machine.now * 1000))}
        stored = _Stored(replace(message, system={**message.system, **stamp}), next(self._numbers))
        self.messages[message.id] = stored
        self._visible.append((stored.number, message.id))
        self._count()

    @property
    def hidden(self):
        self._end_timeouts()
        return len(self._hidden)

    @property
    def has_any_to_give(self):
        return self.hidden < self.most_hidden and bool(self._visible)

    def counts(self):
        self._end_timeouts()
        at = self.machine.now - self.random.uniform(0, self.faults.longest_lag)
        return self._history[bisect.bisect(self._history, at, key=lambda entry: entry[0]) - 1][1:]

    def is_falsely_empty(self):
        self._empty_replies = self._empty_replies + 1 if self.happens("empty_reply") else 0
        return 0 < self._empty_replies < 4

    def receive(self, reader, visibility, reply_lost):
        """Roughly the oldest first."""
        room = min(self.random.choice([1, 10, 10, 10]), self.most_hidden - self.hidden, len(self._visible))
        ids = [self._visible.pop(self.random.randrange(min(5, len(self._visible))))[1] for _ in range(room)]
        if self._hidden and room < 10 and self.happens("duplicate_receive"):
            again = self._hidden[self.random.choice(list(self._hidden))]
            ids.append(again.message.id)
            if again.reader is not reader:
                self.on_repeat_excused(again.message)
        replies, self.receives = [], self.receives + len(ids)
        for stored in map(self.messages.get, ids):
            stored.handle, stored.reader = f"{stored.message.id}/{next(self._numbers)}", reader
            self._hide(stored, visibility)
            if not reply_lost:
                self.first_received_at.setdefault(stored.message.id, self.machine.now)
            replies.append({**stored.message.to_wire(), "ReceiptHandle": stored.handle})
        self._count()
        return replies

    def delete(self, handle):
        """With any handle but the latest, it succeeds and deletes nothing."""
        self._end_timeouts()
        if not (stored := self.messages.get(handle.rpartition("/")[0])):
            return
        if stored.handle != handle:
            self.on_repeat_excused(stored.message)
            return
        del self.messages[stored.message.id]
        if not self._hidden.pop(stored.message.id, None):
            self._visible.remove((stored.number, stored.message.id))
        self._count()
        self.on_delete(stored.message)

    def change_visibility(self, handle, seconds):
        """Returns the error code, if any."""
        self._end_timeouts()
        if not (stored := self._hidden.get(handle.rpartition("/")[0])):
            return "MessageNotInflight"
        if stored.handle != handle:
            return "ReceiptHandleIsInvalid"
        self._hide(stored, seconds)
        return None

    def _hide(self, stored, seconds):
        stored.hidden_until = self.machine.now + seconds
        self._hidden[stored.message.id] = stored
        heapq.heappush(self._timeouts, (stored.hidden_until, stored.message.id))

    def _end_timeouts(self):
        while self._timeouts and self._timeouts[0][0] <= self.machine.now:
            until, message_id = heapq.heappop(self._timeouts)
            if (stored := self._hidden.get(message_id)) and stored.hidden_until == until:
                del self._hidden[message_id]
                bisect.insort(self._visible, (stored.number, message_id))
                self._count()

    def _count(self):
        self._history.append((self.machine.now, len(self._visible), len(self._hidden)))
