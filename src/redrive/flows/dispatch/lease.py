"""The right to work a lane. While it lasts, rate limit and breaker are plain code in one process."""

from contextlib import suppress

from redrive.core.delivery.lane import Lane
from redrive.flows.ports import Services

LONGEST_SLEEP = 15.0  # A longer wait is left to the sweep, which costs nothing meanwhile.
_TIME_TO_ANSWER = 10.0  # A holder that is being throttled tries to renew several times in this.


class LeaseLost(Exception):
    """Another run has the lane, or is changing its letters."""


class Lease:
    """The lease on one lane. Any error leaves it to run out, which the next holder counts as a failure."""

    def __init__(self, services: Services, lane: Lane, round_time: float) -> None:
        self._services, self._lane, self._round_time = services, lane, round_time
        self._owner = ""

    @property
    def was_taken(self) -> bool:
        return bool(self._owner)

    def take(self) -> None:
        if self._lane.lease_owner and self._lane.in_flight:
            self._let_last_holder_answer()
        self._lane.lease_owner = f"{self._services.random.getrandbits(64):016x}"
        self._renew()
        self._owner = self._lane.lease_owner

    def renew_for_round(self, in_flight: list[str]) -> None:
        """Renew it for a whole round, and record what is about to be sent."""
        self._lane.in_flight, self._lane.sending_at = in_flight, self._services.clock.now()
        self._renew()

    def renew_if_short(self) -> None:
        """Make sure that it outlasts one sleep or one write."""
        if self._lane.lease_until - self._services.clock.now() < 2 * LONGEST_SLEEP:
            self._renew()

    def renew_while_waiting(self) -> None:
        """For a round that waits for a function or the ledger. It must be recorded whatever happens here."""
        if self._lane.lease_until - self._services.clock.now() < self._round_time:
            with suppress(Exception):
                self._renew()

    def release(self, due: float) -> None:
        lane = self._lane
        lane.lease_owner, lane.lease_until, lane.due, lane.in_flight = "", 0, due, []
        self._write()

    def _let_last_holder_answer(self) -> None:
        """It may be alive, and kept from renewing by throttling. To take over would send its round again.

        This write shows that the lease can be written once more. If the holder renews, our next one fails.
        """
        self._lane.lease_until = self._services.clock.now() + 2 * _TIME_TO_ANSWER
        self._write()
        self._services.clock.sleep(_TIME_TO_ANSWER)

    def _renew(self) -> None:
        last_until = self._lane.lease_until
        self._lane.lease_until = self._services.clock.now() + self._round_time + LONGEST_SLEEP
        try:
            self._write()
        except Exception:
            self._lane.lease_until = last_until  # Or it would seem to need no renewing.
            raise

    def _write(self) -> None:
        ledger, lane = self._services.ledger, self._lane
        while not ledger.write(lane):
            # A write of our own whose reply was lost, or a run that waits for our answer, leaves it ours.
            stored = ledger.read(Lane, lane.id) if self.was_taken else []
            if not stored or stored[0].lease_owner != self._owner:
                raise LeaseLost
            lane.revision = stored[0].revision
