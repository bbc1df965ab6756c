"""Moves payloads to where today's residency policy wants them: copy, verify, then delete."""

from collections.abc import Sequence

from redrive.core.letters.change import Change
from redrive.core.letters.letter import Letter
from redrive.core.letters.location import region_of
from redrive.flows.ports import Ledger


def step(ledger: Ledger, letters: Sequence[Letter]) -> list[Change]:
    """A letter names its old location until that is deleted, so a crash between the steps forgets no copy.

    The history stays as it is: its last step says why the letter is where it is, and when it expires.
    """
    ledger.purge([letter.old_location for letter in letters if letter.old_location])
    misplaced = [
        each
        for each in letters
        if not each.old_location and region_of(_allowed_location(ledger, each)) != each.region
    ]
    copies = dict(zip((letter.id for letter in misplaced), ledger.copy(misplaced), strict=True))
    changes = []
    for letter in letters:
        after = letter._replace(old_location="", revision=letter.revision + 1)
        if letter.id in copies:
            after = after._replace(location=copies[letter.id], old_location=letter.location)
        changes.append(Change(letter, after, stays_loaded=bool(after.old_location)))
    return changes


def locations(ledger: Ledger, letter: Letter) -> list[str]:
    """Every location that may hold a copy of its payload, also one that a move left unrecorded as it died."""
    home = _allowed_location(ledger, letter)
    return list(
        filter(None, (letter.location, letter.old_location, home if region_of(home) != letter.region else ""))
    )


def _allowed_location(ledger: Ledger, letter: Letter) -> str:
    return ledger.location_for(letter.target, f"letters/{letter.id}/")
