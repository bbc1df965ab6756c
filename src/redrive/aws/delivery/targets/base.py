"""What every type of target provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, cast

from botocore.client import BaseClient
from botocore.exceptions import ClientError
from botocore.model import StructureShape

from redrive.aws.clients import Clients
from redrive.aws.delivery.targets.request_input import RequestInput as RequestInput
from redrive.aws.errors import failure_of
from redrive.core.arn import Arn
from redrive.core.delivery.request import ACCEPTED, Accepted, Unsendable
from redrive.core.letters.enums import Cause
from redrive.core.letters.failure import Failure
from redrive.core.origins.scheduler_request import UNKNOWN_SHAPE, SchedulerRequest, Unwrapped
from redrive.core.policy import classify
from redrive.core.target_types import TargetType
from redrive.core.util.values import immutable

KIB, MIB = 1 << 10, 1 << 20

Result = Accepted | Failure

_NO_ANSWER = Failure(Cause.TRANSIENT, "the reply left this entry out")


@immutable
class RequestBody:
    """The part of a `Request` that depends on the type of target."""

    body: Any  # What `Target.send` gets back.
    size: int  # In bytes, as the service counts them.
    group: str = ""  # The FIFO group, if any.


class Target(ABC):
    """The calls to one target, such as one queue. Each type of target has a direct subclass."""

    target_type: ClassVar[TargetType]
    service: ClassVar[str]  # boto3's name for the client.
    max_bytes: ClassVar[int]  # Of one letter.
    batch_size: ClassVar[int] = 1  # The most letters in one call.
    batch_bytes: ClassVar[int] = 0  # The most bytes in a call of several letters.
    can_send_together: ClassVar[bool] = False  # It has `send_together`.

    def __init__(self, arn: Arn, clients: Clients) -> None:
        self.arn, self.clients = arn, clients

    @property
    def client(self) -> Any:
        """The client of `service` in the target's region. A subclass annotates it with its own type."""
        return self.clients(self.service, self.arn.region)

    def check(self) -> float | None:
        """Look at the live target before any request is built or sent. Returns its own rate limit, if any."""
        return None

    def batch_key(self, body: Any) -> Hashable:
        """Only requests with the same key may share a call."""
        return None

    @abstractmethod
    def build_request(self, request_input: RequestInput) -> RequestBody:
        """Build the request, or raise Unsendable."""

    @abstractmethod
    def send(self, bodies: Sequence[Any]) -> list[Result]:
        """Make one call, and return a result for each request. An exception fails them all."""

    def send_together(self, batches: Sequence[Sequence[Any]]) -> list[list[Result] | Failure]:
        """As `send` for each batch, with all of the calls under way at once. Only with drain's transport.

        A call that fails as a whole gives a Failure.
        """
        raise NotImplementedError

    def exists(self, caller_account: str) -> bool | None:
        """Whether the target is there, for `doctor` and for a diagnosis. None if that cannot be told."""
        return None

    def probe(self, caller_account: str, describe: Callable[[], object]) -> bool | None:
        """Answers `exists` from a read-only call that fails if the target is not there."""
        try:
            describe()
        except ClientError as error:
            # Another account's target may be called missing only because it is hidden from the caller.
            if failure_of(error).cause is Cause.MISSING and self.arn.account == caller_account:
                return False
            return None
        return True

    @staticmethod
    def unwrap(request: SchedulerRequest) -> Unwrapped:
        """Take the payload out of the request that Scheduler built for this type, or raise Unsendable."""
        raise Unsendable(UNKNOWN_SHAPE)


def numbered(bodies: Iterable[Mapping[str, Any]]) -> list[Any]:
    """The entries of an SQS or SNS batch, each with its position as its Id."""
    return [{"Id": str(n), **body} for n, body in enumerate(bodies)]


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
    accepted: Callable[[Mapping[str, Any]], Accepted] = lambda _: ACCEPTED,
) -> list[Result]:
    """Read a reply that answers each entry by position, and is a 200 even if every entry failed."""
    if len(entries) != count:
        return [_NO_ANSWER] * count
    return [
        classify.of_service(entry["ErrorCode"], entry.get("ErrorMessage", ""))
        if entry.get("ErrorCode")
        else accepted(entry)
        for entry in entries
    ]


def field_names(client: BaseClient, shape: str) -> set[str]:
    """The fields of a structure in botocore's model of the service."""
    structure = cast(StructureShape, client.meta.service_model.shape_for(shape))
    return set(structure.members)


def camel_case(value: Any) -> Any:
    """EventBridge capitalises the names that ECS and Batch begin in lower case."""
    if isinstance(value, dict):
        return {key[:1].lower() + key[1:]: camel_case(each) for key, each in value.items()}
    return [camel_case(each) for each in value] if isinstance(value, list) else value
