"""Dispatch has no permission on any target. It assumes the delivery role of each letter's DLQ."""

import time

from redrive.aws import dlq_parameters
from redrive.aws.clients import Clients
from redrive.aws.delivery import reach
from redrive.aws.dlq_parameters import DlqParameter
from redrive.aws.errors import refusing
from redrive.core.delivery.reach import Reach
from redrive.core.delivery.request import Refused
from redrive.core.deployment.names import Names
from redrive.core.letters.enums import Cause
from redrive.core.letters.failure import Failure
from redrive.core.letters.signatures import RouteCheck

_REUSE_SECONDS = 300.0  # Short, so that a role that a deploy has replaced is soon forgotten.
_NO_ROLE = Failure(Cause.MISSING, RouteCheck.ASSUME_ROLE.failed_with("its SSM parameter names no role"))


class DeliveryRoles:
    """Assumes each DLQ's delivery role, and keeps its clients for a few minutes."""

    def __init__(self, clients: Clients, names: Names) -> None:
        self._clients, self._names = clients, names
        self._assumed: dict[tuple[str, float], tuple[float, Clients]] = {}

    def clients(self, queue: str, timeout: float) -> Clients:
        """The role follows from the queue, never from a message, so a forged letter gains nothing."""
        expires, clients = self._assumed.get((queue, timeout), (0, self._clients))
        if expires < time.time():
            clients = self._assume(queue, timeout)
            self._assumed[queue, timeout] = time.time() + _REUSE_SECONDS, clients
        return clients

    def reach(self, queue: str, target: str) -> Reach:
        """Whether a DLQ's delivery role can reach a target. Raises Refused if it cannot be assumed."""
        role = self._parameter_of(queue).role
        return reach.of_role(self._clients, self.clients(queue, self._clients.timeout), role, target)

    def _parameter_of(self, queue: str) -> DlqParameter:
        with refusing(RouteCheck.ASSUME_ROLE):
            parameter = dlq_parameters.read(self._clients, self._names, queue)
        if not parameter.role:
            raise Refused(_NO_ROLE)
        return parameter

    def _assume(self, queue: str, timeout: float) -> Clients:
        parameter = self._parameter_of(queue)
        with refusing(RouteCheck.ASSUME_ROLE):
            session = self._clients("sts").assume_role(RoleArn=parameter.role, RoleSessionName="redrive")
        granted = session["Credentials"]
        credentials = {
            "aws_access_key_id": granted["AccessKeyId"],
            "aws_secret_access_key": granted["SecretAccessKey"],
            "aws_session_token": granted["SessionToken"],
        }
        clients = self._clients.for_targets(timeout, credentials)
        clients.relay = parameter.relay
        return clients
