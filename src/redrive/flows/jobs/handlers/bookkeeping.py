"""The handlers that change stored letters and send nothing: discard, restore, erase and move."""

from abc import abstractmethod

from redrive.core.delivery.pacing import MAX_ROUND
from redrive.core.delivery.request import Unsendable
from redrive.core.jobs.outcomes import OutcomeType
from redrive.core.letters.change import Change
from redrive.core.letters.enums import State
from redrive.core.letters.letter import Letter
from redrive.core.letters.reasons import Reason, Undeliverable
from redrive.flows.delivery.source import LoadedLetter
from redrive.flows.jobs.handlers.base import JobHandler, StepResult
from redrive.flows.residency import move


class BookkeepingHandler(JobHandler):
    """Changes the selected letters, a few hundred in each step."""

    @abstractmethod
    def changes(self, letters: list[Letter], now: float) -> list[Change]: ...

    def step(self) -> StepResult:
        now = self.now()
        self.source.load_more(MAX_ROUND)
        self.save_cursor()
        changes = self.changes([each.letter for each in self.source], now)
        for change in changes:
            self.keep_hold(change)
        self.commit(changes)
        return StepResult()


class DiscardHandler(BookkeepingHandler):
    """Gives up on letters. Their payloads stay until `retain` runs out."""

    success_outcome = OutcomeType.DISCARDED

    def changes(self, letters: list[Letter], now: float) -> list[Change]:
        note = Reason.DISCARDED_BY_JOB.text(job=self.job.id)
        return [Change(letter, letter.moved(State.DISCARDED, note, now)) for letter in letters]


class RestoreHandler(BookkeepingHandler):
    """Brings discarded letters back, as parked."""

    success_outcome = OutcomeType.RESTORED

    def changes(self, letters: list[Letter], now: float) -> list[Change]:
        note = Reason.RESTORED_BY_JOB.text(job=self.job.id)
        return [Change(letter, letter.moved(State.PARKED, note, now)) for letter in letters]


class EraseHandler(BookkeepingHandler):
    """Deletes every copy of the letters' payloads."""

    success_outcome = OutcomeType.ERASED

    def changes(self, letters: list[Letter], now: float) -> list[Change]:
        # Payloads go first: a crash may leave a letter to erase again, but never a payload forgotten.
        self.ledger.purge([each for letter in letters for each in move.locations(self.ledger, letter)])
        note, changes = Reason.ERASED_BY_JOB.text(job=self.job.id), []
        for letter in letters:
            state = letter.state if letter.state.finished else State.DISCARDED
            erased = letter.moved(state, note, now, content=None, erased=True, old_location="")
            changes.append(Change(letter, erased))
        return changes


class MoveHandler(BookkeepingHandler):
    """Moves payloads to the region that today's residency policy names."""

    success_outcome = OutcomeType.MOVED
    needs_payloads = True

    def prepare(self, letter: Letter) -> LoadedLetter:
        if letter.content is None:  # Then the copy that an earlier move left behind may be the only one.
            raise Unsendable(Undeliverable.UNREADABLE_PAYLOAD)
        return super().prepare(letter)

    def changes(self, letters: list[Letter], now: float) -> list[Change]:
        return move.step(self.ledger, letters)
