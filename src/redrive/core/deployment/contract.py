"""What a team's stack makes around its DLQ. `protect` and `redrive connect` both build from this.

The rest is beside it, in `names`, `limits`, `alarm_types` and `relay`, and in `target_types`.
"""

from typing import NamedTuple, get_args

from redrive.core.deployment.names import FunctionName, Names

Actions = tuple[str, ...]


class Condition(NamedTuple):
    """The condition of an IAM statement, on one key."""

    operator: str
    key: str
    values: tuple[str, ...]


class Permission(NamedTuple):
    """Some IAM actions, allowed on one resource. A policy merges these into statements."""

    actions: Actions
    resource: str
    condition: Condition | None = None


# The queue.
WRITE = "sqs:SendMessage"
EVENTBRIDGE_SID = "RedriveDeadLetters"
WITHOUT_TLS = {"Bool": {"aws:SecureTransport": "false"}}

# The mapping.
BATCH_SIZE = 500
RESPONSE_TYPES = ("ReportBatchItemFailures",)

# The delivery role, beside its rights on each type of target.
ROLE_DESCRIPTION = "Redrive delivers the letters of one dead-letter queue under this role"
PARAMETER_DESCRIPTION = "The delivery role of one dead-letter queue, and its relay if it has one"
READ_RULE = ("events:DescribeRule", "events:ListTargetsByRule")
READ_SCHEDULE = ("scheduler:GetSchedule",)
READ_SUBSCRIPTION = ("sns:GetSubscriptionAttributes",)
READ_DESTINATION = ("events:DescribeApiDestination", "events:DescribeConnection")
RUN_RELAY = ("states:StartSyncExecution",)
DECRYPT = ("kms:Decrypt",)

# What a delivery role with a wildcard target is denied on its deployment's own resources, by service.
# A forged letter that reached triage or another DLQ could go on under another queue's role.
DENIED_ON_OWN = {"lambda": "lambda:InvokeFunction", "sqs": WRITE}


def own_resources(names: Names) -> dict[str, list[str]]:
    """By service: a deployment's functions, with any qualifier, and the DLQs that Redrive made."""
    functions = [f"function:{names.function(name)}" for name in get_args(FunctionName)]
    return {
        "lambda": [name + qualifier for name in functions for qualifier in ("", ":*")],
        "sqs": [f"{names.queue_prefix}*"],
    }


def own_arns(names: Names, partition: str, region: str, account: str) -> list[str]:
    own = own_resources(names)
    return [
        f"arn:{partition}:{service}:{region}:{account}:{name}" for service in own for name in own[service]
    ]


def to_use_keys(actions: Actions, service: str, partition: str, region: str) -> Permission:
    """Use of any key, but only through a service, which uses it only for what the caller may call."""
    # This suffix is the same in every partition.
    via = Condition("StringEquals", "kms:ViaService", (f"{service}.{region}.amazonaws.com",))
    return Permission(actions, f"arn:{partition}:kms:{region}:*:key/*", via)


def on_cluster(cluster: str) -> Condition:
    return Condition("ArnEquals", "ecs:cluster", (cluster,))


def to_tag_tasks(tasks: str) -> Permission:
    return Permission(
        ("ecs:TagResource",), tasks, Condition("StringEquals", "ecs:CreateAction", ("RunTask",))
    )


def to_pass_to_tasks(role: str) -> Permission:
    only_to_tasks = Condition("StringEquals", "iam:PassedToService", ("ecs-tasks.amazonaws.com",))
    return Permission(("iam:PassRole",), role, only_to_tasks)
