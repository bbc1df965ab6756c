"""Incidents: their counters, their diagnosis, and when and how people are told of them."""
