"""Gives payloads to programs of the operator's own, for `replay` and `retry --through`."""
