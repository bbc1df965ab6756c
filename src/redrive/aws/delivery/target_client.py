"""Sends letters to their targets: checks the live route, then sends in batches and in order."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

from redrive.aws.clients import Clients, in_parallel
from redrive.aws.delivery.routes import ROUTES
from redrive.aws.delivery.routes.base import Route
from redrive.aws.delivery.targets import TARGET_CLASSES
from redrive.aws.delivery.targets.base import RequestInput, Result, Target
from redrive.aws.delivery.targets.sqs import SqsTarget
from redrive.aws.errors import AWS_ERRORS, failure_of, refusing
from redrive.core import arn as arns
from redrive.core.delivery.pacing import MAX_ROUND
from redrive.core.delivery.request import Accepted, Refused, Request, SendResult, Unsendable
from redrive.core.deployment.limits import START_WINDOW
from redrive.core.letters.enums import Cause
from redrive.core.letters.failure import Failure
from redrive.core.letters.signatures import RouteCheck
from redrive.core.origins import ParsedLetter
from redrive.core.target_types import TargetType, target_type_of
from redrive.flows.ports import Clock

T = TypeVar("T")

# EventBridge allows about 50 such look-ups a second, for every lane and user together.
ROUTE_FRESHNESS = 15.0
# So many calls of several letters keep a core busy. Each further connection would only cost its handshake.
_BATCH_CALLS_AT_ONCE = 25
_BATCH_CALLS_OF_HALF_A_ROUND = 16  # A drain has three under way, and they must not take every thread.


class _CheckedTarget(NamedTuple):
    """A target that has passed its `check`, with the rate limit that it declares, if any."""

    target: Target
    rate: float | None


class AwsTargetClient:
    """The `TargetClient` of `flows.ports`: builds each letter's request from its live route, and sends it."""

    def __init__(self, connect: Callable[[], Clients], clock: Clock, parallel: Any = None) -> None:
        """`connect` gives the clients of whoever delivers, and may raise Refused.

        `parallel` stands in for `in_parallel`, in a simulation.
        """
        self._connect, self._clock, self._parallel = connect, clock, parallel
        self._cache: dict[object, Any] = {}
        self._cache_expires = 0.0

    def build_request(self, token: str, parsed: ParsedLetter, to: str = "") -> Request:
        route_key = (parsed.origin, parsed.sender, parsed.target, to)
        route, (target, rate) = self._cached(route_key, self._route, parsed, to)
        is_redirected = to not in ("", parsed.target)
        request_input = RequestInput(token, parsed, route.parameters, is_redirected)
        try:
            built = target.build_request(route.reshape(request_input) if route.reshape else request_input)
        except (Unsendable, Refused):
            raise
        except Exception as error:
            # One odd payload must not block its lane. The error's text may quote it.
            raise Unsendable(f"its payload does not fit this target ({type(error).__name__})") from None
        if built.size > target.max_bytes:
            raise Unsendable(f"the payload is over the {target.max_bytes:,} bytes that this target takes")
        return Request(  # By position, which takes half the time.
            route.address,
            built.body,
            built.size,
            built.group,
            route.own_max_age,
            rate,
            route.owner_refusal,
            route.whole_event,
            route.manual_reason,
            route.wait,
            route.outcome_unknown,
        )

    def send(
        self, requests: Sequence[Request], while_waiting: Callable[[], None] | None = None
    ) -> list[SendResult]:
        results: dict[int, SendResult] = dict.fromkeys(range(len(requests)))
        addresses = {request.target for request in requests}
        try:
            targets = {address: self._checked_target(address).target for address in addresses}
        except Refused as refusal:
            return list((results | {0: refusal.failure}).values())
        except Unsendable:
            # The target changed since they were built. Building them again will say how.
            return list(results.values())
        if wait := max(request.wait for request in requests):
            targets = {
                address: type(each)(each.arn, each.clients.with_timeout(wait))
                for address, each in targets.items()
            }
            last_start = self._clock.now() + START_WINDOW
        else:
            last_start = self._clock.now() + targets[requests[0].target].clients.timeout

        # A drain sends to all of its targets from one process, and these calls wait for the user's own code.
        is_slow = bool(wait) or any(each.target_type.spec.http for each in targets.values())
        parallel = self._parallel or partial(in_parallel, slow=is_slow)
        first_target = targets[requests[0].target]
        can_go_together = first_target.can_send_together and len(targets) == 1 and not is_slow
        budget = first_target.clients.call_budget if can_go_together else None

        def send_in_turn(batches: list[list[int]]) -> None:
            # A loop, since a nested function that called itself would keep these payloads in a cycle.
            unsent = deque(batches)
            while unsent and self._clock.now() <= last_start:
                with budget.take(len(unsent)) if budget else nullcontext(1) as count:
                    calls = [unsent.popleft() for _ in range(count)]
                    bodies = [[requests[n].body for n in positions] for positions in calls]
                    outcomes = _call(targets[requests[calls[0][0]].target], bodies)
                for positions, outcome in zip(calls, outcomes, strict=True):
                    if not isinstance(outcome, Failure):
                        results.update(zip(positions, outcome, strict=True))
                    elif outcome.cause is Cause.REJECTED and len(positions) > 1:
                        # One invalid entry can fail a whole call, and the others are not to blame for it.
                        middle = len(positions) // 2
                        unsent.extendleft([positions[middle:], positions[:middle]])
                    else:
                        results.update(dict.fromkeys(positions, outcome))

        # A batch can fail in part, so a FIFO group has one letter in flight at a time,
        # and stops at the first that is not accepted.
        heads, next_in_group = _fifo_order(requests)
        while heads:
            batches = list(_batches(targets, requests, heads))
            threads = 1 if budget else _threads_for(len(batches), len(heads))
            shares = [batches[start::threads] for start in range(threads)]
            parallel(send_in_turn, shares, while_waiting if wait else None)
            heads = sorted(
                next_in_group[n] for n in heads if n in next_in_group and isinstance(results[n], Accepted)
            )
        return list(results.values())

    def depth(self, target: str) -> int | None:
        if target_type_of(target) is not TargetType.SQS:
            return None
        with refusing(RouteCheck.QUEUE_DEPTH):
            return SqsTarget(arns.of(target), self._connect()).depth()

    def _route(self, parsed: ParsedLetter, to: str) -> tuple[Route, _CheckedTarget]:
        if parsed.origin not in ROUTES:
            raise Unsendable(f"a {parsed.origin} letter holds nothing that can be sent")
        if not arns.parse(to or parsed.target):
            raise Unsendable("nothing in it names a target")
        route = ROUTES[parsed.origin](self._connect(), parsed, to)
        return route, self._checked_target(route.address)

    def _checked_target(self, address: str) -> _CheckedTarget:
        def check() -> _CheckedTarget:
            arn = arns.of(address)
            target_class = TARGET_CLASSES.get(target_type_of(address))
            if target_class is None:
                raise Unsendable(f"Redrive cannot deliver to this type of target ({arn.service})")
            target = target_class(arn, self._connect())
            with refusing(RouteCheck.TARGET):
                return _CheckedTarget(target, target.check())

        return self._cached(address, check)

    def _cached(self, key: object, find: Callable[..., T], *arguments: object) -> T:
        """A recent answer, refusals included, so that a thousand letters ask once."""
        if (now := self._clock.now()) > self._cache_expires:
            self._cache, self._cache_expires = {}, now + ROUTE_FRESHNESS
        if (answer := self._cache.get(key)) is None:
            try:
                answer = find(*arguments)
            except (Refused, Unsendable) as error:
                if isinstance(error, Refused) and error.failure.cause.is_temporary:
                    raise
                answer = error
            self._cache[key] = answer
        if isinstance(answer, Exception):
            raise answer.with_traceback(None)
        return cast(T, answer)


def _call(target: Target, batches: list[list[Any]]) -> list[list[Result] | Failure]:
    """The results of each batch, or the Failure of its whole call."""
    if len(batches) > 1:
        return target.send_together(batches)
    try:
        return [target.send(batches[0])]
    except AWS_ERRORS as error:
        return [failure_of(error)]


def _threads_for(calls: int, letters: int) -> int:
    if calls == letters:
        return calls
    return min(calls, _BATCH_CALLS_AT_ONCE if letters > MAX_ROUND / 2 else _BATCH_CALLS_OF_HALF_A_ROUND)


def _fifo_order(requests: Sequence[Request]) -> tuple[list[int], dict[int, int]]:
    """The positions of the requests that wait for no other, and for each in a group, that of the next."""
    heads: list[int] = []
    next_in_group: dict[int, int] = {}
    last_of_group: dict[str, int] = {}
    for position, request in enumerate(requests):
        if request.group in last_of_group:
            next_in_group[last_of_group[request.group]] = position
        else:
            heads.append(position)
        if request.group:
            last_of_group[request.group] = position
    return heads, next_in_group


def _batches(
    targets: Mapping[str, Target], requests: Sequence[Request], positions: list[int]
) -> Iterator[list[int]]:
    """Splits the requests at these positions into calls, within each target's limits."""
    may_share_a_call: dict[tuple[Target, Hashable], list[int]] = defaultdict(list)
    for n in positions:
        target = targets[requests[n].target]
        may_share_a_call[target, target.batch_key(requests[n].body)].append(n)
    for (target, _), members in may_share_a_call.items():
        batch: list[int] = []
        size = 0
        for n in members:
            if batch and (len(batch) == target.batch_size or size + requests[n].size > target.batch_bytes):
                yield batch
                batch, size = [], 0
            batch.append(n)
            size += requests[n].size
        yield batch
