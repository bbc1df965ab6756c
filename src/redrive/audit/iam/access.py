"""Whether EventBridge may make a call, as itself or through a rule's role."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from enum import Enum, auto

from redrive.audit.findings import Finding, Fix, Severity, listing
from redrive.audit.iam import policies
from redrive.audit.iam.policies import Doubt, IamRequest, Ruling
from redrive.audit.snapshot import Role, grouped
from redrive.core import arn as arns
from redrive.core.target_types import STATE_MACHINE_QUALIFIER
from redrive.presentation.policy_statements import ASSUME_ROLE, EVENTBRIDGE

_OVER_TLS = {"aws:securetransport": "true"}


class _Refusal(Enum):
    """Why IAM would refuse a request."""

    EXPLICIT_DENY = auto()
    BOUNDARY = auto()
    NO_ALLOW = auto()


def as_service(sender: str, action: str, resource: str, via: str = "") -> IamRequest:
    """`via` is the service that makes the call on EventBridge's behalf."""
    arn, service = arns.of(sender), action.partition(":")[0]
    context: dict[str, str | None] = {
        **_OVER_TLS,
        "aws:principalisawsservice": "true",
        "aws:principalservicename": EVENTBRIDGE,
    }
    # What SNS and KMS are told of the rule is not promised, so a condition on it stays a doubt.
    if service not in ("sns", "kms"):
        context["aws:sourcearn"] = sender
    if service == "sns":
        context["aws:sourceowner"] = None  # Which is why a topic's default policy does not admit a rule.
    elif via != "sns":
        context["aws:sourceaccount"] = arn.account
    return IamRequest((EVENTBRIDGE,), action, resource, context | _through(via, arn.region))


def through_role(
    role: Role,
    resource_policies: tuple[str, ...],
    action: str,
    resource: str,
    via: str = "",
    qualifier: str = "",
    known: Mapping[str, str | None] | None = None,
) -> Ruling:
    """The resource must be in the role's own account.

    `qualifier` is a state machine's version or alias, and `known` any further condition keys of the call.
    """
    context = {
        **_as_role(role.arn),
        **(known or {}),
        STATE_MACHINE_QUALIFIER.lower(): qualifier or None,
        **_through(via, arns.of(resource).region),
    }
    by_name = IamRequest((role.arn,), action, resource, context)
    by_account = replace(by_name, principals=_role_and_account(role.arn))
    own = policies.read(role.policies, by_account)
    trusted = policies.read(resource_policies, by_account)
    # Only a key's policy must name the account before the account's own policies count.
    delegated = policies.every((own.allowed, trusted.allowed if action.startswith("kms:") else True))
    allowed = policies.some((delegated, policies.read(resource_policies, by_name).allowed))
    bounds = policies.read([role.boundary], by_account).admits if role.boundary else True
    return Ruling(allowed, policies.some((own.denied, trusted.denied)), bounds)


def to_assume(caller_arn: str, caller: Role | None, role: Role) -> Ruling:
    """Within one account. If the caller's own policies could not be read, they are taken to allow it."""
    by_name = IamRequest((caller_arn,), ASSUME_ROLE, "", _as_role(caller_arn) | {"sts:externalid": None})
    by_account = replace(by_name, principals=_role_and_account(caller_arn))
    trusted = policies.read([role.trust], by_account)
    own = (
        policies.read(caller.policies, replace(by_account, resource=role.arn))
        if caller
        else Ruling(True, False)
    )
    delegated = policies.every((own.allowed, trusted.allowed))
    allowed = policies.some((delegated, policies.read([role.trust], by_name).allowed))
    return Ruling(allowed, policies.some((own.denied, trusted.denied)))


def _role_and_account(role_arn: str) -> tuple[str, ...]:
    """The role, and the two ways in which a policy names its whole account."""
    arn = arns.of(role_arn)
    return role_arn, arn.account, str(arn._replace(resource="root"))


def _as_role(role_arn: str) -> dict[str, str | None]:
    return {
        **_OVER_TLS,
        "aws:principalarn": role_arn,
        "aws:principalaccount": arns.of(role_arn).account,
        "aws:principalisawsservice": "false",
    }


def _through(service: str, region: str) -> dict[str, str]:
    return {"kms:viaservice": f"{service}.{region}.amazonaws.com"} if service else {}


def judge(
    check: str, resource: str, what: str, rulings: dict[str, Ruling], fix: Callable[[list[str]], Fix]
) -> Iterator[Finding]:
    """One finding for the senders that are refused for the same reason. `what` is the call, in words."""
    refused = [sender for sender, ruling in sorted(rulings.items()) if ruling.admits is not True]
    for why, senders in grouped(refused, lambda sender: _why(rulings[sender])).items():
        who, shared = listing(senders), tuple(senders)
        if isinstance(why, Doubt):
            problem = f"Whether {who} may {what} depends on {why.about}."
            advice = Fix("Read that statement yourself, or send a test event and see that it arrives.")
            yield Finding(check, resource, problem, advice, shared, Severity.CANNOT_TELL)
        elif why is _Refusal.EXPLICIT_DENY:
            advice = Fix("Narrow or remove the Deny, which no Allow can override.")
            if any(rulings[sender].allowed is False for sender in senders):
                also = fix(senders)
                advice = Fix(f"{advice.words} {also.words}", also.code)
            yield Finding(check, resource, f"A Deny does not let {who} {what}.", advice, shared)
        elif why is _Refusal.BOUNDARY:
            advice = Fix("Allow it in the role's permissions boundary, as well as in the role.")
            yield Finding(check, resource, f"A boundary does not let {who} {what}.", advice, shared)
        else:
            yield Finding(check, resource, f"Nothing lets {who} {what}.", fix(senders), shared)


def _why(ruling: Ruling) -> Doubt | _Refusal:
    if isinstance(ruling.admits, Doubt):
        return ruling.admits
    if ruling.denied is True:
        return _Refusal.EXPLICIT_DENY
    return _Refusal.BOUNDARY if ruling.bounds is False else _Refusal.NO_ALLOW
