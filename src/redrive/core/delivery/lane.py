"""What the ledger keeps about a lane between runs of dispatch."""

from dataclasses import dataclass, field

from redrive.core.delivery.handover import WATCH_FOR
from redrive.core.delivery.pacing import PacerState
from redrive.core.letters.failure import Failure
from redrive.core.letters.letter import IndexEntry
from redrive.core.policy.age_limit import LONGEST_EVENT_AGE
from redrive.core.record import Record


@dataclass
class Lane(Record):
    """A lane's lease, and what is known of its target's health."""

    lease_owner: str = ""  # The run of dispatch that has the lease.
    lease_until: float = 0
    in_flight: list[str] = field(default_factory=list)  # The ids of the letters that are being sent.
    sending_at: float = 0
    extra_send_by: str = ""  # The resend or copy that is sending them, if it is one that does.
    due: float = 0  # When dispatch should next look, if nothing new happens.
    note: str = ""  # Why it is not sending.
    pace: PacerState = field(default_factory=PacerState)
    fallback_pace: PacerState = field(default_factory=PacerState)
    own_max_age: float = LONGEST_EVENT_AGE  # The target's, as last seen on its rule.
    rate_limit: float = 0  # The configured rate when it was last worked. Zero if it never was.
    auto_delivered_at: float = 0  # When a waiting letter was last delivered with no job's help.
    sampled_up_to: IndexEntry | None = None  # In a backlog that is too large to sample all at once.
    refusal: Failure | None = None  # Set while the target refuses Redrive's own calls.
    # By sender key: refusals whose letters were discarded or redirected, and so never shown to be over.
    sender_refusals: dict[str, Failure] = field(default_factory=dict)
    handed_over_to: list[str] = field(default_factory=list)  # The functions that letters were handed over to.
    handed_over_at: float = 0  # The last time.
    returns_checked_at: float = 0
    arrivals_at_returns_check: int = 0

    def awaits_returns(self, now: float) -> bool:
        """Whether a letter that was handed over may yet come back."""
        return bool(self.handed_over_to) and now < self.handed_over_at + WATCH_FOR

    def should_check_returns(self, arrivals: int, now: float) -> bool:
        """`arrivals` is the number of letters that the functions in `handed_over_to` have ever had."""
        # Ever less often, since each check reads a key for every letter that was handed over.
        is_due = now >= self.returns_checked_at + (now - self.handed_over_at) / 20
        return self.awaits_returns(now) and is_due and arrivals != self.arrivals_at_returns_check
