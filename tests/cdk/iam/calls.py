"""The calls to AWS that the code can make, and those that it was seen to make, as IAM would judge them."""

import ast
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import botocore.session
from botocore import xform_name
from botocore.client import BaseClient

import redrive.aws
from redrive.aws.clients import EXECUTE_API, Clients
from redrive.aws.transport.direct import DirectClient
from redrive.cdk.deployment.bundle import SERVICES
from tests.support.messages import ACCOUNT, arn

AWS = Path(redrive.aws.__file__).parent

# The operations whose IAM action has another name.
_ACTIONS = {
    "SendMessageBatch": "SendMessage",
    "PublishBatch": "Publish",
    "Invoke": "InvokeFunction",
    "ListObjectVersions": "ListBucketVersions",
}


class Site(NamedTuple):
    """Where the code names an operation."""

    file: str
    function: str
    method: str

    @property
    def needs_no_grant(self):
        """`peek`, `drain` and `doctor` use the caller's own rights, as does a probe that may be refused."""
        return (
            self.file.startswith("drain/") or self.file == "operator/probes.py" or self.function == "exists"
        )


class Need(NamedTuple):
    """One question to IAM."""

    role: str
    action: str
    resource: str
    context: tuple = ()


def sites():
    """Each method of a bundled service's client that `redrive.aws` calls, or names for a paginator."""
    session = botocore.session.get_session()
    methods = {
        xform_name(name) for each in SERVICES for name in session.get_service_model(each).operation_names
    }
    for file in sorted(AWS.rglob("*.py")):
        for function in _outermost_functions(ast.parse(file.read_bytes())):
            for node in ast.walk(function):
                match node:
                    case ast.Call(ast.Attribute(attr="get_paginator"), [ast.Constant(name)]):
                        pass
                    case ast.Call(ast.Attribute(attr=name)):
                        pass
                    # One that is passed on to be called. A plain word, such as `query`, may be any field.
                    case ast.Attribute(attr=name) if "_" in name:
                        pass
                    case _:
                        continue
                site = Site(file.relative_to(AWS).as_posix(), function.name, name)
                if name in methods and not site.needs_no_grant:
                    yield site


def _outermost_functions(node):
    for child in ast.iter_child_nodes(node):
        yield from [child] if isinstance(child, ast.FunctionDef) else _outermost_functions(child)


class Recorder:
    """Notes each call of the product's clients, through botocore or direct, and whose it was."""

    def __init__(self, monkeypatch):
        self.needs, self.sites, self._role = set(), set(), None
        create, send = Clients._create, DirectClient.send_signed

        def marked(clients, service, region):
            client = create(clients, service, region)
            client.meta.has_delivery_role = bool(clients._credentials)
            return client

        def send_signed(client, request, operation):
            if client.meta.service_model.service_name != EXECUTE_API:
                return send(client, request, operation)
            self.needs.add(Need("delivery", "execute-api:Invoke", ""))
            return SimpleNamespace(status_code=200, headers={}, content=b"")

        monkeypatch.setattr(Clients, "_create", marked)
        monkeypatch.setattr(DirectClient, "send_signed", send_signed)
        monkeypatch.setattr(BaseClient, "_make_api_call", self._noting(BaseClient._make_api_call))
        monkeypatch.setattr(DirectClient, "call", self._noting(DirectClient.call))

    @contextmanager
    def acting_as(self, role):
        before, self._role = self._role, role
        try:
            yield
        finally:
            self._role = before

    def _noting(self, real):
        def call(client, operation, request):
            if self._role and hasattr(client.meta, "has_delivery_role"):
                self._note(client.meta, operation, request)
            return real(client, operation, request)

        return call

    def _note(self, meta, operation, request):
        frame, callers = sys._getframe(), set()
        while frame := frame.f_back:
            if (file := Path(frame.f_code.co_filename)).is_relative_to(AWS):
                function = frame.f_code.co_qualname.partition(".<locals>")[0].rpartition(".")[2]
                callers.add(Site(file.relative_to(AWS).as_posix(), function, xform_name(operation)))
        if any(site.needs_no_grant for site in callers):
            return
        self.sites |= callers
        service = meta.service_model.signing_name.replace("monitoring", "cloudwatch")
        action = f"{service}:{_ACTIONS.get(operation, operation)}"
        if meta.has_delivery_role:
            # test_grants.py holds its resources, type by type.
            self.needs.add(Need("delivery", action, ""))
        elif service == "dynamodb" and operation != "ListTables":
            self.needs |= {Need(self._role, *each) for each in _of_dynamodb(operation, request)}
        elif action != "sts:GetCallerIdentity":  # Which anyone may call.
            version = "Version" if "VersionId" in request else ""
            context = (("aws:resourceaccount", ACCOUNT),)
            self.needs.add(Need(self._role, action + version, _resource(service, request), context))


def _resource(service, request):
    match service, request:
        case "s3", {"Bucket": bucket}:
            return f"arn:aws:s3:::{bucket}/{request.get('Key', '')}".rstrip("/")
        case "lambda", {"FunctionName": name}:
            return name if name.startswith("arn:") else arn("lambda", f"function:{name}")
        case "ssm", {"Name": path} | {"Path": path}:
            return arn("ssm", f"parameter{path}")
        case "secretsmanager", {"SecretId": name}:
            return arn("secretsmanager", f"secret:{name}-AbCdEf")
        case "sqs", {"QueueUrl": url}:
            return arn("sqs", url.rpartition("/")[2])
        case "events", {"EventBusName": bus} if rule := request.get("Rule", request.get("Name")):
            return arn("events", f"rule/{bus}/{rule}")
        case "events", {"Entries": [{"EventBusName": bus}]}:
            return arn("events", f"event-bus/{bus}")
        case _, {"TopicArn": named} | {"RoleArn": named} | {"PolicySourceArn": named}:
            return named
    return "*"  # Only a grant on everything will do.


def _of_dynamodb(operation, request):
    """IAM judges a batch table by table, and a transaction item by item."""
    if operation == "TransactWriteItems":
        parts = [(f"{verb}Item", part) for item in request["TransactItems"] for verb, part in item.items()]
    elif operation == "BatchGetItem":
        parts = [(operation, part | {"TableName": name}) for name, part in request["RequestItems"].items()]
    else:
        parts = [(operation, request)]
    for action, part in parts:
        index = f"/index/{part['IndexName']}" if "IndexName" in part else ""
        returned = part.get("ReturnValues", part.get("ReturnValuesOnConditionCheckFailure"))
        names = part.get("ExpressionAttributeNames", {})
        for attribute in part.get("ProjectionExpression", "every attribute").split(", "):
            context = {
                "dynamodb:attributes": names.get(attribute, attribute),
                "dynamodb:select": "SPECIFIC_ATTRIBUTES"
                if "ProjectionExpression" in part
                else "ALL_ATTRIBUTES",
                "dynamodb:returnvalues": returned,
                "dynamodb:leadingkeys": part["Key"]["pk"]["S"] if "Key" in part else "any",
            }
            yield (
                f"dynamodb:{action}",
                arn("dynamodb", f"table/{part['TableName']}{index}"),
                tuple(context.items()),
            )
