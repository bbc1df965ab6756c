"""A lane while one run of dispatch has its lease. Every send and every write goes through this."""

import math
from collections.abc import Sequence

from redrive.core.delivery.lane import Lane
from redrive.core.delivery.pacing import Pacer, PacerState
from redrive.core.incidents.incident import Incident, IncidentLimit
from redrive.core.jobs.controls import Pause, pause_of
from redrive.core.letters.change import Change
from redrive.core.letters.ids import TARGET_PREFIX
from redrive.core.policy.redelivery import RedeliveryPolicy
from redrive.flows.delivery.plan import RoundPlan
from redrive.flows.delivery.send import RoundRunner
from redrive.flows.delivery.source import LetterSource
from redrive.flows.dispatch.lease import Lease, LeaseLost
from redrive.flows.ports import Services, TargetClient
from redrive.flows.transitions import announce

AT_ONCE, NEVER = 0.0, math.inf  # As times at which there may be more work.


class LeasedLane:
    """What the backlog and the jobs of one lane share: its record, lease, counters, pauses and runner."""

    def __init__(
        self, services: Services, record: Lane, queue: str, target: str, target_client: TargetClient
    ) -> None:
        self.services, self.record, self.target = services, record, target
        self.config = services.config.for_target(target, queue)
        self.lease = Lease(services, record, self.config.retry.round_time)
        self.incidents: list[Incident] = []  # As they were at the start of the present step.
        self.pauses: dict[str, Pause] = {}
        self.runner = RoundRunner(
            target,
            RedeliveryPolicy(services.config, self.config, services.random),
            target_client,
            self.pacer_for(target, record.pace),
            services.clock,
            services.log,
            services.ledger.dedupe_records,
        )
        if self.config.fallback:
            self.runner.fallback_pacer = self.pacer_for(self.config.fallback, record.fallback_pace)
        record.rate_limit = self.config.rate

    def pacer_for(self, target: str, state: PacerState) -> Pacer:
        config = self.services.config.for_target(target)
        return Pacer(state, config.retry, config.rate, self.services.random)

    def pause_of(self, target: str) -> Pause | None:
        return pause_of(self.pauses, target)

    def share_rate(self, pacer: Pacer) -> None:
        """Divide a configured rate among the lanes that are sending to this target from other DLQs."""
        if pacer.ceiling < math.inf:
            lanes = self.services.ledger.read(Lane, self.record.id[:TARGET_PREFIX])
            pacer.lanes = max(1, sum(each.lease_until > self.services.clock.now() for each in lanes))

    def send(self, runner: RoundRunner, plan: RoundPlan, source: LetterSource) -> list[Change]:
        """Send a round, and return every change that comes of its plan. The caller commits them."""
        if plan.to_send:
            self.lease.renew_for_round([planned.letter.id for planned in plan.to_send])
        return plan.decided + runner.send(plan, source)

    def commit(self, changes: Sequence[Change]) -> list[Change]:
        """Write the changes, and return them as written. Raises LeaseLost if someone else got in first."""
        made: list[Change] = []
        if changes:
            self.lease.renew_if_short()
            limit = IncidentLimit(self.incidents)
            made = self.services.ledger.commit([limit.admit(change) for change in changes])
            announce(self.services, made, self.incidents)
            if len(made) < len(changes):
                raise LeaseLost
        self.record.in_flight = []
        return made
