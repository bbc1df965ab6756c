"""Finds payloads that are outside their allowed regions, and moves them."""
