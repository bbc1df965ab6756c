"""A deployed Redrive, as an operator's own credentials reach it."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from botocore.exceptions import ClientError

from redrive.aws.clients import Clients
from redrive.aws.drain.dlq import parse_queue_address
from redrive.aws.errors import AWS_ERRORS, code_of
from redrive.aws.ledger.dynamodb import DynamoLedger
from redrive.aws.ledger.payloads import Payloads
from redrive.aws.nudges import LambdaNudges
from redrive.aws.operator import residency as policies
from redrive.aws.operator.ask_dispatch import NoAnswer, ask
from redrive.aws.operator.forecasts import DispatchForecaster
from redrive.core import arn as arns
from redrive.core.config import load
from redrive.core.config.schema import Config
from redrive.core.deployment import drills
from redrive.core.deployment.names import DEFAULT_DEPLOYMENT, Names
from redrive.core.errors import InputError, RedriveError
from redrive.flows.ports import Services
from redrive.presentation.commands import command_line, describe_selection

if TYPE_CHECKING:
    from types_boto3_sts.type_defs import GetCallerIdentityResponseTypeDef


@dataclass(frozen=True)
class Deployment:
    """One deployment's ledger, settings and DLQs, each looked up when it is first needed."""

    clients: Clients
    names: Names
    config: Config  # The operator's copy, which may differ from the deployed one.
    profile: str | None = None

    @property
    def region(self) -> str:
        return str(self.clients.session.region_name)

    @property
    def where(self) -> dict[str, str | None]:
        return {"region": self.region, "profile": self.profile, "deployment": self.names.deployment}

    @property
    def label(self) -> str:
        """Tells its rows from those of other deployments."""
        name = "" if self.names.deployment == DEFAULT_DEPLOYMENT else self.names.deployment
        return "/".join(filter(None, (self.profile, self.region, name)))

    @cached_property
    def settings_file(self) -> bytes:
        """The bytes of redrive.toml as it was deployed, which dispatch is asked for."""
        try:
            return str(ask(self.clients, self.names, {"settings": True})["settings"]).encode()
        except NoAnswer as why:
            raise RedriveError(
                f"Dispatch, which has the deployed settings, did not give them: {why}."
            ) from None

    @cached_property
    def deployed_config(self) -> Config:
        return load.parse(self.settings_file, "The deployed settings")

    @cached_property
    def identity(self) -> "GetCallerIdentityResponseTypeDef":
        return self.clients("sts").get_caller_identity()

    @property
    def caller(self) -> str:
        return self.identity["Arn"]

    @cached_property
    def residency(self) -> Config:
        """The residency settings in force there."""
        return policies.deployed(self.clients, self.names)

    @cached_property
    def ledger(self) -> DynamoLedger:
        payloads = Payloads(
            self.clients,
            lambda: self.names.bucket(self.identity["Account"], self.region),
            lambda target: self.residency.elsewhere(target, self.region),
        )
        return DynamoLedger(self.clients, self.names, payloads, self.config.retain)

    @cached_property
    def services(self) -> Services:
        def unlogged(event: str, /, **fields: object) -> None:
            """A nudge that fails need not be reported: the sweep starts the work within a minute."""

        return Services(
            self.config,
            self.ledger,
            LambdaNudges(self.clients, self.names, unlogged),
            unlogged,
            describe_selection,
        )

    @property
    def forecaster(self) -> DispatchForecaster:
        return DispatchForecaster(self.clients, self.names, self.services, self.identity["Account"])

    def functions_are_gone(self) -> bool:
        """The ledger outlives its stack, and looks as it did. False if Lambda does not say."""
        try:
            self.clients("lambda").get_function_configuration(FunctionName=self.names.function("dispatch"))
        except AWS_ERRORS as error:
            return isinstance(error, ClientError) and code_of(error) == "ResourceNotFoundException"
        return False

    @property
    def functions_gone_text(self) -> str:
        return (
            f"The functions of Redrive {self.names.deployment!r} are gone from {self.region}, so no letter "
            "is stored or sent, and no job runs. Its ledger is kept: deploy again with [reattach] "
            "(docs/how-to/uninstall.md)."
        )

    def require_functions(self, consequence: str = "No job was started.") -> None:
        if self.functions_are_gone():
            raise RedriveError(f"{self.functions_gone_text} {consequence}")

    def command(self, words: str) -> str:
        profile = f" --profile {shlex.quote(self.profile)}" if self.profile else ""
        return command_line(self.names, self.region, words) + profile

    @cached_property
    def queues(self) -> list[str]:
        """The DLQs that have a delivery role, apart from the drill's."""
        pages = self.clients("ssm").get_paginator("get_parameters_by_path")
        partition = arns.of(self.caller).partition
        found = [
            str(arns.Arn(partition, "sqs", self.region, *parameter["Name"].split("/")[-2:]))
            for page in pages.paginate(Path=f"{self.names.path}queues", Recursive=True)
            for parameter in page["Parameters"]
        ]
        return [queue for queue in found if not drills.is_drill(queue)]

    def queue_named(self, name: str) -> str:
        """The ARN of one of those DLQs, from its name, URL or ARN."""
        address = parse_queue_address(name)
        found = [queue for queue in self.queues if address.matches(arns.of(queue))]
        if not found:
            raise InputError(f"{name!r} is not a DLQ of this deployment. {self._choices}")
        if len(found) > 1:
            raise InputError(f"{name!r} could be {' or '.join(found)}. Give its ARN.")
        return found[0]

    def queue_for(self, target: str) -> str:
        """The DLQ whose delivery role is known, or bound, to be the one that reaches a target."""
        if len(found := self._queues_by_target.get(target) or self.queues) != 1:
            raise InputError(f"Say with --queue which DLQ's delivery role should send these. {self._choices}")
        return found[0]

    @cached_property
    def _queues_by_target(self) -> dict[str, list[str]]:
        queues: dict[str, list[str]] = {}
        for target, queue in sorted({(each.target, each.queue) for each in self.ledger.incidents()}):
            if target:
                queues.setdefault(target, []).append(queue)
        return queues

    @property
    def _choices(self) -> str:
        return f"It has {', '.join(arns.of(queue).resource for queue in self.queues) or 'none'}."
