"""Connects to the deployment that a profile, a region and a name stand for."""

import os

from redrive.aws.clients import Clients
from redrive.aws.operator.deployment import Deployment
from redrive.aws.operator.explain_errors import explained
from redrive.aws.transport.session import Session
from redrive.core.config.schema import Config
from redrive.core.deployment.names import Names
from redrive.core.errors import InputError, Option

_SIGN_IN_TIMEOUT = 5.0


def connect(profile: str | None, region: str | None, attempts: int = 3) -> Clients:
    # The AWS CLI reads AWS_REGION, and boto3 alone does not.
    session = Session(profile_name=profile, region_name=region or os.environ.get("AWS_REGION") or None)
    if not session.region_name:
        raise InputError("No AWS region is set. Pass ", Option("region"), ", or set AWS_REGION.")
    session.limit_sign_in(_SIGN_IN_TIMEOUT, attempts=2)
    return Clients(session, attempts=attempts)


def locate(profile: str | None, region: str | None, deployment: str | None, config: Config) -> Deployment:
    with explained():
        return Deployment(connect(profile, region), Names(deployment or config.name), config, profile)
