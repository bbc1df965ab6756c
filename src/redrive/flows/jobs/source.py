"""A job's letters in one lane, read from its frozen selection."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from random import Random

from redrive.core.jobs.records import PAGE_SIZE, Job, JobProgress, LaneJob, SelectionPage
from redrive.core.letters.failure import Failure
from redrive.core.letters.letter import IndexEntry, Letter
from redrive.flows.delivery.source import LetterSource, LoadedLetter
from redrive.flows.jobs import orders
from redrive.flows.ports import Ledger

# Gives those of the entries' letters that the job still has to deal with.
Loader = Callable[[Sequence[IndexEntry]], list[LoadedLetter]]

_MOST_READ_AHEAD = 20


class JobSource(LetterSource):
    """The source of a job's letters. It starts where the job's progress says, and moves its cursor."""

    max_loaded_bytes = 16 << 20  # Several jobs may run beside the backlog.

    def __init__(
        self, ledger: Ledger, job: Job, lane_job: LaneJob, progress: JobProgress, load: Loader
    ) -> None:
        super().__init__()
        self.by_operator, self.to = not job.is_automatic, job.to
        self.gives_up_early = self.by_operator
        self.token_suffix = f"-{job.id}" if job.verb.is_extra_send else ""
        self.is_read_to_end = False
        self.was_refused = False  # For several letters in a row.
        self._ledger, self._job, self._lane_job = ledger, job, lane_job
        self._progress, self._load = progress, load
        self._positions: dict[str, int] = {}  # In the selection, by letter id.
        self._undecided_at_start = frozenset(progress.undecided)
        self._left_by_last_run = deque(progress.undecided)  # Those of them that have not been read again.
        self._page: SelectionPage | None = None

    def load_more(self, wanted: int) -> bool:
        while entries := self.take_what_fits(self._unread_entries(), wanted):
            if letters := self._load(entries):
                self._add(letters)
                return True
        return False

    def untried_sample(self, wanted: int, random: Random) -> list[LoadedLetter]:
        """The first canaries come from all over the selection, so the same letters never stop every retry."""
        progress = self._progress
        if not progress.pace.succeeded_at and len(progress.read_ahead) < _MOST_READ_AHEAD:
            position = random.randrange(self._job.lanes[self._lane_job.lane])
            if position >= progress.cursor and position not in progress.read_ahead:
                entry = self._entry_at(position)
                progress.read_ahead.append(position)
                if canaries := self._load([entry]):
                    self._add(canaries)
                    return canaries
        return super().untried_sample(wanted, random)

    def reload(self, letter_ids: Collection[str]) -> None:
        """Something else has changed these letters. Each keeps the failures that it has had in this job."""
        stale = {each: self.loaded.pop(each).letter for each in self.loaded.keys() & letter_ids}
        if not stale:
            return
        reloaded = self._load([letter.entry for letter in stale.values()])
        for each in reloaded:
            each.letter = each.letter.with_failures_of(stale[each.letter.id])
        self._add(reloaded)

    def was_loaded_by_last_run(self, letter_id: str) -> bool:
        return self._positions[letter_id] in self._undecided_at_start

    def note_refusal(self, refusal: Failure) -> None:
        self.was_refused = True

    def undecided_positions(self) -> list[int]:
        """Where in the selection the letters are that have been read, and have no outcome yet."""
        self._positions = {letter_id: self._positions[letter_id] for letter_id in self.loaded}
        return [*self._positions.values(), *self._left_by_last_run]

    def take_changed_by_last_run(self) -> list[Letter]:
        """The letters that an earlier run dealt with after it last saved. They will not be loaded."""
        try:
            ids = [self._entry_at(position).id for position in self._left_by_last_run]
        except orders.OrdersChanged:
            return []  # Nothing says any longer which letters they were, and the job must still end.
        letters = self._ledger.get(ids, payloads=False) if ids else []
        changed = [letter for letter in letters if letter.job == self._job.id]
        positions = {self._positions[letter.id] for letter in changed}
        self._left_by_last_run = deque(each for each in self._left_by_last_run if each not in positions)
        return changed

    def _add(self, letters: list[LoadedLetter]) -> None:
        in_order = sorted([*self.loaded.values(), *letters], key=lambda each: self._positions[each.letter.id])
        self.loaded = {each.letter.id: each for each in in_order}

    def _unread_entries(self) -> Iterator[IndexEntry]:
        while self._left_by_last_run:
            yield self._entry_at(self._left_by_last_run.popleft())
        while self._progress.cursor < self._job.lanes[self._lane_job.lane]:
            self._progress.cursor += 1
            if self._progress.cursor - 1 not in self._progress.read_ahead:
                yield self._entry_at(self._progress.cursor - 1)
        self.is_read_to_end = True

    def _entry_at(self, position: int) -> IndexEntry:
        page_number, offset = divmod(position, PAGE_SIZE)
        page_id = SelectionPage.id_of(self._job.id, self._lane_job.lane, page_number)
        if self._page is None or self._page.id != page_id:
            self._page = orders.read_page(self._ledger, self._job, self._lane_job, page_number)
        entry = self._page.entries[offset]
        self._positions[entry.id] = position
        return entry
