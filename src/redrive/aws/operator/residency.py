"""Residency policies, as AWS holds them: the organisation's, and what a deployment was given."""

import json
from functools import cache

from botocore.exceptions import ClientError

from redrive.aws.clients import Clients
from redrive.aws.errors import code_of
from redrive.aws.transport.session import Session
from redrive.core.config import residency, validators
from redrive.core.config.residency import Residency
from redrive.core.config.schema import Config
from redrive.core.deployment.names import Names
from redrive.core.errors import InputError


def organisation(clients: Clients, parameter: str) -> Residency:
    return residency.of_organisation(published(clients, parameter), parameter)


def published(clients: Clients, parameter: str, region: str = "") -> str:
    """The organisation's policy, as it is written."""
    if (text := read_parameter(clients, parameter, region)) is None:
        raise InputError(
            f"The SSM parameter {parameter} is not in this account and region. Ask its owner to publish it."
        )
    return text


def inherited(clients: Clients, config: Config) -> Config:
    """The settings under the organisation's list as it is now."""
    parameter = config.residency.organisation_parameter
    return config.under(organisation(clients, parameter)) if parameter else config


def deployed(clients: Clients, names: Names) -> Config:
    """The deployed settings about residency. Every other setting has its default."""
    return validators.build(Config, json.loads(read_parameter(clients, names.residency_parameter) or "{}"))


def check_names(config: Config, file: str) -> None:
    """Refuse a region that AWS does not have. botocore knows them, so `core` cannot."""
    named = {*config.regions, *(config.residency.allowed_regions or ())}
    for section in config.target:
        named.update(section.allowed_regions or ())
    for region in sorted(named):
        if region not in known_regions():
            close = validators.nearest(region, known_regions())
            raise InputError(
                f'{file}: "{region}" is not a region; did you mean "{close}"? If it is new, upgrade boto3.'
            )


@cache
def known_regions() -> frozenset[str]:
    session = Session()
    partitions = session.get_available_partitions()
    return frozenset(
        region for partition in partitions for region in session.get_available_regions("s3", partition)
    )


def read_parameter(clients: Clients, name: str, region: str = "") -> str | None:
    try:
        return clients("ssm", region).get_parameter(Name=name)["Parameter"]["Value"]
    except ClientError as error:
        if code_of(error) == "ParameterNotFound":
            return None
        raise
