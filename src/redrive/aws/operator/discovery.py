"""Finds the deployments of one account and region by their ledgers, which outlive their stacks."""

import re

from botocore.exceptions import ClientError

from redrive.aws.clients import Clients
from redrive.aws.errors import failure_of
from redrive.aws.ledger.schema import TABLES
from redrive.core.deployment.names import DEFAULT_DEPLOYMENT, Names
from redrive.core.letters.enums import Cause

_TABLE = re.compile(r"redrive-((?=[a-z0-9-]{1,16}-books$)[a-z0-9]+(?:-[a-z0-9]+)*)-books")


def deployments_in(clients: Clients) -> list[Names]:
    """The default one first. Empty if there is none, or if the caller may not list tables."""
    try:
        return with_ledgers(clients)
    except ClientError as error:
        if failure_of(error).cause is not Cause.DENIED:
            raise
        return []


def with_ledgers(clients: Clients) -> list[Names]:
    pages = clients("dynamodb").get_paginator("list_tables").paginate()
    tables = {table for page in pages for table in page["TableNames"]}
    found = [Names(match[1]) for table in sorted(tables) if (match := _TABLE.fullmatch(table))]
    whole = [names for names in found if all(names.table(table) in tables for table in TABLES)]
    return sorted(whole, key=lambda names: names.deployment != DEFAULT_DEPLOYMENT)
