"""A signature names an error without quoting any payload. The letters of an incident share one.

An incident's id is a hash of its signature, so the wording here may not change by a byte. Code that must
decide on a stored signature asks `Signature.read` for its parts.
"""

import re
from enum import Enum, StrEnum
from functools import lru_cache
from typing import NamedTuple

from redrive.core.letters.enums import Cause

NO_ERROR_CODE = "no error code"
UNNAMED_ERROR = "unnamed error"


class KnownFailure(Enum):
    """A failure that Redrive finds for itself, and that a diagnosis or a preview tells from others."""

    RULE_DISABLED = Cause.DENIED, "the rule is disabled"
    SCHEDULE_DISABLED = Cause.DENIED, "the schedule is disabled"
    REMOVED_FROM_RULE = Cause.MISSING, "the rule no longer has this target"
    REMOVED_FROM_SCHEDULE = Cause.MISSING, "the schedule no longer has this target"
    ZERO_CONCURRENCY = Cause.DENIED, "ZeroReservedConcurrency"
    CONNECTION_DEAUTHORIZED = Cause.DENIED, "the connection is not authorized; update its credentials"
    CONNECTION_GONE = Cause.MISSING, "the API destination's connection is gone"
    CONNECTION_UNROUTABLE = Cause.DENIED, "the connection cannot reach its private API"

    def __init__(self, cause: Cause, signature: str) -> None:
        self.cause, self.signature = cause, signature


class RouteCheck(StrEnum):
    """A call that Redrive makes before it sends. If it fails, its name begins the signature."""

    ASSUME_ROLE = "assuming the DLQ's delivery role"
    RULE = "looking up the rule"
    SCHEDULE = "looking up the schedule"
    FUNCTION = "looking up the function"
    SUBSCRIPTION = "looking up the subscription"
    TARGET = "checking the target"
    QUEUE_DEPTH = "reading the queue's depth"

    def failed_with(self, signature: str) -> str:
        return f"{self}: {signature}"


class HttpProblem(StrEnum):
    """Why an HTTP target gave no status at all."""

    TIMED_OUT = "timed out"
    UNREACHABLE = "unreachable"
    NOT_AUTHORIZED = "connection not authorized"


class Denial(NamedTuple):
    """Who was refused which action and, if AWS said so, by which type of policy."""

    principal: str
    action: str
    policy_type: str = ""
    explicit: bool = False  # That policy denies the action, and does not merely lack an Allow.

    def __str__(self) -> str:
        refusal = f"{self.principal} may not {self.action}"
        if not self.policy_type:
            return refusal
        if self.explicit:
            return f"{refusal} ({self.policy_type} denies it)"
        return f"{refusal} (no {self.policy_type} allows it)"


class Signature(NamedTuple):
    """The parts of a signature. A text of any other form, such as a handler's error, has none of them."""

    route_check: RouteCheck | None = None
    code: str = ""  # EventBridge's ERROR_CODE, or a service's name for the error.
    service_error: str = ""  # The name of the service's error, behind EventBridge's code.
    http_status: str = ""
    http_problem: HttpProblem | None = None
    denial: Denial | None = None
    known: KnownFailure | None = None
    forbidden_region: str = ""  # The residency policy does not let the payload go there.

    def __str__(self) -> str:
        if self.known:
            error = self.known.signature
        elif self.forbidden_region:
            error = f"{_RESIDENCY_FORBIDS} {self.forbidden_region}"
        else:
            status = f"HTTP {self.http_status}" if self.http_status else ""
            parts = (self.code, self.service_error, status, self.http_problem, self.denial)
            error = " ".join(str(part) for part in parts if part)
        return self.route_check.failed_with(error) if self.route_check else error

    @staticmethod
    @lru_cache(maxsize=1024)
    def read(text: str) -> "Signature":
        """The parts of a stored signature. A form must match the whole text, so no name passes for one."""
        before_colon, _, after_colon = text.partition(": ")
        route_check = _ROUTE_CHECKS.get(before_colon)
        error = after_colon if route_check else text
        if known := _KNOWN_FAILURES.get(error):
            return Signature(route_check, known=known)
        if forbidden := _FORBIDDEN_REGION.fullmatch(error):
            return Signature(route_check, forbidden_region=forbidden["region"])
        if not (parts := _AWS_ERROR.fullmatch(error)):
            return Signature(route_check)
        return Signature(
            route_check,
            code=parts["code"] or "",
            service_error=parts["service_error"] or "",
            http_status=parts["only_status"] or parts["status"] or "",
            http_problem=HttpProblem(parts["problem"]) if parts["problem"] else None,
            denial=_denial_in(parts),
        )

    @property
    def sender_disabled(self) -> bool:
        return self.known in (KnownFailure.RULE_DISABLED, KnownFailure.SCHEDULE_DISABLED)

    @property
    def target_removed(self) -> bool:
        return self.known in (KnownFailure.REMOVED_FROM_RULE, KnownFailure.REMOVED_FROM_SCHEDULE)

    @property
    def is_met_by_redrive_too(self) -> bool:
        """For as long as this refusal lasts, Redrive's own checks or calls meet it, letter by letter."""
        is_endpoints_own = self.http_status and not self.denial
        is_checked = self.route_check or self.forbidden_region or self.sender_disabled or self.target_removed
        return bool(is_endpoints_own or is_checked)


def _denial_in(parts: re.Match[str]) -> Denial | None:
    if not parts["principal"]:
        return None
    policy_type = parts["denying_policy"] or parts["silent_policy"] or ""
    return Denial(parts["principal"], parts["action"], policy_type, explicit=bool(parts["denying_policy"]))


_RESIDENCY_FORBIDS = "failed precondition: residency forbids"
_ROUTE_CHECKS = {check.value: check for check in RouteCheck}
_KNOWN_FAILURES = {failure.signature: failure for failure in KnownFailure}
_FORBIDDEN_REGION = re.compile(rf"{_RESIDENCY_FORBIDS} (?P<region>[a-z0-9-]+)")
_NAME = r"[A-Za-z][\w.]*"
_AWS_ERROR = re.compile(
    rf"(?:HTTP (?P<only_status>\d+)|(?P<code>{NO_ERROR_CODE}|{UNNAMED_ERROR}|{_NAME}))"
    rf"(?: HTTP (?P<status>\d+)| (?P<problem>{'|'.join(HttpProblem)})| (?P<service_error>{_NAME}))?"
    r"(?: (?P<principal>\S+) may not (?P<action>\S+)"
    r"(?: \(no (?P<silent_policy>[\w -]+) allows it\)| \((?P<denying_policy>[\w -]+) denies it\))?)?"
)
