"""Tells triage which team each source of a DLQ belongs to. `core/incidents/claims.py` reads it."""

from collections import defaultdict

from redrive.cdk.iam.delivery_role import DeliveryRole


class TeamClaims:
    """Those of one DLQ. They go in its SSM parameter, so they are written as briefly as they can be."""

    def __init__(self, delivery_role: DeliveryRole) -> None:
        self._delivery_role = delivery_role
        self._sources: dict[str, list[str]] = defaultdict(list)

    def add(self, team: str, arn: str) -> None:
        """`team` is empty for a source that names none."""
        self._sources[team].append(arn)
        claimed = {name: list(dict.fromkeys(arns)) for name, arns in self._sources.items() if name}
        of_queue = "" if "" in self._sources else max(claimed, key=lambda name: len(claimed[name]))
        claimed.pop(of_queue, None)
        self._delivery_role.announce_teams(of_queue, claimed)
