"""Reads EventBridge rules and their metrics."""
