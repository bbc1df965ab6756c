"""What every type of target provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from redrive.aws.clients import Client, Clients
from redrive.aws.delivery.targets.request_input import RequestInput as RequestInput
from redrive.core.arn import Arn
from redrive.core.delivery.request import ACCEPTED, Accepted
from redrive.core.letters.enums import Cause
from redrive.core.letters.failure import Failure
from redrive.core.policy import classify

KIB, MIB = 1 << 10, 1 << 20

Result = Accepted | Failure

_NO_ANSWER = Failure(Cause.TRANSIENT, "the reply left this entry out")


class RequestBody(NamedTuple):
    body: Any
    size: int
    group: str = ""


class Target(ABC):
    service: ClassVar[str]
    max_bytes: ClassVar[int]  # Of one letter.
    batch_size: ClassVar[int] = 1
    batch_bytes: ClassVar[int] = 0

    def __init__(self, arn: Arn, clients: Clients) -> None:
        self.arn, self.clients = arn, clients

    @property
    def client(self) -> Client:
        return self.clients(self.service, self.arn.region)

    def check(self) -> float | None:
        """Look at the live target before anything is packed or sent. Returns its own rate limit, if any."""
        return None

    def batch_key(self, request: Any) -> Hashable:
        """Only requests with the same key may share a call."""
        return None

    @abstractmethod
    def build_request(self, request_input: RequestInput) -> RequestBody:
        """Build the request, or raise Unsendable."""

    @abstractmethod
    def send(self, requests: Sequence[Any]) -> list[Result]:
        """Make one call, and return a result for each request. An exception fails them all."""


def numbered(requests: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [{"Id": str(n), **request} for n, request in enumerate(requests)]


def results_by_id(reply: Mapping[str, Any], count: int) -> list[Result]:
    """Read an SQS or SNS batch reply, which is a 200 even if every entry failed."""
    results: dict[str, Result] = {entry["Id"]: ACCEPTED for entry in reply.get("Successful", ())}
    for entry in reply.get("Failed", ()):
        status = 400 if entry.get("SenderFault") else 500
        results[entry["Id"]] = classify.of_service(entry.get("Code", ""), entry.get("Message", ""), status)
    return [results.get(str(n), _NO_ANSWER) for n in range(count)]


def results_in_order(
    entries: Sequence[Mapping[str, Any]],
    count: int,
    receipt: Callable[[Mapping[str, Any]], Accepted] = lambda _: ACCEPTED,
) -> list[Result]:
    """Read a reply that answers each entry by position, and is a 200 even if every entry failed."""
    if len(entries) != count:
        return [_NO_ANSWER] * count
    return [
        classify.of_service(entry["ErrorCode"], entry.get("ErrorMessage", ""))
        if entry.get("ErrorCode")
        else receipt(entry)
        for entry in entries
    ]


def camel_case(value: Any) -> Any:
    """EventBridge capitalises the names that ECS and Batch begin in lower case."""
    if isinstance(value, dict):
        return {key[:1].lower() + key[1:]: camel_case(each) for key, each in value.items()}
    return [camel_case(each) for each in value] if isinstance(value, list) else value
