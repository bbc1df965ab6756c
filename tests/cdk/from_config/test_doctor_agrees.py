"""`init`, the construct and `doctor` each say what a target needs. This holds the three together."""

import json
from dataclasses import replace

from redrive.audit import adoption
from redrive.audit.checks import delivery
from redrive.audit.snapshot import (
    Delivery,
    Role,
    ScannedDeployment,
    ScannedDestination,
    ScannedTarget,
    ScannedTask,
    Snapshot,
)
from redrive.core.deployment.names import Names
from redrive.core.target_types import DELIVERABLE_TYPES, TargetType
from tests.cdk.deployed import ACCOUNT, REGION, Deployed, arn
from tests.cdk.from_config.test_every_target import DLQ, LOGIN, TASK, announced
from tests.cdk.from_config.test_queues_and_rules import app_with

DEFINITIONS = {TargetType.ECS: f"{TASK}:2", TargetType.BATCH: arn("batch", "job-definition/ship")}


def region_with(name):
    """A rule for every type of target."""
    targets = tuple(
        ScannedTarget(
            arn("events", f"rule/shop/{each.name}"),
            "1",
            arn(each.spec.service, each.spec.resource_prefix + name),
            dlq=DLQ,
            definition=DEFINITIONS.get(each, ""),
        )
        for each in DELIVERABLE_TYPES
    )
    hook = ScannedDestination(connection=LOGIN, endpoint="https://crm.test/orders/*?v=2")
    return Snapshot(
        "aws",
        ACCOUNT,
        REGION,
        targets=targets,
        resources={arn("events", f"api-destination/{name}"): hook},
        tasks={f"{TASK}:2": ScannedTask((arn("iam", "role/task"),))},
    )


def test_doctor_passes_what_init_and_the_construct_make_and_no_other_target(tmp_path):
    live = region_with("orders")
    deployed = Deployed(app_with(tmp_path, adoption.toml(live, adoption.candidates(live, [])))[0])
    made = Delivery(**announced(deployed, DLQ))
    relay_role = deployed.one("Redrive", "AWS::StepFunctions::StateMachine")["RoleArn"]
    (trust,) = {
        json.dumps(each["AssumeRolePolicyDocument"])
        for each in deployed.all("Redrive", "AWS::IAM::Role")
        if each.get("Path") == Names().path
    }
    roles = {
        role: Role(role, trust, (json.dumps(deployed.role_policy("Redrive", role.rpartition("/")[2])),), "")
        for role in (made.role, relay_role)
    }

    def unserved(snapshot):
        there = replace(
            snapshot,
            roles=roles,
            relay_roles={made.relay: relay_role},
            deployments=(ScannedDeployment(Names(), (DLQ,), {DLQ: made}, {}),),
        )
        return [(each.severity, len(each.affects)) for each in delivery.unserved(there)]

    assert deployed.warnings("Redrive") == []
    assert unserved(live) == []
    assert unserved(region_with("other")) == [("error", len(DELIVERABLE_TYPES))]
