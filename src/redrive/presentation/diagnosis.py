"""Why an incident probably happened, and what would mend it.

An incident alone gives an answer that is fit for an alert. `Evidence` sharpens it for `redrive show`,
and may bring payload into it.
"""

import difflib
import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from redrive.core import arn as arns
from redrive.core.incidents.incident import Incident
from redrive.core.jobs.rerender import Declined, rerender, templates_for
from redrive.core.letters.enums import Cause, Origin, State
from redrive.core.letters.reasons import AGE_LIMITS, AWAITING_AN_OPERATOR, Reason, Undeliverable
from redrive.core.letters.signatures import Denial, HttpProblem, KnownFailure, RouteCheck, Signature
from redrive.core.origins import ParsedLetter
from redrive.core.target_types import TargetType, iam_resource_of, target_type_of
from redrive.presentation import policy_statements
from redrive.presentation.policy_statements import ASSUME_ROLE, EVENTBRIDGE, Statement

_RESOURCE_POLICY, _IDENTITY_POLICY = "resource-based policy", "identity-based policy"
_RESOURCE = re.compile(r" on resource: (arn:\S+)")
_ACTIONS = {"sqs:sendmessage": "sqs:SendMessage", "sns:publish": "sns:Publish"}  # As AWS misspells them.
_LIST = "list --incident {id}"  # The next command, where a retry would send nothing.
_RERENDER = "retry --incident {id} --rerender"
_UNDELIVERABLE = frozenset(Undeliverable)
_CHECKS_OF_THE_SENDER = (RouteCheck.RULE, RouteCheck.SCHEDULE)
NEVER_SENT = frozenset({Origin.BUS, Origin.PIPE, Origin.SUBSCRIBER})
_RECOVER_BY_HAND = "Redrive cannot send these letters as they are. Show one to see how to recover its event."


@dataclass(frozen=True)
class Evidence:
    """What the operator's own credentials could find out about an incident."""

    sample: ParsedLetter | None = None  # One of the incident's letters.
    exists: bool | None = None  # The target; None if that could not be told.
    listed: Sequence[Mapping[str, Any]] = ()  # The rule's targets now.


@dataclass(frozen=True)
class Diagnosis:
    """The likely reason for an incident, its fix, and any text to show with them, by title."""

    reason: str
    fix: str
    then: str = "retry --incident {id}"  # The command for after the fix.
    exhibits: dict[str, str] = field(default_factory=dict)

    @property
    def advises_rerender(self) -> bool:
        """Its command repairs letters that cannot be sent as they are, so they need no manual steps."""
        return self.then == _RERENDER

    def command(self, incident: Incident) -> str:
        return self.then.replace("{id}", incident.id, 1)


_GENERAL = {
    Cause.THROTTLED: Diagnosis(
        "The target is getting more than its quota or capacity allows.",
        "Raise the target's limit, or send it less.",
    ),
    Cause.TRANSIENT: Diagnosis(
        "The target is down, slow or failing.",
        "Bring the target back.",
    ),
    Cause.DENIED: Diagnosis(
        "The sender is not permitted to deliver to the target.",
        "Check the target's resource policy, the sender's role, and the policy of any KMS key.",
    ),
    Cause.MISSING: Diagnosis(
        "The target has been deleted or replaced. SQS also says this of a queue that the sender may not use.",
        "Restore the target or its policy, or retry with --to and the ARN of its successor.",
    ),
    Cause.REJECTED: Diagnosis(
        "The target found the request invalid.",
        "Read the error on a letter. Change the target, or repair the payloads with retry --patch.",
    ),
    Cause.CRASHED: Diagnosis(
        "The function ran and its handler threw, often after a deploy.",
        "Fix or roll back the function. A retry starts with single letters, and stops if three throw.",
    ),
    Cause.UNKNOWN: Diagnosis(
        "The letters name no error that Redrive knows.",
        "Read a letter. If this error should be handled in future, give it a [[policy]].",
    ),
}

_FORBIDDEN_REGION = Diagnosis(
    "The residency policy does not allow these payloads in the target's region, so delivery to it is paused.",
    "Allow that region in [residency] and deploy, or retry with --to and a target in an allowed region.",
)
_SENDER_DISABLED = Diagnosis(
    "Its owner has disabled the sender, so nothing is delivered automatically.",
    "Ask the owner whether these letters are still wanted. Then retry or discard them.",
)
_ZERO_CONCURRENCY = Diagnosis(
    "The function's reserved concurrency is zero, which switches it off.",
    "Raise or remove the reserved concurrency.",
)
_BUS_KEY = Diagnosis(
    "EventBridge cannot use the bus's KMS key.",
    f"Enable the key, and let {EVENTBRIDGE} use kms:Decrypt and kms:GenerateDataKey in its policy. "
    "Showing a letter says how to recover its event.",
    _LIST,
)
_ENDPOINT_CREDENTIALS = Diagnosis(
    "The endpoint refuses the credentials.",
    "Renew the connection's credentials, or fix the API's authorizer or resource policy.",
)
_CONNECTION_GONE = Diagnosis(
    "The API destination's connection has been deleted.",
    "Give the destination a connection, and deploy the stack that protects the rule again.",
)
_CONNECTION_UNROUTABLE = Diagnosis(
    "The API destination's connection cannot reach its private API.",
    "Check the connection's resource configuration and resource gateway in VPC Lattice.",
)
_SENDER_GONE = Diagnosis(
    "The rule or schedule that sent these letters has been deleted or renamed.",
    "Put it back, or retry with --to and the ARN of the target that should get them.",
)
_SECOND_HOP = Diagnosis(
    "EventBridge forwards an event from one bus to another only once.",
    "Send to the last bus from the first one.",
)
_DELIVERY_ROLE = Diagnosis(
    "Redrive cannot use this DLQ's delivery role. Its stack may have been removed or rolled back.",
    "Deploy the stack that protects the sender again, or adopt the DLQ with a [[queue]].",
)
_AGED_OUT = Diagnosis(
    "The target was failing for longer than these events may wait.",
    "If late events are harmless, retry them and give the target a longer max_age. If not, discard them.",
)
_AWAITING_AN_OPERATOR = Diagnosis(
    "These letters are sent only when someone retries them.",
    "Check that the target works, and that sending them late is safe.",
)
_DRILL = Diagnosis(
    "Someone ran `redrive drill`, which makes a delivery to a queue of Redrive's own fail.",
    "The drill sends its letter itself. If it was cut short, run it again.",
    "drill",
)
_NO_TARGET = Diagnosis(
    "These messages name no target, so Redrive cannot send them by itself.",
    "Read a letter to see where it came from. Then retry them with --to, or export or discard them.",
    _LIST,
)
_CONSUMER_FAILED = Diagnosis(
    "The queue's consumer failed on these messages again and again. SQS does not say why.",
    "Find the error in the consumer's log, and fix it.",
)

_BY_KNOWN_FAILURE = {
    KnownFailure.RULE_DISABLED: _SENDER_DISABLED,
    KnownFailure.SCHEDULE_DISABLED: _SENDER_DISABLED,
    KnownFailure.ZERO_CONCURRENCY: _ZERO_CONCURRENCY,
    KnownFailure.CONNECTION_DEAUTHORIZED: _ENDPOINT_CREDENTIALS,
    KnownFailure.CONNECTION_GONE: _CONNECTION_GONE,
    KnownFailure.CONNECTION_UNROUTABLE: _CONNECTION_UNROUTABLE,
}
_BY_ERROR_CODE = {
    "RULE_DECRYPTION_FAILURE": _BUS_KEY,
    "EVENT_DECRYPTION_FAILURE": _BUS_KEY,
    "ACTION_DECRYPTION_FAILURE": _BUS_KEY,
    "EVENT_ENCRYPTION_FAILURE": _BUS_KEY,
    "THIRD_ACCOUNT_HOP_DETECTED": _SECOND_HOP,
    "THIRD_REGION_HOP_DETECTED": _SECOND_HOP,
}


def diagnose(incident: Incident, evidence: Evidence | None = None, state: State | None = None) -> Diagnosis:
    """`state` is that of the letters to explain, if not the incident's most urgent."""
    evidence, state = evidence or Evidence(), state or incident.state
    diagnosis = (
        _without_evidence(incident, state)
        or _denied(incident, evidence)
        or _missing(incident, evidence)
        or _broken_rendering(incident, evidence)
        or _GENERAL[incident.cause]
    )
    if diagnosis.then not in (_LIST, _RERENDER) and _cannot_be_sent(incident, state):
        return replace(diagnosis, fix=f"{diagnosis.fix} {_RECOVER_BY_HAND}", then=_LIST)
    return diagnosis


def _cannot_be_sent(incident: Incident, state: State) -> bool:
    """As far as the counters show. They hold the reason of the latest letter only."""
    # A subscription's letters go to its subscriber, whatever type its own ARN has.
    has_no_route = incident.origin is not Origin.SNS and target_type_of(incident.target) is TargetType.OTHER
    return has_no_route or incident.origin in NEVER_SENT or incident.reason_for(state) in _UNDELIVERABLE


def _without_evidence(incident: Incident, state: State) -> Diagnosis | None:
    if incident.is_drill:
        return _DRILL
    if not incident.target:
        return _NO_TARGET
    if incident.origin is Origin.SQS and incident.cause is Cause.UNKNOWN:
        return _CONSUMER_FAILED
    if incident.cause is Cause.MISSING and incident.signature_parts.route_check in _CHECKS_OF_THE_SENDER:
        return _SENDER_GONE
    if not incident.cause.is_temporary:
        return _by_signature(incident.signature_parts)
    if state is not State.PARKED:
        return None
    # The error would have passed by itself, so what needs explaining is why the letters were parked.
    reason = Reason.read(incident.reason_for(state))
    if reason in AGE_LIMITS:
        return _AGED_OUT
    return _AWAITING_AN_OPERATOR if reason in AWAITING_AN_OPERATOR else None


def _by_signature(error: Signature) -> Diagnosis | None:
    if error.forbidden_region:
        return _FORBIDDEN_REGION
    if error.route_check is RouteCheck.ASSUME_ROLE:
        return _DELIVERY_ROLE
    if error.known:
        return _BY_KNOWN_FAILURE.get(error.known)
    if error.code in _BY_ERROR_CODE:
        return _BY_ERROR_CODE[error.code]
    if error.http_status in ("401", "403", "407") or error.http_problem is HttpProblem.NOT_AUTHORIZED:
        return _ENDPOINT_CREDENTIALS
    return None


def _denied(incident: Incident, evidence: Evidence) -> Diagnosis | None:
    if incident.cause is not Cause.DENIED or not (denial := incident.signature_parts.denial):
        return None
    denial = denial._replace(action=_ACTIONS.get(denial.action.lower(), denial.action))
    who, action, policy, explicit = denial
    if explicit or policy not in ("", _RESOURCE_POLICY, _IDENTITY_POLICY):
        article = "An" if policy == _IDENTITY_POLICY else "A"
        return Diagnosis(
            f"{article} {policy} {'denies' if explicit else 'does not allow'} {action} to {who}.",
            f"Change that {policy}. An Allow anywhere else cannot override it.",
        )
    named = _RESOURCE.search(evidence.sample.failure.text) if evidence.sample else None
    place, statement = _missing_statement(incident, denial, named[1] if named else "")
    return Diagnosis(
        f"Nothing in {place} lets {who} call {action}.",
        f"Allow it in {place}.",
        exhibits={"Statement": _json(statement)},
    )


def _missing_statement(incident: Incident, denial: Denial, resource: str) -> tuple[str, Statement]:
    """Which policy lacks a statement, and that statement. `resource` is the one that AWS named, if it did."""
    who, action, target = denial.principal, denial.action, arns.short(incident.target)
    by_service = who.endswith(".amazonaws.com")
    if action == ASSUME_ROLE:
        place = f"the trust policy of {resource or 'the target role'}"
    elif policy_statements.is_key_action(action):
        key = resource or f"the KMS key of {target}"
        if not by_service and denial.policy_type == _RESOURCE_POLICY:
            principal = _principal_arn(incident, who)
            return f"the policy of {key}", policy_statements.for_principal(principal, action, "*")
        place, resource = f"the policy of {key if by_service else who}", resource or "<the key's ARN>"
    elif incident.signature_parts.route_check in _CHECKS_OF_THE_SENDER and incident.sender:
        place, resource = f"the policy of {who}", resource or incident.sender
    elif by_service or denial.policy_type == _RESOURCE_POLICY:
        place, resource = f"the resource policy of {target}", resource or incident.target
        if not by_service:
            return place, policy_statements.for_principal(_principal_arn(incident, who), action, resource)
    else:
        place, resource = f"the policy of {who}", resource or iam_resource_of(incident.target).arn
    if by_service:
        return place, _for_sender(incident, who, action, resource)
    return place, policy_statements.for_role(action, resource)


def _principal_arn(incident: Incident, principal: str) -> str:
    """A signature shortens an assumed role to `role/name`."""
    if principal.startswith("arn:"):
        return principal
    return f"arn:{arns.of(incident.target).partition}:iam::{arns.of(incident.queue).account}:{principal}"


def _for_sender(incident: Incident, service: str, action: str, resource: str) -> Statement:
    if incident.origin is Origin.RULE and incident.sender:
        return policy_statements.for_service(service, action, resource, rules=[incident.sender])
    return policy_statements.for_service(service, action, resource, other_sender=incident.sender)


def _missing(incident: Incident, evidence: Evidence) -> Diagnosis | None:
    if incident.cause is not Cause.MISSING:
        return None
    target, target_type = arns.short(incident.target), target_type_of(incident.target)
    listed = [each["Arn"] for each in evidence.listed]
    alike = [each for each in listed if each != incident.target and target_type_of(each) is target_type]
    removed = incident.signature_parts.target_removed or (listed and incident.target not in listed)
    if evidence.exists and not removed:
        exhibits = {}
        if incident.origin is Origin.RULE and target_type.spec.own_policy:
            action = target_type.spec.eventbridge_actions[0]
            statement = _for_sender(incident, EVENTBRIDGE, action, incident.target)
            exhibits["Statement"] = _json(
                {"Effect": "Allow", "Principal": statement["Principal"], **statement}
            )
        return Diagnosis(
            "It exists, so it is forbidden to the sender, its key is disabled, or it has come back.",
            "Check that its policy or the sender's role allows it, and that any KMS key is enabled.",
            exhibits=exhibits,
        )
    if not removed and evidence.exists is None:
        return None
    reason = f"{target} is gone." if evidence.exists is False else f"{target} has been removed from the rule."
    # While the rule still lists the old target, the others are its siblings, which have had the event.
    if removed and (successor := _named_like(incident.target, alike)):
        return Diagnosis(
            f"{reason} Its likely successor on the same rule is {arns.short(successor)}.",
            "Make sure that this is its replacement, and not another target that has had these events.",
            f"retry --incident {{id}} --to {shlex.quote(successor)}",
        )
    return Diagnosis(
        reason, "Put it back, or put its replacement on the rule and retry with --to and that ARN."
    )


def _named_like(target: str, others: Sequence[str]) -> str | None:
    """Only names are compared, since any two ARNs of one type and account are much alike."""
    by_name = {_name(other): other for other in others}
    closest = difflib.get_close_matches(_name(target), by_name, 1)
    return by_name[closest[0]] if closest else None


def _name(arn: str) -> str:
    return arns.short(arn).partition(":")[2]


def _broken_rendering(incident: Incident, evidence: Evidence) -> Diagnosis | None:
    if incident.signature_parts.code != "INVALID_JSON":
        return None
    exhibits = {}
    if evidence.sample:
        try:
            json.loads(evidence.sample.payload)
        except json.JSONDecodeError as error:
            start = max(error.pos - 40, error.pos - error.colno + 1)
            excerpt = error.doc[start : error.pos + 30].partition("\n")[0]
            place = f"Breaks at line {error.lineno}, column {error.colno} ({error.msg})"
            exhibits[place] = f"{excerpt}\n{' ' * (error.pos - start)}^"
        except (ValueError, RecursionError):
            pass
    for target in evidence.listed:
        if target["Arn"] == incident.target and (transformer := target.get("InputTransformer")):
            exhibits["Template"] = transformer["InputTemplate"]
            exhibits["Paths"] = _json(transformer.get("InputPathsMap", {}))
    if evidence.sample and _can_be_rerendered(
        evidence.sample.payload, templates_for(incident.target, evidence.listed)
    ):
        return Diagnosis(
            "The target's input transformer put a value with a quote, a backslash or a line break into its "
            "template, and EventBridge escapes none of those.",
            "The command below recovers the values and sends them escaped. Run it before you change the "
            "template, or keep the old one for --template. Then pass the value within an object, such as "
            "the whole of $.detail, or more letters will come.",
            _RERENDER,
            exhibits,
        )
    return Diagnosis(
        "The target's input transformer rendered text that is not JSON. Usually a placeholder in quotes "
        "held an object or a quote, or one outside quotes had no value.",
        "Fix the template. The letters hold only the broken text: try retry --rerender first, write them "
        "anew with retry --through or --edit, or replay the events from an archive and discard these.",
        _LIST,
        exhibits,
    )


def _can_be_rerendered(payload: str, templates: Sequence[str]) -> bool:
    try:
        rerender(payload, templates)
    except Declined:
        return False
    return True


def _json(value: object) -> str:
    return json.dumps(value, indent=2)
