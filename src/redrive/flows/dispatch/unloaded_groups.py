"""Lets a backlog look past FIFO groups whose heads are failing, however many letters they hold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from redrive.core.letters.letter import IndexEntry
from redrive.flows.delivery.source import MOST_PROBES, LoadedLetter

Groups = Sequence[Sequence[LoadedLetter]]  # The loaded letters of each group, in order.


@dataclass
class _Gap:
    """The part of one group that is not loaded."""

    first: IndexEntry
    includes_head: bool
    letter_ids: set[str] = field(default_factory=set)


class UnloadedGroups:
    """Keeps what is loaded of each group its very start, so that no letter is taken for the head too soon."""

    def __init__(self) -> None:
        self.letter_ids: set[str] = set()  # Not to be loaded again for now.
        self._gaps: dict[str, _Gap] = {}  # By group.

    def behind_gaps(self, groups: Groups) -> list[LoadedLetter]:
        """The letters to unload because an earlier one of their group is unloaded."""
        behind: list[LoadedLetter] = []
        for group in groups:
            if gap := self._gaps.get(group[0].group or ""):
                behind += self._add_to(gap, [each for each in group if each.letter.entry >= gap.first])
        return behind

    def cut_blocked(self, groups: Groups, most_letters: int, most_bytes: int) -> list[LoadedLetter]:
        """The letters to unload, so that blocked groups take no more room than this."""
        blocked = [group for group in groups if group[0].group and group[0].blocks_its_group]
        longest_untried_first = sorted(blocked, key=lambda group: group[0].letter.tried_at)
        # The head that was tried last stays too, or it would never get as far as its probe.
        kept_first = longest_untried_first[-1:] + longest_untried_first[:-1]
        to_unload: list[LoadedLetter] = []
        for group in kept_first:
            kept = group[: 1 + MOST_PROBES] if most_letters > 0 and most_bytes > 0 else []
            most_letters -= len(kept)
            most_bytes -= sum(each.letter.size for each in kept)
            if rest := group[len(kept) :]:
                gap = self._gaps.setdefault(group[0].group or "", _Gap(rest[0].letter.entry, not kept))
                gap.first = min(gap.first, rest[0].letter.entry)
                gap.includes_head |= not kept
                to_unload += self._add_to(gap, rest)
        return to_unload

    def reopen(self, loaded: Iterable[LoadedLetter]) -> bool:
        """Let the groups be loaded again that are no longer blocked, or now have room. True if any is."""
        if not self._gaps:
            return False
        heads: dict[str | None, LoadedLetter] = {}
        for each in loaded:
            heads.setdefault(each.group, each)
        blocked = {name for name, head in heads.items() if head.blocks_its_group}

        def may_reopen(name: str, gap: _Gap) -> bool:
            if gap.includes_head:
                return not blocked  # It was unloaded whole, to make room for other blocked groups.
            return name not in blocked

        reopened = [name for name, gap in self._gaps.items() if may_reopen(name, gap)]
        for name in reopened:
            self.letter_ids -= self._gaps.pop(name).letter_ids
        return bool(reopened)

    def _add_to(self, gap: _Gap, letters: Sequence[LoadedLetter]) -> Sequence[LoadedLetter]:
        letter_ids = {each.letter.id for each in letters}
        gap.letter_ids |= letter_ids
        self.letter_ids |= letter_ids
        return letters
