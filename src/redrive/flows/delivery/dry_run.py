"""Plans every round of a source as if the target accepted all, and sends nothing. Previews are made of it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from redrive.core.delivery.pacing import MAX_ROUND, Pacer, PacerState
from redrive.core.letters.change import Change, DedupeRecord
from redrive.core.policy.redelivery import RedeliveryPolicy
from redrive.flows.delivery.plan import DedupeLookup, PlannedLetter, Planner, RoundPlan
from redrive.flows.delivery.source import LetterSource, LoadedLetter
from redrive.flows.ports import TargetClient


class GivenLetters(LetterSource):
    """The source of a preview's letters."""

    def __init__(self, letters: Iterable[LoadedLetter], *, to: str, by_operator: bool) -> None:
        super().__init__()
        self.to, self.by_operator = to, by_operator
        self._unread = iter(letters)

    def load_more(self, wanted: int) -> bool:
        new = {each.letter.id: each for each in islice(self._unread, wanted)}
        self.loaded |= new
        return bool(new)


def dry_run(
    source: LetterSource,
    policy: RedeliveryPolicy,
    target_client: TargetClient,
    now: float,
    dedupe_lookup: DedupeLookup | None = None,
) -> Iterator[PlannedLetter | Change]:
    """Each letter, as it would be sent or else changed. Raises Refused if a route cannot be checked."""
    sent: dict[str, DedupeRecord] = {}

    def delivered(keys: Sequence[str]) -> Mapping[str, DedupeRecord]:
        stored = dedupe_lookup(keys) if dedupe_lookup else {}
        return {**stored, **{key: sent[key] for key in keys if key in sent}}

    config = policy.target_config
    pacer = Pacer(PacerState(), config.retry, config.rate, policy.random)
    while True:
        plan = RoundPlan(pacer, source.to)
        Planner(plan, source, policy, target_client, delivered if dedupe_lookup else None, now).choose(
            MAX_ROUND
        )
        if plan.is_empty:
            return
        source.apply(plan.decided)
        yield from plan.decided
        for planned in plan.to_send:
            del source.loaded[planned.letter.id]
            sent |= planned.dedupe_records
            yield planned
