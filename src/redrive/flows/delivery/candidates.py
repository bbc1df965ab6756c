"""Which of a source's letters a round should try, and in which order. The planner takes them from here."""

from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from redrive.core.delivery.pacing import MAX_ROUND, Pacer
from redrive.flows.delivery.source import FEWEST_LOADED, LetterSource, LoadedLetter


class Candidates(NamedTuple):
    """The letters that could be sent, each list with the best first."""

    untried: Sequence[LoadedLetter]
    repeats: Sequence[LoadedLetter]  # Those that have failed. Some may be backing off.
    groups: Sequence[Sequence[LoadedLetter]] = ()  # Each FIFO group's loaded letters, in order.


def without_groups(source: LetterSource, pacer: Pacer, room: int, random: Random) -> Candidates:
    """Oldest first while all goes well. Poison comes in runs, so after failures it is a sample."""
    if pacer.sees_failures:
        untried = source.untried_sample(room, random)
        newest = next(reversed(source.loaded.values()), None)
        # Behind old poison, the good letters are the new ones. But new poison must not get every turn.
        if newest and not newest.letter.has_failed and pacer.pace.backoff_step % 2 == 0:
            untried = [newest, *(each for each in untried if each is not newest)]
    else:
        untried = source.untried(room)
    return Candidates(untried, _longest_untried_first([each for each in source if each.letter.has_failed]))


def in_groups(
    source: LetterSource, pacer: Pacer, room: int, random: Random, learn_group: Callable[[LoadedLetter], bool]
) -> Candidates:
    """A group whose head has failed offers that head alone. `learn_group` is False if a letter cannot go."""
    groups = _groups(source, learn_group)
    wanted = MAX_ROUND if pacer.sees_failures or room > FEWEST_LOADED else FEWEST_LOADED
    if sum(len(group) for group in groups if not group[0].blocks_its_group) < wanted:
        source.load_more(wanted)
        groups = _groups(source, learn_group)

    free = [group for group in groups if not group[0].blocks_its_group]
    if pacer.sees_failures:
        heads = _longest_untried_first(random.sample([group[0] for group in free], len(free)))
        untried = [*heads, *(letter for group in free for letter in group[1:])]
    else:
        free_ids = {each.letter.id for group in free for each in group}
        untried = [each for each in source if each.letter.id in free_ids]
    failing_heads = [group[0] for group in groups if group[0].blocks_its_group]
    return Candidates(untried, _longest_untried_first(failing_heads), groups)


def _groups(source: LetterSource, learn_group: Callable[[LoadedLetter], bool]) -> list[list[LoadedLetter]]:
    by_group: dict[str, list[LoadedLetter]] = {}
    for loaded in source:
        if learn_group(loaded):
            by_group.setdefault(loaded.group or loaded.letter.id, []).append(loaded)
    source.unload_blocked(list(by_group.values()))
    still_loaded = (
        [each for each in group if each.letter.id in source.loaded] for group in by_group.values()
    )
    return [group for group in still_loaded if group]


def _longest_untried_first(letters: list[LoadedLetter]) -> list[LoadedLetter]:
    return sorted(letters, key=lambda each: each.letter.tried_at)
