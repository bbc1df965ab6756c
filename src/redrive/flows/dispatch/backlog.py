"""A lane's waiting letters, read from the ledger."""

import heapq
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import chain, islice, takewhile
from random import Random

from redrive.core.delivery.holds import waiting_by_sender
from redrive.core.delivery.lane import Lane
from redrive.core.delivery.pacing import MAX_ROUND
from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import HoldScope, State
from redrive.core.letters.failure import Failure
from redrive.core.letters.ids import sender_key
from redrive.core.letters.letter import IndexEntry, Letter
from redrive.flows.delivery.source import (
    FEWEST_LOADED,
    MAX_LOADED_LETTERS,
    LetterSource,
    LoadedLetter,
    Refusal,
)
from redrive.flows.dispatch.unloaded_groups import UnloadedGroups
from redrive.flows.ports import Ledger

_SAMPLED_AT_ONCE = 20_000  # Entries of the index.
_MOST_KEPT = MAX_LOADED_LETTERS * 3 // 4  # With more loaded, it unloads letters that cannot go now.


class Backlog(LetterSource):
    """The waiting letters of some senders. Those that cannot go now are unloaded, to make room for others."""

    def __init__(self, ledger: Ledger, lane: Lane, left_to_jobs: Container[str] = ()) -> None:
        """`left_to_jobs` has the ids of the letters that running jobs have selected."""
        super().__init__()
        self.waiting = 0
        self._ledger, self._lane, self._left_to_jobs = ledger, lane, left_to_jobs
        self._sender_keys: set[str] = set()
        self._incident_ids: list[str] = []
        self._received = 0
        self._unread: Iterator[IndexEntry] | None = None  # The rest of the present pass over the index.
        self._sample: list[IndexEntry] = []  # Untried letters, shuffled.
        self._may_have_untried = True
        self._unloaded_groups = UnloadedGroups()

    def update(self, incidents: Sequence[Incident], wants_sender: Callable[[str], bool]) -> None:
        """Take in the latest counters. `wants_sender` is given a sender key."""
        sender_keys: set[str] = set()
        self._incident_ids, self.waiting = [], 0
        for incident in incidents:
            if wanted := {key: n for key, n in waiting_by_sender(incident).items() if wants_sender(key)}:
                sender_keys.update(wanted)
                self._incident_ids.append(incident.id)
                self.waiting += sum(wanted.values())
        received = sum(each.received for each in incidents)
        if received > self._received or sender_keys - self._sender_keys:
            # A new letter may be older than those passed so far, so the pass starts again.
            self._unread, self._may_have_untried = None, True
        had_others = bool(self._sender_keys - sender_keys)
        self._received, self._sender_keys = received, sender_keys
        if had_others:
            self._unload(each for each in self if not self._is_wanted(each.letter.entry))

    def note_refusal(self, refusal: Failure) -> None:
        self._lane.refusal = refusal

    def refusal_for(self, letter: Letter) -> Refusal | None:
        if of_sender := self._lane.sender_refusals.get(sender_key(letter.sender)):
            return Refusal(of_sender, HoldScope.SENDER)
        return Refusal(self._lane.refusal) if self._lane.refusal else None

    def load_more(self, wanted: int) -> bool:
        return self._load_in_order(wanted, untried_only=False)

    def untried_sample(self, wanted: int, random: Random) -> list[LoadedLetter]:
        if len(self.loaded) >= self.waiting:
            return super().untried_sample(wanted, random)
        if self._is_short_of_room():
            self._unload(self._loaded_untried())  # They were loaded in order, and would keep the sample out.
            self._unload_repeats()
        if not self._sample and self._may_have_untried:
            self._draw_sample(random)
        entries = [self._sample.pop() for _ in range(min(wanted, len(self._sample)))]
        newest = list(islice(self._entries(newest_first=True), 1)) if self._may_have_untried else []
        self._load(self.take_what_fits(filter(self._can_load, [*newest, *entries]), wanted + 1))
        sample = [self.loaded[each.id] for each in entries if each.id in self.loaded]
        return [each for each in sample if not each.letter.has_failed] or self._loaded_untried()

    def unload_sample(self) -> None:
        self._unload(self)
        self._unread = None

    def unload_blocked(self, groups: Sequence[Sequence[LoadedLetter]]) -> None:
        self._unload(self._unloaded_groups.behind_gaps(groups))
        if self._is_short_of_room():
            self._unload(
                self._unloaded_groups.cut_blocked(groups, _MOST_KEPT // 2, self.max_loaded_bytes // 4)
            )
        if self._unloaded_groups.reopen(self.loaded.values()):
            self._unread = None

    def _load_untried(self, wanted: int) -> None:
        repeats = len(self.loaded) - len(self._loaded_untried())
        self._load_in_order(wanted, untried_only=repeats >= MAX_ROUND)

    def _load_in_order(self, wanted: int, *, untried_only: bool) -> bool:
        if len(self.loaded) >= self.waiting or (untried_only and not self._may_have_untried):
            return False
        if self._is_short_of_room() and not self.has_groups:
            self._unload_repeats()
        if self._unread is None:
            self._unread = self._entries()
        to_load = (
            each for each in self._unread if self._can_load(each) and not (untried_only and each.tried)
        )
        while entries := self.take_what_fits(to_load, wanted):
            if self._load(entries):
                return True
        self._unread = None
        if untried_only:
            self._may_have_untried = False
        return False

    def _draw_sample(self, random: Random) -> None:
        """In a large backlog, each sample begins where the last one ended."""
        start = self._lane.sampled_up_to
        tried: list[IndexEntry] = []
        before_start = takewhile(lambda each: start and each <= start, self._entries()) if start else ()
        self._lane.sampled_up_to = None
        for entry in chain(self._entries(after=start), before_start):
            (tried if entry.tried else self._sample).append(entry)
            if len(self._sample) >= _SAMPLED_AT_ONCE:
                self._lane.sampled_up_to = entry
                break
        random.shuffle(self._sample)
        self._may_have_untried = bool(self._sample)
        # A good letter that failed in an outage may be anywhere among them.
        repeats = random.sample(tried, min(len(tried), FEWEST_LOADED))
        self._load(self.take_what_fits(filter(self._can_load, repeats), FEWEST_LOADED))

    def _is_short_of_room(self) -> bool:
        return len(self.loaded) > _MOST_KEPT or self.loaded_bytes > self.max_loaded_bytes // 2

    def _unload_repeats(self) -> None:
        """Keep those whose turn comes first. The next pass over the index finds the others again."""
        repeats = sorted(
            (each for each in self if each.letter.has_failed), key=lambda each: each.letter.tried_at
        )
        self._unload(repeats[max(1, len(repeats) // 2) :])

    def _unload(self, letters: Iterable[LoadedLetter]) -> None:
        for each in list(letters):
            self.loaded.pop(each.letter.id, None)

    def _is_wanted(self, entry: IndexEntry) -> bool:
        return entry.sender_key in self._sender_keys and entry.id not in self._left_to_jobs

    def _can_load(self, entry: IndexEntry) -> bool:
        """A hold or a job may have claimed the letter since its entry was read."""
        is_loaded = entry.id in self.loaded
        return self._is_wanted(entry) and not is_loaded and entry.id not in self._unloaded_groups.letter_ids

    def _entries(self, after: IndexEntry | None = None, newest_first: bool = False) -> Iterator[IndexEntry]:
        by_incident = [
            self._ledger.entries(incident, State.WAITING, after=after, newest_first=newest_first)
            for incident in self._incident_ids
        ]
        return filter(self._is_wanted, heapq.merge(*by_incident, reverse=newest_first))

    def _load(self, entries: Sequence[IndexEntry]) -> bool:
        """Whether any of them is still waiting."""
        letters = self._ledger.get(list({entry.id: None for entry in entries})) if entries else []
        new = [LoadedLetter.of(letter) for letter in letters if letter.state is State.WAITING]
        if new:
            oldest_first = sorted([*self.loaded.values(), *new], key=lambda each: each.letter.entry)
            self.loaded = {each.letter.id: each for each in oldest_first}
        return bool(new)
