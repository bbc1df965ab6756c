"""Which of a lane's waiting letters are held back by refusals that no operator has retried yet."""

from collections import Counter

from redrive.core.incidents.incident import Incident
from redrive.core.letters.enums import State


def holds_back(holder: Incident, sender_key: str) -> bool:
    """The key is empty for a letter that 0.1.0 stored, which may then be any sender's."""
    if holder.holds_whole_lane:
        return True
    return holder.holding_by_sender[sender_key] > 0 if sender_key else holder.holds_others


def stuck_behind(holder: Incident, incident: Incident) -> int:
    """How many of an incident's waiting letters are held back by another incident of its lane."""
    return sum(count for key, count in waiting_by_sender(incident).items() if holds_back(holder, key))


def waiting_by_sender(incident: Incident) -> Counter[str]:
    """By the sender keys that the letters have in the index."""
    of_unknown_sender = incident.counts[State.WAITING] - incident.waiting_by_sender.total()
    return incident.waiting_by_sender + Counter({"": of_unknown_sender})
