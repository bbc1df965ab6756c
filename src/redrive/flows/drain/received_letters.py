"""The source of one target's letters in a drain.

Memory is bounded, and letters that are stuck must not keep others from being received. So they are
deferred: the payload is dropped and the message stays hidden. Once the queue has nothing new they are
recalled: made visible, received again, and put back in their place in their FIFO group.
"""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from typing import NamedTuple, Protocol

from redrive.core.delivery.request import Refused, Unsendable
from redrive.core.letters.change import Change
from redrive.core.letters.enums import State
from redrive.core.letters.failure import Failure
from redrive.core.letters.letter import Letter
from redrive.flows.delivery.source import LetterSource, LoadedLetter
from redrive.flows.drain.plan import DrainPlan
from redrive.flows.ports import TargetClient

_BEHIND_A_PROBE = 1_000_000


class _Rank(NamedTuple):
    """Orders stuck letters. When memory is short, those with the lowest ranks are kept in it."""

    failures: int  # Its own, or those of its group's head.
    place: int  # In its group.
    id: str  # A hash, so that those that are kept are a fair sample of all that were received.

    @classmethod
    def after(cls, previous: "_Rank | None", letter: Letter) -> "_Rank":
        if not previous:
            return cls(letter.failed_sends, 0, letter.id)
        # A failing head needs the next letter as a probe. The rest of its group can wait for all others.
        failures = _BEHIND_A_PROBE if previous.failures and previous.place else previous.failures
        return cls(failures, previous.place + 1, letter.id)


@dataclass(slots=True, eq=False)
class Deferred:
    """A letter that has been taken, and whose payload is only in the queue."""

    letter: Letter  # With no content.
    message_id: str
    group: str
    recalled_at: float = 0
    returned: LoadedLetter | None = None  # It waits for the earlier letters of its group.
    is_given_up: bool = False

    @property
    def line(self) -> str:
        return self.group or self.letter.id


class MessageOwner(Protocol):
    """What the drain does with the messages of a source's letters."""

    @property
    def may_send(self) -> bool:
        """It has not been told to stop, and can still delete messages and keep them hidden."""

    def record(self, letters: Sequence[Letter]) -> None:
        """They are delivered, or will not be tried again."""

    def record_accepted(self, letters: Sequence[Letter]) -> None:
        """They are delivered, though their state does not say so."""

    def defer(self, letter: Letter) -> None:
        """Stop counting a letter as pending, since its payload has been dropped from memory."""

    def recall(self, letters: Sequence[Deferred]) -> None:
        """Make them visible. Each is passed to its sender again when it is received."""

    def forget(self, letter: Deferred) -> bool:
        """Treat a recalled letter as never received. False if it has just come back."""


class ReceivedLetters(LetterSource):
    """The messages that have been received for one target."""

    failures_between_probes = 2  # A head fails only some seventeen times before a drain gives up.

    def __init__(
        self,
        drain_plan: DrainPlan,
        arrivals: deque[LoadedLetter],
        owner: MessageOwner,
        target_client: TargetClient,
    ) -> None:
        """Other threads add to `arrivals`."""
        super().__init__()
        self.to = drain_plan.to
        self.by_operator = drain_plan.overrides_route
        self.token_suffix = drain_plan.copy_id and f"-{drain_plan.copy_id}"
        self.arrivals = arrivals
        self.given_up: list[Letter] = []  # For the sender to record.
        self.refusal: Failure | None = None
        self._target_client = target_client
        self._owner = owner
        self._lines: dict[str, deque[Deferred]] = {}  # A FIFO group in order, or one letter that has none.
        self._recalled: dict[str, Deferred] = {}  # By letter id.
        self._state_at_empty_search: tuple[int, ...] = ()

    @property
    def has_deferred(self) -> bool:
        return bool(self._lines)

    def all_letters(self) -> Iterator[Letter]:
        yield from (each.letter for each in (*self.arrivals.copy(), *self))
        yield from (each.letter for line in self._lines.values() for each in line)

    def load_more(self, wanted: int) -> bool:
        """Raises Refused if it must know a letter's group, and the route cannot be checked."""
        new = [self.arrivals[n] for n in range(min(wanted, len(self.arrivals)))]
        if self._lines and self.has_groups:
            self._learn_groups(new)
        self._load(len(new))
        return bool(new)

    def apply(self, changes: Iterable[Change]) -> None:
        """The queue is the ledger, so this also has the drain delete, leave or set aside their messages."""
        super().apply(changes := list(changes))
        self._owner.record([change.after for change in changes if not change.stays_loaded])

    def note_refusal(self, refusal: Failure) -> None:
        self.refusal = refusal

    def defer_stuck(self, keep: int, *, all_are_stuck: bool) -> None:
        """Defer all but `keep` of the letters that have failed, or that are behind one that has."""
        newest = 1 + keep // 10  # These stay too: behind old poison, they are the best canaries.
        if len(self.loaded) + len(self.arrivals) <= keep + (0 if self.has_groups else newest):
            return
        try:
            if all_are_stuck or self.has_groups:
                self.load_more(len(self.arrivals))
                self._learn_groups(list(self))
        except Refused:
            return  # With its group unknown, a letter could lose its place.
        ranked = list(self._ranked())
        if not self.has_groups:
            del ranked[-newest:]
        stuck = sorted((pair for pair in ranked if all_are_stuck or pair[0].failures), key=itemgetter(0))
        for _, each in reversed(stuck[keep:]):
            del self.loaded[each.letter.id]
            self._line_of(each).appendleft(self._defer(each))

    def recall(self, share: int, now: float) -> None:
        """Recall the letters that have failed least, unless memory has enough that are as promising."""
        loaded = list(self._ranked())

        def room_for(failures: int) -> int:
            on_their_way = len(self._recalled) + len(self.arrivals)
            room = share - on_their_way - sum(rank.failures <= failures for rank, _ in loaded)
            return room if room >= share / 2 else 0

        # The search reads every deferred letter, and a long backoff changes nothing.
        failures = sum(rank.failures for rank, _ in loaded)
        state = len(self._lines), len(self._recalled), len(self.arrivals), len(loaded), failures
        if not room_for(0) or state == self._state_at_empty_search:
            return
        last_loaded = {each.group: rank for rank, each in loaded if each.group}
        best = heapq.nsmallest(share, self._ranked_deferred(last_loaded, share), key=itemgetter(0))
        fewest = best[0][0].failures if best else 0
        chosen = [each for rank, each in best[: room_for(fewest)] if rank.failures == fewest]
        self._state_at_empty_search = () if chosen else state
        for each in chosen:
            each.recalled_at = now
            self._recalled[each.letter.id] = each
        self._owner.recall(chosen)

    def forget_recalled_before(self, time: float) -> None:
        """Another reader has them, or they have expired."""
        for each in list(self._recalled.values()):
            if not each.returned and each.recalled_at < time and self._owner.forget(each):
                del self._recalled[each.letter.id]
                self._lines[each.line].remove(each)
                self._load_returned(each.line)

    def give_up(self, reason: str, *, needs_payloads: bool) -> list[Deferred]:
        """Give up every letter. Returns the deferred ones that need not be recalled for that."""

        def held(letter: Letter) -> Letter:
            was_tried = letter.tried_at or len(letter.history) > 1
            return letter.moved(State.HELD, reason if was_tried else f"not tried, since {reason}", 0)

        self._load(len(self.arrivals))
        self.given_up += [held(each.letter) for each in self]
        self.loaded.clear()
        unrecalled = []
        for key, line in list(self._lines.items()):
            for each in line:
                if not each.is_given_up:
                    each.letter, each.is_given_up = held(each.letter), True
            if not needs_payloads:
                unrecalled += [each for each in line if not each.recalled_at]
                self._lines[key] = deque(each for each in line if each.recalled_at)
                self._load_returned(key)
        return unrecalled

    def _load(self, count: int) -> None:
        new = [self.arrivals.popleft() for _ in range(count)]
        for each in sorted(new, key=lambda each: each.letter.place):
            if deferred := self._recalled.get(each.letter.id):
                deferred.returned = each
                self._load_returned(deferred.line)
            elif each.group and each.group in self._lines:
                self._line_of(each).append(self._defer(each))  # Or it would overtake them.
            else:
                self.loaded[each.letter.id] = each

    def _ranked(self) -> Iterator[tuple[_Rank, LoadedLetter]]:
        last: dict[str, _Rank] = {}
        for each in self:
            rank = _Rank.after(last.get(each.group or ""), each.letter)
            if each.group:
                last[each.group] = rank
            yield rank, each

    def _ranked_deferred(self, last_loaded: dict[str, _Rank], most: int) -> Iterator[tuple[_Rank, Deferred]]:
        for key, line in self._lines.items():
            rank = last_loaded.get(key)
            for each in islice(line, most):
                rank = _Rank.after(rank, each.letter)
                if not each.recalled_at:
                    yield rank, each

    def _learn_groups(self, letters: Sequence[LoadedLetter]) -> None:
        for each in letters:
            if each.group is None and each.parsed:
                try:
                    with suppress(Unsendable):
                        each.group = self._target_client.build_request(
                            each.letter.token, each.parsed, self.to
                        ).group
                except Refused as refusal:
                    if refusal.failure.cause.is_temporary:
                        raise
                self.has_groups |= bool(each.group)

    def _line_of(self, each: LoadedLetter) -> deque[Deferred]:
        return self._lines.setdefault(each.group or each.letter.id, deque())

    def _defer(self, each: LoadedLetter) -> Deferred:
        assert each.letter.content
        self._owner.defer(each.letter)
        return Deferred(each.letter._replace(content=None), each.letter.content.message.id, each.group or "")

    def _load_returned(self, key: str) -> None:
        line = self._lines[key]
        while line and (returned := line[0].returned):
            deferred = line.popleft()
            del self._recalled[deferred.letter.id]
            letter = deferred.letter._replace(content=returned.letter.content)
            if deferred.is_given_up:
                self.given_up.append(letter)
            else:
                self.loaded[letter.id] = LoadedLetter(letter, returned.parsed, deferred.group or None)
        if not line:
            del self._lines[key]
