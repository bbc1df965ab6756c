"""Follow one real failure from EventBridge to its target. Every step is observed, never assumed."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from redrive.core.deployment import drills
from redrive.core.incidents.alert_state import AlertState
from redrive.core.incidents.channels import MAIN_CHANNEL, Channel, ChannelFailure
from redrive.core.jobs.records import Job
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.enums import State
from redrive.core.letters.ids import lane_id
from redrive.core.letters.letter import Letter
from redrive.core.letters.message import Message
from redrive.core.letters.selectors import Selectors
from redrive.core.util import exact_json, units
from redrive.flows.jobs import reports
from redrive.flows.jobs.proposal import Proposal
from redrive.flows.jobs.start import cancel_job
from redrive.flows.ports import Services
from redrive.flows.queries import search

T = TypeVar("T")

_LOOK_EVERY = 0.25


class DrillResources(Protocol):
    """The drill's bus and queues."""

    dlq: str
    target: str
    witness: str

    def publish(self) -> str:
        """Put an event on the bus, and return its id."""

    def take(self, queue: str, event: str) -> str | None:
        """Remove a copy of the event from a queue, with whatever earlier drills have left before it."""

    def unread(self) -> int:
        """The messages in the DLQ."""


@dataclass(frozen=True)
class Result:
    """How one step of the drill went."""

    step: str
    seconds: float
    detail: str
    ok: bool = True
    stood_in: str = ""  # Who played EventBridge's part, if it did not play it itself.


class _Failed(Exception):
    """Says what was seen, and where to look."""


class Drill:
    """One run of `redrive drill`."""

    def __init__(
        self,
        services: Services,
        resources: DrillResources,
        caller: str,
        timeout: float,
        channels: Sequence[Channel] = (MAIN_CHANNEL,),
    ) -> None:
        """`timeout` is the time that each step may take. The alert must reach each of `channels`."""
        self._channels = channels
        self._services, self._ledger, self._now = services, services.ledger, services.clock.now
        self._resources, self._caller, self._timeout = resources, caller, timeout
        self._lane = lane_id(resources.dlq, resources.target)
        self._step, self._since = "event", self._now()
        self._job: Job | None = None

    def run(self) -> Generator[Result, None, None]:
        """Each step as it ends. It stops at the first that fails."""
        event = self._resources.publish()
        try:
            yield from self._steps(event)
        except _Failed as failure:
            yield Result(self._step, self._now() - self._since, str(failure), ok=False)
        finally:
            self._clear_up()

    def _steps(self, event: str) -> Iterator[Result]:
        resources = self._resources
        original = self._until(
            lambda: resources.take(resources.witness, event),
            "the rule's other target did not get the event. Check that the drill's rule is enabled",
        )
        yield self._done(f"EventBridge took event {event}, and the rule's other target got it", then="dlq")

        try:
            letter, message = self._until(
                lambda: self._letter_of(event),
                "no dead letter came. Check the policy and key of the drill's DLQ, and that nothing has "
                "given EventBridge the right to send to the drill's target",
            )
        except _Failed:
            if not resources.unread():
                raise
            self._step = "triage"
            raise _Failed(
                "the DLQ holds messages that triage has not stored. Check its mapping, and triage's log"
            ) from None
        # Triage empties the DLQ before anyone can look, but the letter says how long it lay there.
        total = self._now() - self._since
        lay = min(total, max(0.0, letter.history[0].at - letter.sent))
        stood_in = message.get(drills.STAND_IN)
        yield Result(
            "dlq", total - lay, f"It was dead-lettered with {message.get('ERROR_CODE')}", True, stood_in
        )
        self._step, self._since = "triage", self._now() - lay
        yield self._done(f"Letter {letter.id[:12]} is {letter.state} ({letter.cause})", then="alert")

        self._await_alert(letter)
        channels = ", ".join(map(str, self._channels))
        yield self._done(f"The alert went to {channels}. Check that it reached your people", then="retry")

        yield self._done(f"Job {self._retry().id} sent it under the delivery role", then="arrival")

        copy = self._until(
            lambda: resources.take(resources.target, event), "the target's queue did not get the event"
        )
        if copy != message.body or exact_json.parse_or_none(copy) != exact_json.parse_or_none(original):
            raise _Failed("what arrived differs from what EventBridge gave the rule's other target")
        if resources.take(resources.witness, event):
            raise _Failed("the rule's other target got the event twice. AWS does so rarely; run it again")
        yield self._done("It arrived unchanged, and the other target got no second copy")

    def _letter_of(self, event: str) -> tuple[Letter, Message] | None:
        if ids := self._open_incidents():
            for _, letter in search.letters(self._ledger, Selectors(ids, (State.HELD,), contains=event)):
                if letter.content:
                    return letter, letter.content.message
        return None

    def _await_alert(self, letter: Letter) -> None:
        received = sum(
            each.received for each in self._ledger.incidents(self._lane) if each.id == letter.incident
        )
        # Triage nudges only for an incident's first letter, and an interrupted drill may have left one.
        self._services.nudges.alerts()
        try:
            self._until(lambda: not self._unalerted(letter.incident, received), "")
        except _Failed:
            problems = {each.id: each.problem for each in self._ledger.read(ChannelFailure) if each.problem}
            unknown = "check the sweep's log, the topic's key, and for a mute"
            missed = (
                f"{each} ({problems.get(each.id, unknown)})"
                for each in self._unalerted(letter.incident, received)
            )
            raise _Failed(
                f"after {units.span(self._timeout)}, no alert went to {', or to '.join(missed)}"
            ) from None

    def _unalerted(self, incident: str, received: int) -> list[Channel]:
        def was_alerted(channel: Channel) -> bool:
            states = self._ledger.read(AlertState, AlertState.id_of(channel.id, incident))
            return any(each.received >= received for each in states)

        return [channel for channel in self._channels if not was_alerted(channel)]

    def _retry(self) -> Job:
        # With any letters that an interrupted drill has left, so that the incident ends.
        if (job := self._start(Verb.RETRY)) is None:
            raise _Failed("someone else has dealt with the letter. Run one drill at a time")
        self._job = job
        self._until(
            lambda: reports.follow(self._ledger, job).ended,
            f"job {job.id} has not ended. Check dispatch's log, and `redrive status` for a pause",
        )
        self._job, report = None, reports.follow(self._ledger, job)
        if report.delivered < job.size:
            raise _Failed(
                f"job {job.id} is {report.status}: {'; '.join([*report.stops, *map(str, report.outcomes)])}"
            )
        return job

    def _clear_up(self) -> None:
        """However it ended, no incident should stay open. If dispatch is down, the job waits for it."""
        if self._job:
            cancel_job(self._services, self._job, self._caller)
        self._start(Verb.DISCARD)

    def _start(self, verb: Verb) -> Job | None:
        if not (ids := self._open_incidents()):
            return None
        proposal = Proposal.select(self._services, verb, Selectors(ids))
        return proposal.start(self._caller, "redrive drill") if proposal.selection else None

    def _open_incidents(self) -> tuple[str, ...]:
        return tuple(each.id for each in self._ledger.incidents(self._lane) if each.unfinished)

    def _until(self, look: Callable[[], T | None], otherwise: str) -> T:
        while not (seen := look()):
            if self._now() > self._since + self._timeout:
                raise _Failed(f"after {units.span(self._timeout)}, {otherwise}")
            self._services.clock.sleep(_LOOK_EVERY)
        return seen

    def _done(self, detail: str, then: str = "") -> Result:
        result = Result(self._step, self._now() - self._since, detail)
        self._step, self._since = then, self._now()
        return result
