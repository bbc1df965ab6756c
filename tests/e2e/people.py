"""Signs in as someone who has one of the three managed policies, and nothing else."""

import json
from pathlib import Path

from redrive.local.deployment import LocalDeployment
from redrive.local.isolation import ACCOUNT, REGION
from tests.e2e.terminal import Terminal


def keys_of(deployment: LocalDeployment, policy: str, role_name: str) -> dict[str, str]:
    iam, sts = map(deployment.emulator.client, ("iam", "sts"))
    trust = {
        "Effect": "Allow",
        "Principal": {"AWS": f"arn:aws:iam::{ACCOUNT}:root"},
        "Action": "sts:AssumeRole",
    }
    document = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
    role = iam.create_role(RoleName=role_name, AssumeRolePolicyDocument=document)["Role"]["Arn"]
    arn = f"arn:aws:iam::{ACCOUNT}:policy/{deployment.names.policy(policy, REGION)}"
    iam.attach_role_policy(RoleName=role_name, PolicyArn=arn)
    session = sts.assume_role(RoleArn=role, RoleSessionName="ada")["Credentials"]
    return {
        "aws_access_key_id": session["AccessKeyId"],
        "aws_secret_access_key": session["SecretAccessKey"],
        "aws_session_token": session["SessionToken"],
    }


def terminal_with(keys: dict[str, str], deployment: LocalDeployment, folder: Path) -> Terminal:
    terminal = Terminal.at(deployment.emulator.endpoint, folder)
    return terminal.having(**{name.upper(): value for name, value in keys.items()})
