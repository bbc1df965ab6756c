"""A job before it is confirmed. Every interface builds one, previews it and starts it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from redrive.core.config.schema import Config
from redrive.core.errors import InputError, Option, RedriveError
from redrive.core.jobs.records import Job
from redrive.core.jobs.repairs import Repair
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.enums import State
from redrive.core.letters.letter import Letter
from redrive.core.letters.reasons import Undeliverable
from redrive.core.letters.selectors import Selectors
from redrive.core.origins import ParsedLetter
from redrive.core.util import json_text
from redrive.flows.delivery import redirects
from redrive.flows.jobs import previews, restorable, selections
from redrive.flows.jobs.previews import Forecaster, Preview
from redrive.flows.jobs.rewrites import Rewrites
from redrive.flows.jobs.selections import Selection
from redrive.flows.jobs.start import Attachments, start_job
from redrive.flows.ports import Services
from redrive.flows.queries import loading


@dataclass(frozen=True)
class Proposal:
    """A job that has no id yet, with exactly the letters that it would be over."""

    services: Services
    job: Job
    selection: Selection
    repair: Repair | Rewrites | None = None
    attachments: Attachments | None = None  # Of an import.
    duplicates_left_out: int = 0  # Of a restore.

    @classmethod
    def select(
        cls,
        services: Services,
        verb: Verb,
        selectors: Selectors,
        ids: Sequence[str] = (),
        *,
        duplicates: bool = False,
    ) -> "Proposal":
        """A restore takes duplicates only if it is given their ids, or `duplicates`."""
        job = Job("", verb, selection=services.describe_selection(selectors, ids))
        admits_discarded = State.DISCARDED in (selectors.states or State)
        if verb is Verb.RESTORE and admits_discarded and not (ids or duplicates):
            selection, left_out = restorable.select(services.ledger, selectors, services.clock)
            return cls(services, job, selection, duplicates_left_out=left_out)
        return cls(services, job, selections.select(services.ledger, verb, selectors, ids, services.clock))

    def at_rate(self, rate: float | None) -> "Proposal":
        return replace(self, job=replace(self.job, rate=None if rate == math.inf else rate))

    def redirected(self, to: str, residency: Config, group: str = "") -> "Proposal":
        """`residency` is the deployed policy, which may differ from the operator's copy of the settings."""
        redirects.check_address(to, [queue for queue, _ in self.selection.lanes.values()])
        for _, target in self.selection.lanes.values():
            if refusal := residency.residency_refusal(target, to):
                raise RedriveError(
                    f"{refusal.signature.capitalize()}. "
                    "Name a target in a region that `redrive residency` lists."
                )
        return replace(self, job=replace(self.job, to=to, group=group))

    def repaired(self, repair: Repair | Rewrites) -> "Proposal":
        return replace(self, job=replace(self.job, repaired=True), repair=repair)

    @property
    def no_letter_was_repaired(self) -> bool:
        return isinstance(self.repair, Rewrites) and len(self.repair.problems) == len(self.selection)

    def letters(self) -> Iterator[Letter]:
        """With their payloads, oldest first."""
        return loading.letters_of(self.services.ledger, sorted(self.selection))

    def text_to_edit(self) -> str:
        return json_text.indented(self._only_letter().payload)

    def edit_of(self, edited: str) -> Repair:
        """The repair that comes of editing `text_to_edit`. Raises ValueError if it is unfit to send."""
        parsed = self._only_letter()
        is_broken = parsed.undeliverable is Undeliverable.BROKEN_RENDERING
        looks_like_json = parsed.payload.lstrip().startswith(("{", "["))
        return Repair.of_edit(parsed.payload, edited, is_broken_json=is_broken and looks_like_json)

    def _only_letter(self) -> ParsedLetter:
        if (count := len(self.selection)) != 1:
            problem = f" takes one letter, and {count:,} match. Give an id, or use "
            raise InputError(Option("edit"), problem, Option("patch"), ".")
        (letter,) = self.services.ledger.get([entry.id for entry in self.selection])
        if letter.content is None:
            raise RedriveError(f"The payload of {letter.id} cannot be read from S3, so it cannot be edited.")
        return letter.content.parse()

    @property
    def nothing_matches(self) -> str:
        """What to say if the selection is empty."""
        verb = self.job.verb
        among = "" if set(verb.acts_on) == set(State) else f" that is {' or '.join(verb.acts_on)}"
        why = "only duplicates match" if self.duplicates_left_out else f"no letter{among} matches"
        return f"Nothing to {verb}: {why}. {self.selection.incomplete}".rstrip()

    def preview(self, forecaster: Forecaster) -> Preview:
        return previews.preview(self.services, forecaster, self.job, self.selection, self.repair)

    def start(self, caller: str, reason: str, job_id: str = "") -> Job:
        job = replace(self.job, id=job_id, caller=caller, reason=reason)
        return start_job(self.services, job, self.selection, self.attachments or self._attached_repair())

    def _attached_repair(self) -> Attachments | None:
        repair, lanes = self.repair, self.selection.entries
        if isinstance(repair, Rewrites):
            return {lane: repair.attachments([each.id for each in sorted(lanes[lane])]) for lane in lanes}
        return {lane: [repair.dumps()] for lane in lanes} if repair else None
