"""Decides what happens to a letter: on arrival, before a send, and after a failed one."""
