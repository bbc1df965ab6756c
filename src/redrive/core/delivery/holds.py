"""Which of a lane's waiting letters are held back by refusals that no operator has retried yet."""

from collections import Counter

from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import State
from redrive.core.letters.ids import SENDER_KEY_LENGTH


def holds_back(holder: Incident, sender_key: str) -> bool:
    return holder.holds_whole_lane or may_include(holder.holding_by_sender, sender_key)


def may_include(by_sender: Counter[str], sender_key: str) -> bool:
    """Whether any of the letters counted may be of the sender that this key stands for.

    A short key may be that of any sender whose key starts so. A letter that 0.1.0 stored has an empty one.
    """
    if any(by_sender.get(sender_key[:length], 0) > 0 for length in range(len(sender_key) + 1)):
        return True
    is_short = len(sender_key) < SENDER_KEY_LENGTH
    return is_short and any(count > 0 and key.startswith(sender_key) for key, count in by_sender.items())


def stuck_behind(holder: Incident, incident: Incident) -> int:
    """How many of an incident's waiting letters are held back by another incident of its lane."""
    return sum(count for key, count in waiting_by_sender(incident).items() if holds_back(holder, key))


def waiting_by_sender(incident: Incident) -> Counter[str]:
    """By the sender keys that the letters have in the index."""
    of_unknown_sender = incident.counts[State.WAITING] - incident.waiting_by_sender.total()
    return incident.waiting_by_sender + Counter({"": of_unknown_sender})
