"""Reaches targets: the delivery role, each origin's route, and each type of target."""
