"""The right to work a lane. While it lasts, rate limit and breaker are plain code in one process."""

from contextlib import suppress

from redrive.core.delivery.lane import Lane
from redrive.flows.ports import Services

LONGEST_SLEEP = 15.0  # A longer wait is left to the sweep, which costs nothing meanwhile.


class LeaseLost(Exception):
    """Another run has the lane, or is changing its letters."""


class Lease:
    """The lease on one lane. Any error leaves it to run out, which the next holder counts as a failure."""

    def __init__(self, services: Services, lane: Lane, round_time: float) -> None:
        self._services, self._lane, self._round_time = services, lane, round_time

    def take(self) -> None:
        self._lane.lease_owner = f"{self._services.random.getrandbits(64):016x}"
        self._renew()

    def renew_for_round(self, in_flight: list[str]) -> None:
        """Renew it for a whole round, and record what is about to be sent."""
        self._lane.in_flight, self._lane.sending_at = in_flight, self._services.clock.now()
        self._renew()

    def renew_if_short(self) -> None:
        """Make sure that it outlasts one sleep or one write."""
        if self._lane.lease_until - self._services.clock.now() < 2 * LONGEST_SLEEP:
            self._renew()

    def renew_while_waiting(self) -> None:
        """For a round that is waiting for a function. Its answers must be recorded whatever happens here."""
        if self._lane.lease_until - self._services.clock.now() < self._round_time:
            with suppress(Exception):
                self._renew()

    def release(self, due: float) -> None:
        lane = self._lane
        lane.lease_owner, lane.lease_until, lane.due, lane.in_flight = "", 0, due, []
        self._write()

    def _renew(self) -> None:
        self._lane.lease_until = self._services.clock.now() + self._round_time + LONGEST_SLEEP
        self._write()

    def _write(self) -> None:
        if not self._services.ledger.write(self._lane):
            raise LeaseLost
