"""Compares what was stored with what is read back."""


def holds(found, stored):
    """Whether all that was stored is there. Later releases may add fields."""
    if isinstance(stored, dict):
        return all(key in found and holds(found[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(holds, found, stored))
    return found == stored
