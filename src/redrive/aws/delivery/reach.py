"""Finds out whether a target can be reached, with calls that send nothing."""

from redrive.aws.clients import Clients
from redrive.aws.delivery.targets import TARGET_CLASSES
from redrive.aws.delivery.targets.sqs import SqsTarget
from redrive.aws.errors import AWS_ERRORS, failure_of
from redrive.core import arn as arns
from redrive.core.delivery.reach import Reach
from redrive.core.delivery.request import Refused, Unsendable
from redrive.core.letters.enums import Cause
from redrive.core.target_types import STATE_MACHINE_QUALIFIER, TargetType, iam_resource_of, target_type_of

# Every send to these begins with the same look-up, so whoever may not make it cannot send.
_LOOKED_UP_BEFORE_SENDING = (TargetType.BUS, TargetType.API_DESTINATION)
# A resource policy on one of these can admit a role that has no permission of its own.
_MAY_HAVE_A_POLICY = (
    TargetType.SQS,
    TargetType.LAMBDA,
    TargetType.SNS,
    TargetType.BUS,
    TargetType.KINESIS,
    TargetType.LOGS,
    TargetType.API_GATEWAY,
)


def of_role(own: Clients, assumed: Clients, role: str, target: str) -> Reach:
    """`own` are dispatch's clients, and `assumed` those of the delivery role."""
    found = look_up(assumed, arns.of(role).account, target)
    if found.exists is False or found.allowed is False:
        return found
    # Within an account, the role's policies or the target's must allow a call. Across accounts, both must.
    is_same_account = arns.of(target).account == arns.of(role).account
    decision = _simulate(own, role, target)
    if decision == "implicitDeny" and is_same_account and target_type_of(target) in _MAY_HAVE_A_POLICY:
        return Reach(found.exists, None, needs_targets_policy=True)
    if decision in ("implicitDeny", "explicitDeny"):
        return Reach(found.exists, False)
    # If it exists, the role could look at it, which Redrive grants only along with sending.
    is_allowed = found.exists or (decision == "allowed" and is_same_account)
    return Reach(found.exists, is_allowed or None)


def look_up(clients: Clients, account: str, target: str) -> Reach:
    """Makes the read-only call that a delivery role has on this type of target, if it has one."""
    arn, target_type = arns.of(target), target_type_of(target)
    try:
        if target_type is TargetType.SQS:
            SqsTarget(arn, clients).depth()
        elif target_type is TargetType.LAMBDA:
            clients("lambda", arn.region).get_function_configuration(FunctionName=target)
        elif target_type in _LOOKED_UP_BEFORE_SENDING:
            TARGET_CLASSES[target_type](arn, clients).check()
        else:
            return Reach()
    except Unsendable:
        return Reach(allowed=False)  # There is no relay to it.
    except Refused as refusal:
        return Reach(exists=refusal.failure.cause is not Cause.MISSING)
    except AWS_ERRORS as error:
        cause = failure_of(error).cause
        # Another account's target may be called missing only because it is hidden.
        if cause is Cause.MISSING and arn.account == account:
            return Reach(exists=False)
        is_denied = cause is Cause.DENIED and target_type in _LOOKED_UP_BEFORE_SENDING
        return Reach(allowed=False if is_denied else None)
    return Reach(exists=True)


def _simulate(clients: Clients, role: str, target: str) -> str | None:
    """The decision of the role's own policies, if it is sure. The simulator does not read the target's."""
    target_type = target_type_of(target)
    if target_type in (TargetType.ECS, TargetType.API_DESTINATION):
        return None  # The permission is on a task definition or the relay, and not on the target.
    resource, qualifier = iam_resource_of(target)
    key = {"ContextKeyName": STATE_MACHINE_QUALIFIER, "ContextKeyType": "stringList"}
    context = [key | {"ContextKeyValues": [qualifier]}] if qualifier else []
    try:
        (result,) = clients("iam").simulate_principal_policy(
            PolicySourceArn=role,
            ActionNames=[target_type.spec.delivery_actions[0]],
            ResourceArns=[resource],
            ContextEntries=context,
        )["EvaluationResults"]
    except AWS_ERRORS:
        return None
    decision: str = result["EvalDecision"]
    if decision == "allowed":
        return decision
    # The simulator knows nothing of the real request, so a verdict that rests on a condition is a guess.
    by_organization = not result.get("OrganizationsDecisionDetail", {}).get("AllowedByOrganizations", True)
    return None if by_organization or result.get("MissingContextValues") else decision
