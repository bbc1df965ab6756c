"""Chooses letters and sends them, a round at a time. Dispatch, jobs and drain share it."""
