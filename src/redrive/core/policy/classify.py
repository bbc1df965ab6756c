"""Why a delivery failed, from what AWS said of it.

A signature is built only from parts that are picked out by name. Masking the whole text would be
shorter, but an error can quote the payload, and signatures go into logs and alerts.
"""

import re
from dataclasses import replace
from functools import lru_cache

from redrive.core.letters.enums import Cause, Exhausted
from redrive.core.letters.failure import Failure
from redrive.core.letters.signatures import NO_ERROR_CODE, UNNAMED_ERROR, Denial, HttpProblem, Signature
from redrive.core.util.values import remembered

CONFLICT = 409  # EventBridge tries an API destination again after this status.


def _table(**names: str) -> dict[str, Cause]:
    return {name: Cause(cause) for cause, words in names.items() for name in words.split()}


# EventBridge's own codes, where they are clear. The rest, such as UNKNOWN, say nothing.
_CODES = _table(
    throttled="THROTTLING RESOURCE_LIMIT_EXCEEDED",
    transient="""CONNECTION_FAILURE TIMEOUT INTERNAL_ERROR TRANSIENT_ASSUME_ROLE
        RESOURCE_MODIFICATION_COLLISION""",
    denied="""NO_PERMISSIONS FAILED_TO_ASSUME_ROLE RULE_DECRYPTION_FAILURE EVENT_DECRYPTION_FAILURE
        ACTION_DECRYPTION_FAILURE EVENT_ENCRYPTION_FAILURE""",
    missing="NO_RESOURCE",
    rejected="""INVALID_JSON INVALID_PARAMETER RESOURCE_ALREADY_EXISTS THIRD_ACCOUNT_HOP_DETECTED
        THIRD_REGION_HOP_DETECTED""",
)
RULE_CODES = frozenset(_CODES) | {
    "CROSS_ACCOUNT_INGESTION_FAILED",
    "CROSS_REGION_INGESTION_FAILED",
    "ERROR_FROM_TARGET",
    "EVENTS_IN_BATCH_REQUEST_REJECTED",
    "LOOP_DETECTED",
    "SDK_CLIENT_ERROR",
    "UNKNOWN",
}

# The errors in botocore's models whose names do not say what they are. A test holds this to those models.
_EXACT_NAMES = _table(
    transient="""CodeArtifactUserPendingException CodeArtifactUserDeletedException ConflictException
        SnapStartRegenerationFailureException EFSMountConnectivityException EFSIOException
        S3FilesMountConnectivityException EC2UnexpectedException""",
    denied="""InvalidSecurityException EndpointDisabledException PlatformApplicationDisabledException
        BlockedException EFSMountFailureException S3FilesMountFailureException""",
    missing="NoPublishedVersionException PlatformUnknownException",
)

# The services' error names, by what they contain; the first match wins. Each service spells
# these its own way, and botocore's list of throttling names leaves many out.
_ERROR_NAMES = tuple(
    (cause, re.compile(pattern.replace(" ", "|")))
    for cause, pattern in (
        (Cause.REJECTED, "payloadtoo toolarge toolong policylength recursiveinvocation"),
        (Cause.THROTTLED, "throttl toomanyrequests limitexceeded throughputexceeded slowdown overlimit"),
        (Cause.THROTTLED, "active.*exceeded servicequotaexceeded limitreached"),
        (Cause.DENIED, "accessdenied notauthori[sz]ed unauthori[sz]ed authorization forbidden optinrequired"),
        (
            Cause.DENIED,
            "kms.*(disabled|invalid) invalidkms invalidsecurity$ invalidclienttokenid unrecognizedclient",
        ),
        (Cause.MISSING, "invalid(subnet|securitygroup|runtime|zipfile)"),
        (Cause.MISSING, "notfound doesnotexist nonexistent nosuch deleting"),
        (
            Cause.TRANSIENT,
            "internal unavailable serviceexception serverexception timeout timedout expiredtoken",
        ),
        (Cause.TRANSIENT, "notready resourceconflict concurrentmodification invalidsignature"),
        (
            Cause.REJECTED,
            "invalid validation malformed missingparameter alreadyexists unsupported serialization",
        ),
    )
)

_NAME = re.compile(r"[A-Za-z][\w.]{0,79}", re.ASCII)
_SUFFIX = re.compile(
    r"\((?:Service: [\w .-]{1,60}[;,] )?Status Code: (\d{3})[;,]"
    r"(?: Error Code: ([\w.]{1,80});)?[^()]{0,300}\)(?: \(SDK Attempt Count: \d+\))?\s*$"
)
_DENIAL = re.compile(r"User: ([!-~]{1,300}) is not authorized to perform: ([\w-]{1,40}:\w{1,60})", re.ASCII)
_SESSION = re.compile(r"^arn:[\w-]+:sts::\d+:assumed-role/([^/]+)/.*")
_POLICY = re.compile(
    r"(because no|explicit deny in an?) (resource-based policy|identity-based policy|service control policy"
    r"|resource control policy|permissions boundary|session policy|VPC endpoint policy)"
)
_HTTP_STATUS = re.compile(
    r"(?:Unable to invoke ApiDestination endpoint: )?"
    r'(?:ApiDestination returned HTTP status |Got status code ")(\d{3})'
)
_API_DESTINATION_STATUS = re.compile(
    r"(?:Unable to invoke ApiDestination endpoint: )?ApiDestination returned HTTP status "
)
_HTTP_PROBLEMS = (
    (re.compile(r"time ?out|timed out", re.I), Cause.TRANSIENT, HttpProblem.TIMED_OUT),
    (re.compile(r"cannot be reached|unreachable", re.I), Cause.TRANSIENT, HttpProblem.UNREACHABLE),
    (re.compile(r"connection .{0,80}(not |de)authori[sz]ed", re.I), Cause.DENIED, HttpProblem.NOT_AUTHORIZED),
)
_FLOW_CONTROL = re.compile(r"TOO_MANY_REQUESTS|messages flow control", re.I)


@remembered
def is_name(text: str) -> bool:
    """Whether this is an error's name, and so safe to show: no spaces, and no number that could be data."""
    return bool(_NAME.fullmatch(text)) and not re.search(r"\d{4}", text)


def cause_of_name(name: str) -> Cause | None:
    if name in _EXACT_NAMES:
        return _EXACT_NAMES[name]
    # Cut short, since the patterns with `.*` take quadratic time on a long text.
    folded = name[:200].lower().replace("_", "").replace(".", "")
    return next((cause for cause, pattern in _ERROR_NAMES if pattern.search(folded)), None)


def cause_of_status(status: int, reply: str = "") -> Cause | None:
    # RocketMQ throttles with 530 or 215, which a proxy passes on as the status or inside a 5xx.
    if status == 429 or ((status >= 500 or status == 215) and _FLOW_CONTROL.search(reply)):
        return Cause.THROTTLED
    if status == 408 or status >= 500:
        return Cause.TRANSIENT
    if status in (401, 403, 407):
        return Cause.DENIED
    return Cause.REJECTED if status >= 400 else None


def of_rule(code: str, text: str, exhausted: Exhausted, *, http: bool) -> Failure:
    """Classify EventBridge's ERROR_CODE, ERROR_MESSAGE and EXHAUSTED_RETRY_CONDITION."""
    # What follows "with payload:" is the endpoint's reply, and may imitate anything.
    written_by_aws, _, reply = text.partition(" with payload:")
    http_error = _of_http_error(written_by_aws, reply) if http else None
    cause, signature = http_error or _of_sdk_error(code, written_by_aws)
    was_retried, asked_to_stop = exhausted is not Exhausted.NONE, False
    if http and _API_DESTINATION_STATUS.match(written_by_aws):
        status = signature.http_status
        if status == str(CONFLICT) and was_retried:
            cause = Cause.TRANSIENT
        # EventBridge always retries these, unless the reply has a negative Retry-After.
        is_always_retried = status == "429" or status.startswith("5")
        asked_to_stop = is_always_retried and cause is not None and cause.is_temporary and not was_retried
    if cause is None:
        cause = _CODES.get(code)
    if cause is None:
        # If EventBridge retried it, then EventBridge thought that time might mend it.
        cause = Cause.TRANSIENT if was_retried else Cause.UNKNOWN
    signed = _with_code(signature, code if is_name(code) else NO_ERROR_CODE)
    failure = Failure(cause, signed, code, text, exhausted)
    return replace(failure, asked_to_stop=True) if asked_to_stop else failure


def of_service(name: str, text: str = "", status: int = 0, retry_after: float = 0) -> Failure:
    """Classify an error that a service gave by name."""
    cause = _CODES.get(name) or cause_of_name(name) or _of_server_status(str(status))
    if cause is None:
        cause = {403: Cause.DENIED, 404: Cause.MISSING}.get(status, Cause.UNKNOWN)
    if is_name(name):
        signature = Signature(code=name, denial=denial(text))
    elif status:
        signature = Signature(http_status=str(status), denial=denial(text))
    else:
        signature = Signature(code=UNNAMED_ERROR, denial=denial(text))
    return Failure(cause, str(signature), name, text, retry_after=retry_after)


def of_reply(status: int, reply: str, retry_after: float = 0) -> Failure | None:
    """Classify an HTTP endpoint's reply; None if it accepted the request."""
    cause = cause_of_status(status, reply)
    if cause is None and status < 300:
        return None
    signature = Signature(http_status=str(status))
    return Failure(cause or Cause.UNKNOWN, str(signature), str(status), reply, retry_after=retry_after)


def denial(text: str) -> Denial | None:
    """What IAM's message says was refused, if this is such a message."""
    if not (refusal := _DENIAL.match(text)):
        return None
    principal, action = _SESSION.sub(r"role/\1", refusal[1]), refusal[2]
    if not (policy := _POLICY.search(text[:2000])):
        return Denial(principal, action)
    return Denial(principal, action, policy[2], explicit=policy[1] != "because no")


def _of_http_error(message: str, reply: str) -> tuple[Cause | None, Signature] | None:
    """None if the message does not say what the endpoint did."""
    if status := _HTTP_STATUS.match(message):
        return cause_of_status(int(status[1]), reply), Signature(http_status=status[1])
    if not _DENIAL.match(message):
        for pattern, cause, problem in _HTTP_PROBLEMS:
            if pattern.search(message[:300]):
                return cause, Signature(http_problem=problem)
    return None


def _of_sdk_error(code: str, message: str) -> tuple[Cause | None, Signature]:
    """EventBridge's SDK ends a message with the status, and the service's name for the error."""
    suffix = _SUFFIX.search(message[-600:])
    status, name = suffix.groups("") if suffix else ("", "")
    cause, signature = _of_suffix(status, name, denial(message))
    return _CODES.get(code) or cause, signature


@lru_cache(maxsize=1024)
def _of_suffix(status: str, name: str, refused: Denial | None) -> tuple[Cause | None, Signature]:
    if is_name(name):
        return cause_of_name(name) or _of_server_status(status), Signature(service_error=name, denial=refused)
    return _of_server_status(status), Signature(http_status=status, denial=refused)


@lru_cache(maxsize=1024)
def _with_code(signature: Signature, code: str) -> str:
    return str(signature._replace(code=code))


def _of_server_status(status: str) -> Cause | None:
    if status == "429":
        return Cause.THROTTLED
    return Cause.TRANSIENT if status == "408" or status.startswith("5") else None
