"""Deploys the real stacks to an emulator with the real CDK CLI, and finds what they made."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from redrive import config_file
from redrive.core import arn as arns
from redrive.core.config import load
from redrive.core.config import schema as configs
from redrive.core.deployment.names import Names
from redrive.core.errors import InputError, RedriveError
from redrive.local import vendors
from redrive.local.emulator import Emulator, running
from redrive.local.isolation import ACCOUNT, REGION, client
from redrive.local.queues import LocalQueue
from redrive.local.stand_in import standing_in

Announce = Callable[[str], None]  # Tells the user what is being done.

# The emulator starts an interpreter for each concurrent call, and a burst of nudges would start dozens.
# This leaves one for each of the shop's lanes, and some over. The sweep makes up for a refused nudge.
DISPATCH_WORKERS = 6
_ALERTS = "redrive-local-alerts"


@dataclass(frozen=True)
class ShopTarget:
    """One target of one of the shop's rules. Its fields are keys of `redrive local --json`."""

    rule_arn: str
    target_arn: str
    dlq_url: str
    transformed: bool


@dataclass(frozen=True)
class LocalDeployment:
    """Redrive and the sample shop, deployed to an emulator."""

    emulator: Emulator
    names: Names
    bus_name: str
    targets: tuple[ShopTarget, ...]
    alerts: LocalQueue
    receipts: LocalQueue  # The shop's Lambda target copies here each event that it is invoked with.
    team_alerts: Mapping[str, LocalQueue] = field(default_factory=dict)  # Of each team with a topic.
    vendor_alerts: LocalQueue | None = None  # What PagerDuty and Slack would have got.

    def queue(self, arn: str) -> LocalQueue:
        return LocalQueue.from_arn(self.emulator.client("sqs"), arn)

    def redrive(self, *arguments: str, **variables: str) -> str:
        """Run the CLI as a user would, and return what it prints."""
        variables["REDRIVE_DEPLOYMENT"] = self.names.deployment
        return self.emulator.python("redrive", *arguments, **variables).finish(f"redrive {arguments[0]}")

    def records(self, *arguments: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.redrive(*arguments, "--json").splitlines()]

    def sweep(self) -> None:
        """Run the sweep now, to save waiting for its minute."""
        reply = self.emulator.client("lambda").invoke(FunctionName=self.names.function("sweep"), Payload="{}")
        if "FunctionError" in reply:
            raise RedriveError(f"The sweep failed: {reply['Payload'].read().decode()}")


@contextmanager
def deployed(config: Path | None, port: int, progress: Announce) -> Iterator[LocalDeployment]:
    # Parsed here, so that a mistake is reported before anything is started.
    settings = config_file.read(config) if config else b""
    parsed = load.parse(settings, str(config))
    if parsed.regions:
        raise InputError(
            f"{config} lists `regions`, and the emulator runs one, {REGION}. Try it without that key."
        )
    names = Names(parsed.name)
    with running(port) as emulator, vendors.listening(emulator) as stand_ins:
        progress(f"Synthesizing the stacks for the emulator at {emulator.endpoint}")
        assembly = prepare(emulator, stand_ins.replace_in(settings))
        _provide_queues_and_buses(emulator, parsed)
        progress("Deploying them with cdk deploy")
        for topic in (arn for section in parsed.channels for arn in section.topics):
            _provide_topic(emulator, topic)
        deployment = replace(
            deploy(emulator, assembly, names),
            team_alerts=_subscribe_teams(emulator, names, parsed),
            vendor_alerts=stand_ins.queue,
        )
        emulator.client("lambda").put_function_concurrency(
            FunctionName=names.function("dispatch"), ReservedConcurrentExecutions=DISPATCH_WORKERS
        )
        _show_delivery_roles_to_the_simulator(emulator, names)
        with standing_in(emulator, names):
            yield deployment


def _show_delivery_roles_to_the_simulator(emulator: Emulator, names: Names) -> None:
    """ministack's policy simulator takes a role's path for part of its name, and so finds no policy."""
    iam = emulator.client("iam")
    for role in iam.list_roles(PathPrefix=names.path)["Roles"]:
        name, copy = role["RoleName"], role["Path"].removeprefix("/") + role["RoleName"]
        iam.create_role(RoleName=copy, AssumeRolePolicyDocument=json.dumps(role["AssumeRolePolicyDocument"]))
        for policy in iam.list_role_policies(RoleName=name)["PolicyNames"]:
            document = iam.get_role_policy(RoleName=name, PolicyName=policy)["PolicyDocument"]
            iam.put_role_policy(RoleName=copy, PolicyName=policy, PolicyDocument=json.dumps(document))
        for attached in iam.list_attached_role_policies(RoleName=name)["AttachedPolicies"]:
            iam.attach_role_policy(RoleName=copy, PolicyArn=attached["PolicyArn"])


def _provide_queues_and_buses(emulator: Emulator, config: configs.Config) -> None:
    """Those that the settings name exist on AWS, and the stack cannot be deployed without them."""
    for queue in (arns.of(section.arn) for section in config.queue if section.region == REGION):
        fifo = {"FifoQueue": "true"} if queue.resource.endswith(".fifo") else {}
        sqs = client("sqs", emulator.endpoint, account=queue.account)
        sqs.create_queue(QueueName=queue.resource, Attributes=fifo)
    for bus in {section.bus_name for section in config.rule} - {"default"}:
        emulator.client("events").create_event_bus(Name=bus)


def prepare(emulator: Emulator, settings: bytes = b"") -> Path:
    """Bootstrap the emulator and synthesize the stacks, side by side. Returns the cloud assembly."""
    assembly, config = emulator.sandbox.folder / "cdk.out", emulator.sandbox.folder / "settings.toml"
    config.write_bytes(settings)
    regions = {REGION, *load.parse(settings, str(config)).payload_regions(REGION)}
    bootstrap = emulator.cdk("bootstrap", *(f"aws://{ACCOUNT}/{region}" for region in regions))
    emulator.python("redrive.local.app", assembly, config).finish("Synthesis")
    bootstrap.finish("cdk bootstrap")
    return assembly


def deploy(emulator: Emulator, assembly: Path, names: Names) -> LocalDeployment:
    file = emulator.sandbox.folder / "outputs.json"
    options = ["--all", "--require-approval=never", f"--app={assembly}", f"--outputs-file={file}"]
    emulator.cdk("deploy", *options).finish("cdk deploy")
    outputs = json.loads(file.read_bytes())
    shop = outputs["RedriveShop"]
    return LocalDeployment(
        emulator,
        names,
        shop["BusName"],
        targets=tuple(_shop_targets(emulator, shop["BusName"])),
        alerts=_subscribe(emulator, outputs["Redrive"]["AlertTopicArn"]),
        receipts=LocalQueue(emulator.client("sqs"), shop["ReceiptsQueueUrl"]),
    )


def _shop_targets(emulator: Emulator, bus: str) -> Iterator[ShopTarget]:
    events = emulator.client("events")
    for rule in events.list_rules(EventBusName=bus)["Rules"]:
        for target in events.list_targets_by_rule(Rule=rule["Name"], EventBusName=bus)["Targets"]:
            dlq = LocalQueue.from_arn(emulator.client("sqs"), target["DeadLetterConfig"]["Arn"])
            yield ShopTarget(rule["Arn"], target["Arn"], dlq.url, transformed="InputTransformer" in target)


def _subscribe_teams(emulator: Emulator, names: Names, config: configs.Config) -> dict[str, LocalQueue]:
    topics = {
        team.name: team.topic_arn or f"arn:aws:sns:{REGION}:{ACCOUNT}:{names.team_topic(team.name)}"
        for team in config.team
        if team.has_topic
    }
    return {team: _subscribe(emulator, topic, f"{_ALERTS}-{team}") for team, topic in topics.items()}


def _subscribe(emulator: Emulator, topic: str, name: str = _ALERTS) -> LocalQueue:
    sqs = emulator.client("sqs")
    arn = f"arn:aws:sqs:{REGION}:{ACCOUNT}:{name}"
    allow_topic = {
        "Effect": "Allow",
        "Principal": {"Service": "sns.amazonaws.com"},
        "Action": "sqs:SendMessage",
        "Resource": arn,
        "Condition": {"ArnEquals": {"aws:SourceArn": topic}},
    }
    policy = json.dumps({"Version": "2012-10-17", "Statement": [allow_topic]})
    url = sqs.create_queue(QueueName=name, Attributes={"Policy": policy})["QueueUrl"]
    _provide_topic(emulator, topic).subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn)
    return LocalQueue(sqs, url)


def _provide_topic(emulator: Emulator, topic: str) -> Any:
    """The settings may name a topic that exists on AWS but not yet here. Returns a client for it."""
    parts = arns.of(topic)
    sns = client("sns", emulator.endpoint, parts.region, parts.account)
    if topic not in (each["TopicArn"] for each in sns.list_topics()["Topics"]):
        sns.create_topic(Name=parts.resource)
    return sns
