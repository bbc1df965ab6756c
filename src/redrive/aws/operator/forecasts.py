"""Asks dispatch what a retry would do. Only dispatch has the delivery role and the deployed settings."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from redrive.aws.clients import Clients
from redrive.aws.delivery.target_client import AwsTargetClient
from redrive.aws.operator import probes
from redrive.aws.operator.ask_dispatch import NoAnswer, ask
from redrive.core.delivery.reach import Reach
from redrive.core.delivery.request import Refused, Request
from redrive.core.deployment.names import Names
from redrive.core.jobs.forecast import Forecast, ForecastRequest
from redrive.core.letters.enums import Cause
from redrive.core.origins import ParsedLetter
from redrive.core.target_types import TargetType, target_type_of
from redrive.flows.jobs import forecasts
from redrive.flows.ports import Clock, Services

_LANES_AT_ONCE = 8
_TIMEOUT = 60.0


@dataclass(frozen=True)
class DispatchForecaster:
    """The `Forecaster` of a deployment. Where dispatch gives no answer, it does what the caller can."""

    clients: Clients
    names: Names
    services: Services
    account: str  # The caller's.

    def __call__(self, requests: Sequence[ForecastRequest]) -> list[Forecast]:
        patient = Clients(self.clients.session, attempts=2, timeout=_TIMEOUT)
        with ThreadPoolExecutor(_LANES_AT_ONCE) as pool:
            found = list(pool.map(lambda request: self._forecast(patient, request), requests))
        if to := requests[0].to:
            self._complete_reach(found, to)
        return found

    def _complete_reach(self, found: Sequence[Forecast], to: str) -> None:
        """A delivery role can look up little of a target, and the caller may be able to look up more."""
        if all(each.reach.exists is None for each in found):
            exists = probes.exists(self.clients, self.account, to)
            for each in found:
                each.reach = each.reach._replace(exists=exists)
        outside_role = [each for each in found if each.reach.needs_targets_policy]
        if outside_role and probes.admits_no_role(self.clients, to):
            for each in outside_role:
                each.reach = each.reach._replace(allowed=False)

    def _forecast(self, clients: Clients, request: ForecastRequest) -> Forecast:
        answer = self._ask_dispatch(clients, request)
        if not answer.unchecked:
            return answer
        target_client = _CallersTargetClient(lambda: self.clients, self.services.clock)
        own = forecasts.of_retry(self.services, request, target_client, lambda queue, to: Reach())
        return replace(own, unchecked=answer.unchecked)

    def _ask_dispatch(self, clients: Clients, request: ForecastRequest) -> Forecast:
        try:
            return Forecast.load(ask(clients, self.names, {"forecast": request.dump()}))
        except NoAnswer as why:
            return Forecast(unchecked=str(why))


class _CallersTargetClient(AwsTargetClient):
    """Builds requests with the caller's own credentials. A route that they cannot read passes as sound."""

    def __init__(self, connect: Callable[[], Clients], clock: Clock) -> None:
        super().__init__(connect, clock)
        self._unreadable: set[tuple[str, str]] = set()  # Senders, each with a destination.

    def build_request(self, token: str, parsed: ParsedLetter, to: str = "") -> Request:
        destination = to or parsed.target
        needs_relay = target_type_of(destination) is TargetType.API_DESTINATION
        if not needs_relay and (parsed.sender, destination) not in self._unreadable:
            try:
                return super().build_request(token, parsed, to)
            except Refused as refusal:
                if refusal.failure.cause is Cause.MISSING:
                    raise
                self._unreadable.add((parsed.sender, destination))
        return Request(destination, body=None, size=0)
