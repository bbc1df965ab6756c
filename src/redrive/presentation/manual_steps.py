"""How to get at the events behind a letter that Redrive cannot deliver.

Commands are built from a stranger's text, so each value is quoted and joined to its option.
"""

import json
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from redrive.core import arn as arns
from redrive.core.letters.enums import Origin
from redrive.core.letters.reasons import Undeliverable
from redrive.core.origins import ParsedLetter, pipe
from redrive.core.util import units
from redrive.core.util.exact_json import dig, text_at

DAY = 86400.0
_LONGEST_RETRYING = 7 * 3600  # Lambda retries for six hours at most.


class Location(Protocol):
    """How the operator reaches the deployment that holds a letter."""

    @property
    def profile(self) -> str | None: ...

    def command(self, words: str) -> str:
        """A `redrive` command with the options that lead there."""


@dataclass(frozen=True)
class _Commands:
    """Writes commands about one letter, which reach its account and not the terminal's default one."""

    letter_id: str
    location: Location | None

    @property
    def profile(self) -> str:
        return (self.location and self.location.profile) or ""

    def aws(self, call: str, where: str, **options: str) -> str:
        """An AWS CLI command, in the region of the ARN `where`."""
        options |= {"region": arn.region if (arn := arns.parse(where)) else "", "profile": self.profile}
        words = (f"--{name.replace('_', '-')}={_quoted(value)}" for name, value in options.items() if value)
        return " ".join(("aws", call, *words))

    def retry(self, option: str) -> str:
        words = f"retry {self.letter_id} {option}"
        return self.location.command(words) if self.location else f"redrive {words}"


class ManualStep(NamedTuple):
    """One thing for the operator to do."""

    text: str
    command: str = ""  # For a POSIX shell.


@dataclass(frozen=True)
class ManualSteps:
    """What happened to an undeliverable letter's events, how to get them by hand, and by when."""

    what: str
    steps: tuple[ManualStep, ...]
    by_when: str
    deadline: float | None = None  # The earliest time at which the events may be gone.


def steps_for(
    parsed: ParsedLetter, letter_id: str = "LETTER", location: Location | None = None
) -> ManualSteps | None:
    """None for a letter that can be sent, and for one of which nothing more is known."""
    if parsed.deliverable:
        return None
    for steps_if_of_that_type in _BY_TYPE_OF_LETTER:
        if steps := steps_if_of_that_type(parsed, _Commands(letter_id, location)):
            return steps
    return None


def _encrypted_event(parsed: ParsedLetter, commands: _Commands) -> ManualSteps | None:
    if parsed.undeliverable is not Undeliverable.ENCRYPTED:
        return None
    key, detail = text_at(parsed.document, "detail", "kms-key-arn"), dig(parsed.document, "detail")
    decrypt = (
        "aws-encryption-cli --decrypt --decode --input sealed.b64 --output event.json --suppress-metadata"
        f" --wrapping-keys {_quoted(f'key={key}')}"
    )
    if commands.profile:
        decrypt += f" profile={_quoted(commands.profile)}"
    return ManualSteps(
        "EventBridge could not use the bus's KMS key, and left the event encrypted.",
        (
            ManualStep(
                "See that the key is enabled, and that its policy admits EventBridge.",
                commands.aws("kms describe-key", key, key_id=key),
            ),
            ManualStep(
                "Save the sealed event.",
                f"printf %s {_quoted(text_at(detail, 'encrypted-payload'))} > sealed.b64",
            ),
            ManualStep("Decrypt it with the AWS Encryption SDK's CLI; kms:Decrypt alone cannot.", decrypt),
            ManualStep(
                "Send event.json to the target, or put it on the bus again, which reaches every target."
            ),
        ),
        "Before the KMS key is deleted.",
    )


def _stream_batch(parsed: ParsedLetter, commands: _Commands) -> ManualSteps | None:
    batch = pipe.batch_of(parsed.document)
    if parsed.undeliverable is not Undeliverable.STREAM_POINTER or batch is None:
        return None
    kinesis, stream = "KinesisBatchInfo" in parsed.document, parsed.sender
    service, start = (
        ("kinesis", "starting_sequence_number") if kinesis else ("dynamodbstreams", "sequence_number")
    )
    iterator = commands.aws(
        f"{service} get-shard-iterator",
        stream,
        stream_arn=stream,
        shard_id=text_at(batch, "shardId"),
        shard_iterator_type="AT_SEQUENCE_NUMBER",
        **{start: text_at(batch, "startSequenceNumber")},
        query="ShardIterator",
        output="text",
    )
    records = commands.aws(f"{service} get-records", stream, limit=str(batch.get("batchSize") or ""))
    return ManualSteps(
        f"A batch of a {'Kinesis' if kinesis else 'DynamoDB'} stream failed. Only the stream holds it.",
        (
            ManualStep("Find the start of the batch.", f"iterator=$({iterator})"),
            ManualStep(
                "Read it. If the reply stops before endSequenceNumber, go on from its NextShardIterator.",
                f'{records} --shard-iterator="$iterator"',
            ),
            ManualStep("Give the records to their consumer."),
        ),
        *_expiry(parsed.time, ", unless its retention is longer than a day" if kinesis else ""),
    )


def _subscriber(parsed: ParsedLetter, commands: _Commands) -> ManualSteps | None:
    if parsed.origin is not Origin.SUBSCRIBER:
        return None
    subscriber = parsed.sender
    stamps = (dig(each, "timestamp") for each in parsed.document["failedMessages"])
    times = [time for time in map(units.instant, stamps) if time is not None]
    window = {"PointType": "HORIZON"}
    if times:
        window = {
            "PointType": "TIMESTAMP",
            "StartingPoint": units.iso(min(times)),
            "EndPoint": units.iso(max(times) + 1),
        }
    settings = commands.aws(
        "eventbridgev2 describe-subscriber",
        subscriber,
        subscriber_arn=subscriber,
        query="{InvokeConfiguration: InvokeConfiguration, FilterConfiguration: FilterConfiguration,"
        " Transformer: Transformer, BatchConfiguration: BatchConfiguration, Type: Type}",
        output="json",
    )
    replay = commands.aws(
        "eventbridgev2 create-subscriber",
        subscriber,
        cli_input_json="file://subscriber.json",
        name="redrive-replay",
        event_bus_arn=text_at(parsed.document, "busArn"),
        starting_position="POINT_IN_TIME",
        point_in_time_configuration=json.dumps(window),
    )
    return ManualSteps(
        "A subscriber could not deliver the events that this record lists. They are only on the bus.",
        (
            ManualStep(
                "Copy the subscriber's settings, and remove those that are null.",
                f"{settings} > subscriber.json",
            ),
            ManualStep(
                "Replay that time through a second subscriber. Events that did arrive come again.", replay
            ),
            ManualStep("Delete the second subscriber once it has caught up."),
        ),
        *_expiry(min(times, default=None), ", unless the bus's retention is longer than a day"),
    )


def _schedule(parsed: ParsedLetter, commands: _Commands) -> ManualSteps | None:
    if parsed.undeliverable not in (
        Undeliverable.SCHEDULER_TRUNCATED,
        Undeliverable.SCHEDULER_INVALID,
        Undeliverable.UNIVERSAL_TARGET,
    ):
        return None
    group, _, name = arns.of(parsed.sender).name.rpartition("/")
    look = commands.aws(
        "scheduler get-schedule", parsed.sender, name=name, group_name=group or "default", query="Target"
    )
    if parsed.undeliverable is not Undeliverable.UNIVERSAL_TARGET:
        return ManualSteps(
            f"{parsed.undeliverable}, so only the schedule has the whole of it.",
            (
                ManualStep("Read the schedule's Input.", look),
                ManualStep("Fill in its <aws.scheduler.*> values from the letter's attributes, and send it."),
            ),
            "Before the schedule is changed, or deletes itself.",
        )
    service, _, action = arns.of(parsed.target).name.partition(":")
    operation = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "-", action).lower()
    call = f"{_quoted(_CLI_NAMES.get(service, service))} {_quoted(operation)}"
    return ManualSteps(
        "The schedule calls an AWS API directly. Such a call could do anything, so Redrive never makes it.",
        (
            ManualStep("See that the schedule still wants this call.", look),
            ManualStep(
                "Read the request, then make it. Scheduler capitalises names that some services do not.",
                commands.aws(call, parsed.sender, cli_input_json=parsed.payload),
            ),
        ),
        "No limit: the letter holds the whole request.",
    )


def _broken_rendering(parsed: ParsedLetter, commands: _Commands) -> ManualSteps | None:
    if parsed.undeliverable is not Undeliverable.BROKEN_RENDERING:
        return None
    bus_name, name = arns.bus_and_rule(parsed.sender)
    targets = commands.aws("events list-targets-by-rule", parsed.sender, rule=name, event_bus_name=bus_name)
    return ManualSteps(
        "The rule's input transformer made text that is not JSON. The letter holds that, and not the event.",
        (
            ManualStep("Fix the target's InputTemplate, or every such event will fail.", targets),
            ManualStep(
                "If a value was only left unescaped, recover it and send it.",
                commands.retry("--rerender"),
            ),
            ManualStep("Otherwise correct the text, and send it.", commands.retry("--edit")),
        ),
        "No limit: the letter is kept until someone decides.",
    )


def _expiry(since: float | None, unless: str) -> tuple[str, float | None]:
    if since is None:
        return f"Within a day of their arrival{unless}.", None
    return f"By {units.iso(since + DAY)}{unless}.", since + DAY


def request_logs(function: str, request_id: str, ended_at: float, location: Location) -> str:
    """The command that prints what one request logged, if the function writes to its default log group."""
    if not (function and request_id):
        return ""
    return _Commands("", location).aws(
        "logs filter-log-events",
        function,
        log_group_name=f"/aws/lambda/{arns.of(function).name.partition(':')[0]}",
        filter_pattern=json.dumps(request_id),
        start_time=str(int((ended_at - _LONGEST_RETRYING) * 1000)),
        end_time=str(int((ended_at + 60) * 1000)),
        query="events[].message",
        output="text",
    )


def _quoted(text: str) -> str:
    # A control character could hide part of a command from whoever reads it before running it.
    return shlex.quote(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text))


# Where Scheduler's name for a service is not the CLI's.
_CLI_NAMES = {"sfn": "stepfunctions", "eventbridge": "events", "cloudwatchlogs": "logs", "s3": "s3api"}

_BY_TYPE_OF_LETTER: tuple[Callable[[ParsedLetter, _Commands], ManualSteps | None], ...] = (
    _encrypted_event,
    _stream_batch,
    _subscriber,
    _schedule,
    _broken_rendering,
)
