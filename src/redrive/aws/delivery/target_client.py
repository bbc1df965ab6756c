"""Takes letters to their targets: checks the live route, then sends in batches and in order."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from redrive.aws.clients import Clients, in_parallel
from redrive.aws.delivery.routes import ROUTES
from redrive.aws.delivery.routes.base import Route
from redrive.aws.delivery.targets import TARGETS
from redrive.aws.delivery.targets.base import RequestInput, Target
from redrive.aws.delivery.targets.sqs import Queue
from redrive.aws.errors import AWS_ERRORS, failure_of, refusing
from redrive.core import arn as arns
from redrive.core.delivery.request import Accepted, Refused, Request, SendResult, Unsendable
from redrive.core.letters.signatures import RouteCheck
from redrive.core.origins import ParsedLetter
from redrive.core.target_types import target_type_of
from redrive.flows.ports import Clock

T = TypeVar("T")

# EventBridge allows about 50 such look-ups a second, for every lane and user together.
ROUTE_FRESHNESS = 15.0


class _Checked(NamedTuple):
    target: Target
    rate: float | None


class AwsTargetClient:
    def __init__(self, connect: Callable[[], Clients], clock: Clock, parallel: Any = in_parallel) -> None:
        """`connect` gives the clients of whoever delivers, and may raise Refused."""
        self._connect, self._clock, self._parallel = connect, clock, parallel
        self._known: dict[object, Any] = {}
        self._known_until = 0.0

    def build_request(self, token: str, parsed: ParsedLetter, to: str = "") -> Request:
        route, (target, rate) = self._fresh(
            (parsed.origin, parsed.sender, parsed.target, to), lambda: self._route(parsed, to)
        )
        request_input = RequestInput(token, parsed, route.parameters, to not in ("", parsed.target))
        try:
            built = target.build_request(route.reshape(request_input) if route.reshape else request_input)
        except (Unsendable, Refused):
            raise
        except Exception as error:
            # One odd payload must not block its lane. The error's text may quote it.
            raise Unsendable(f"its payload does not fit this target ({type(error).__name__})") from None
        if built.size > target.max_bytes:
            raise Unsendable(f"the payload is over the {target.max_bytes:,} bytes that this target takes")
        return Request(
            route.address,
            built.body,
            built.size,
            group=built.group,
            own_max_age=route.own_max_age,
            rate=rate,
            owner_refusal=route.owner_refusal,
            whole_event=route.whole_event,
            manual_reason=route.manual_reason,
        )

    def send(self, requests: Sequence[Request]) -> list[SendResult]:
        outcomes: list[SendResult] = [None] * len(requests)
        try:
            targets = {address: self._checked(address).target for address in {p.target for p in requests}}
        except Refused as refusal:
            return [refusal.failure, *outcomes[1:]]
        except Unsendable:
            return outcomes  # The target changed since they were packed. Packing again will say how.
        last_start = self._clock.now() + targets[requests[0].target].clients.timeout

        def call(batch: list[int]) -> None:
            if self._clock.now() > last_start:
                return
            try:
                results = targets[requests[batch[0]].target].send([requests[n].body for n in batch])
            except AWS_ERRORS as error:
                results = [failure_of(error)] * len(batch)
            for n, result in zip(batch, results, strict=True):
                outcomes[n] = result

        # A batch can fail in part, so a group has one letter in flight at a time.
        groups: dict[object, list[int]] = defaultdict(list)
        for n in reversed(range(len(requests))):
            groups[requests[n].group or n].append(n)
        waiting = list(groups.values())
        while waiting:
            heads = [group.pop() for group in waiting]
            self._parallel(call, _batches(targets, requests, sorted(heads)))
            waiting = [
                s for s, n in zip(waiting, heads, strict=True) if s and isinstance(outcomes[n], Accepted)
            ]
        return outcomes

    def depth(self, target: str) -> int | None:
        if target_type_of(target).name != "sqs":
            return None
        with refusing(RouteCheck.QUEUE_DEPTH):
            return Queue(arns.of(target), self._connect()).depth()

    def _route(self, parsed: ParsedLetter, to: str) -> tuple[Route, _Checked]:
        if parsed.origin not in ROUTES:
            raise Unsendable(f"a {parsed.origin} letter holds nothing that can be sent")
        if not arns.parse(to or parsed.target):
            raise Unsendable("nothing in it names a target")
        route = ROUTES[parsed.origin](self._connect(), parsed, to)
        return route, self._checked(route.address)

    def _checked(self, address: str) -> _Checked:
        def check() -> _Checked:
            arn = arns.of(address)
            if (kind := target_type_of(address).name) not in TARGETS:
                raise Unsendable(f"Redrive cannot deliver to this type of target ({arn.service})")
            target = TARGETS[kind](arn, self._connect())
            with refusing(RouteCheck.TARGET):
                return _Checked(target, target.check())

        return self._fresh(address, check)

    def _fresh(self, key: object, find: Callable[[], T]) -> T:
        """A recent answer, refusals included, so that a thousand letters ask once."""
        if (now := self._clock.now()) > self._known_until:
            self._known, self._known_until = {}, now + ROUTE_FRESHNESS
        if key in self._known:
            answer = self._known[key]
        else:
            try:
                answer = find()
            except (Refused, Unsendable) as error:
                if isinstance(error, Refused) and error.failure.cause.is_temporary:
                    raise
                answer = error
            self._known[key] = answer
        if isinstance(answer, Exception):
            raise answer.with_traceback(None)
        return cast(T, answer)


def _batches(
    targets: Mapping[str, Target], requests: Sequence[Request], numbers: list[int]
) -> Iterator[list[int]]:
    alike: dict[tuple[Target, Hashable], list[int]] = defaultdict(list)
    for n in numbers:
        target = targets[requests[n].target]
        alike[target, target.batch_key(requests[n].body)].append(n)
    for (target, _), members in alike.items():
        batch: list[int] = []
        size = 0
        for n in members:
            if batch and (len(batch) == target.batch_size or size + requests[n].size > target.batch_bytes):
                yield batch
                batch, size = [], 0
            batch.append(n)
            size += requests[n].size
        yield batch
