"""Helpers that know nothing of letters: JSON, times, patterns and escaping."""
