"""The public construct, which makes a deployment."""

from pathlib import Path

from aws_cdk import Stack
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from redrive import config_file
from redrive.cdk import arguments, tokens
from redrive.cdk.deployment import dashboard, residency
from redrive.cdk.deployment.channels import AlertChannels
from redrive.cdk.deployment.drill import DrillInfrastructure
from redrive.cdk.deployment.functions import Functions
from redrive.cdk.deployment.monitoring import Alarms
from redrive.cdk.deployment.storage import KeptStorage, Storage
from redrive.cdk.from_config.queues import AdoptedQueues
from redrive.cdk.from_config.regions import RegionalSections
from redrive.cdk.from_config.rules import ConfiguredRule
from redrive.cdk.iam.people import PeoplePolicies
from redrive.cdk.protect import dlq_queue
from redrive.cdk.protect.dlq import Dlq
from redrive.cdk.triage_base import TriageBase
from redrive.core.config.load import parse
from redrive.core.config.schema import Config
from redrive.core.deployment import drills
from redrive.core.deployment.names import DEFAULT_DEPLOYMENT, Names
from redrive.core.errors import InputError


class Triage(TriageBase):
    """A deployment of Redrive: the ledger, the functions, their monitoring and the operators' policies.

    It also adopts each `[[queue]]` of the settings, and makes each `[[rule]]`.

    Args:
        config: The settings file, or None for none. By default ./redrive.toml, if there is one.
        name: The deployment's name, by which other apps and the CLI find it. By default the file's,
            or else `default`. A new name makes a new, empty ledger.
        encryption_key: A customer managed key for the ledger, the topic and the dead-letter queues.
            By default the ledger and queues use their services' own encryption.
    """

    def __init__(
        self,
        scope: Construct,
        id: str,
        *,
        config: str | Path | None = config_file.DEFAULT_PATH,
        name: str | None = None,
        encryption_key: kms.IKey | None = None,
    ) -> None:
        arguments.check_optional(config=config, name=name, encryption_key=encryption_key)
        data = _read(config)
        settings = parse(data, str(config))
        if encryption_key:
            dlq_queue.check_key(encryption_key, f"The encryption_key {encryption_key.node.path}")
            dlq_queue.keep_exported(encryption_key)
        super().__init__(scope, id, Names(settings.name if name is None else name), settings, encryption_key)
        self._settings = residency.resolve(self, settings)
        residency.provide_buckets(self, self.names, self._settings, customer_key=bool(encryption_key))

        self._channels = AlertChannels(self, self.names, settings, encryption_key)
        self.topic, self.alarm_topic = self._channels.topic, self._channels.alarm_topic
        self.storage = (
            KeptStorage(self, "Ledger", names=self.names)
            if settings.reattach.ledger
            else Storage(
                self,
                "Ledger",
                names=self.names,
                key=encryption_key,
                warm_write_units=settings.capacity.warm_write_units,
            )
        )
        self.functions = Functions(
            self,
            "Functions",
            names=self.names,
            config=data,
            storage=self.storage,
            topic=self.topic,
            key=encryption_key,
        )
        residency.publish(self, self.names, self._settings, self.functions)
        self._channels.grant(self.functions.roles["sweep"])
        self.policies = PeoplePolicies(
            self, "Policies", names=self.names, arns=self.functions.arns(), key=encryption_key
        )

        alarms = Alarms(self, self.names, self._channels.alarm_topic_of).watch_functions()
        self.dashboard = dashboard.create(self, self.names, alarms)

        DrillInfrastructure(
            self, "Drill", dlq=self._named_dlq(Stack.of(self), drills.LABEL), operator=self.policies.operator
        )
        self._add_queues_and_rules(RegionalSections(self, settings))

    @staticmethod
    def from_name(
        scope: Construct, id: str, name: str = DEFAULT_DEPLOYMENT, *, config: str | Path | None = None
    ) -> TriageBase:
        """A deployment that another app has made in this account and region. Nothing is looked up.

        Args:
            config: That deployment's settings file. Needed for its fallbacks, [capacity], [residency]
                and [reattach].
        """
        arguments.require(name=name)
        arguments.check_optional(config=config)
        return TriageBase(scope, id, Names(name), None if config is None else read_settings(config))

    def _dlq_for(self, stack: Stack, queue: sqs.IQueue | None, key: kms.IKey | None, *, fifo: bool) -> Dlq:
        home = Stack.of(self)
        if tokens.differ(stack.account, home.account) or tokens.differ(stack.region, home.region):
            raise InputError(
                f"{stack.node.path} is in {stack.environment}, but {self.node.path} is in "
                f"{home.environment}. Deploy a Triage in each account and region that has rules."
            )
        dlq = super()._dlq_for(stack, queue, key, fifo=fifo)
        dlq.depend_on(self.functions.triage)
        return dlq

    def _alarm_topic_arn(self, stack: Stack, team: str) -> str:
        # CloudFormation reads a stack's parameters before it has made any of that stack's resources.
        together = _outermost(stack) is _outermost(Stack.of(self))
        return self._channels.alarm_topic_of(team) if together else super()._alarm_topic_arn(stack, team)

    def _add_queues_and_rules(self, sections: RegionalSections) -> None:
        AdoptedQueues(
            self,
            "Adopted",
            sections=sections.queues,
            fallbacks=self._fallbacks,
            names=self.names,
            functions=self.functions,
            alarm_topic_of=self._channels.alarm_topic_of,
            settings=self._settings,
        )
        rules = Construct(self, "Rules")
        for section in sections.rules:
            # No stack's label holds an underscore, so this cannot be the name of a stack's DLQ.
            dlq = self._named_dlq(Stack.of(self), f"rules_{section.group}" if section.group else "rules")
            dlq.remedy = 'Give the newest [[rule]] tables a DLQ of their own, with group = "<any name>".'
            self.protect(ConfiguredRule(rules, section).rule, dead_letter_queue=dlq.queue)

    def _named_dlq(self, stack: Stack, label: str, key: kms.IKey | None = None) -> Dlq:
        dlq = super()._named_dlq(stack, label, key)
        dlq.depend_on(self.functions.triage)
        return dlq


def _outermost(stack: Stack) -> Stack:
    return _outermost(parent) if (parent := stack.nested_stack_parent) else stack


def read_settings(config: str | Path | None) -> Config:
    return parse(_read(config), str(config))


def _read(config: str | Path | None) -> bytes:
    if config is None or (config is config_file.DEFAULT_PATH and not config_file.DEFAULT_PATH.exists()):
        return b""
    return config_file.read(config, remedy="Check the path of the config file.")
