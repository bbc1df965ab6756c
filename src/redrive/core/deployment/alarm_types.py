"""The types of CloudWatch alarm."""

from dataclasses import dataclass, replace

from redrive.core.deployment import metrics
from redrive.core.deployment.names import METRIC_NAMESPACE, Names

EVENTBRIDGE_NAMESPACE = "AWS/Events"


@dataclass(frozen=True)
class AlarmType:
    """One type of alarm. It goes off when `breaches` of the last `periods` reach the threshold."""

    name: str
    namespace: str
    metric: str
    meaning: str
    statistic: str = "Sum"
    threshold: int = 1
    seconds: int = 300
    breaches: int = 1
    periods: int = 1
    on_silence: bool = False  # Or, instead, when they fall short of it.

    @property
    def comparison(self) -> str:
        return "LessThanThreshold" if self.on_silence else "GreaterThanOrEqualToThreshold"

    @property
    def missing_data(self) -> str:
        return "breaching" if self.on_silence else "notBreaching"

    def title(self, names: Names, subject: str, unique: str) -> str:
        return f"{names.alarm_prefix}{self.name}-{subject}-{unique}"

    def description(self, subject: str, command: str) -> str:
        return f"{self.meaning.format(subject=subject)}\n\nNext: {command}"


LOST = AlarmType(
    "events-lost",
    EVENTBRIDGE_NAMESPACE,
    "InvocationsFailedToBeSentToDlq",
    "Events are being lost. The rule {subject} could not deliver them, nor write them to its dead-letter "
    "queue, so Redrive never saw them. Check that the queue exists and that its policy and key admit the "
    "rule. Then replay that time from an archive.",
    seconds=60,
)
LOST_BY_DESTINATION = replace(
    LOST,
    namespace="AWS/Lambda",
    metric="DestinationDeliveryFailures",
    meaning="Events are being lost. Lambda could not write a record of the function {subject} to its "
    "destination, so if the function failed, Redrive never saw the event. Check that the queue exists, that "
    "the function's role may send to it and use its key, and that the record fits in a message.",
)
LOST_BY_FUNCTION_DLQ = replace(
    LOST_BY_DESTINATION,
    metric="DeadLetterErrors",
    meaning="Events are being lost. The function {subject} failed on them, and Lambda could not write them "
    "to its dead-letter queue, so Redrive never saw them. Check that the queue exists, and that the "
    "function's role may send to it and use its key.",
)
LOST_BY_SCHEDULE = replace(
    LOST,
    namespace="AWS/Scheduler",
    metric="InvocationsFailedToBeSentToDeadLetterCount",
    meaning="Invocations are being lost. A schedule in the group {subject} could not deliver them, nor write "
    "them to its dead-letter queue, so Redrive never saw them. Check that the queue exists, and that "
    "Scheduler can assume the schedule's role, which must be allowed to send to the queue and use its key.",
)
LOST_BY_SUBSCRIPTION = replace(
    LOST,
    namespace="AWS/SNS",
    metric="NumberOfNotificationsFailedToRedriveToDlq",
    meaning="Messages are being lost. A subscription to the topic {subject} could not deliver them, nor "
    "write them to its dead-letter queue, so Redrive never saw them. Check that the queue exists and that "
    "its policy and key admit the topic.",
)
RETRYING = AlarmType(
    "retrying",
    EVENTBRIDGE_NAMESPACE,
    "RetryInvocationAttempts",
    "A target of the rule {subject} has been failing for 15 minutes. EventBridge is still retrying, by "
    "default for 24 hours, and Redrive sees an event only when it gives up. Check the rule's targets.",
    breaches=3,
    periods=3,
)
UNREAD = AlarmType(
    "dlq-unread",
    "AWS/SQS",
    "ApproximateAgeOfOldestMessage",
    "A message has been in the dead-letter queue {subject} for four minutes, so triage is not running, is "
    "behind, or cannot write to the ledger. Nothing is lost until the queue's retention runs out.",
    statistic="Maximum",
    # Over one visibility timeout, to let one batch fail. Under two, since SQS leaves a message out
    # of this metric once it has been received three times.
    threshold=240,
    seconds=60,
)
NOT_STORING = AlarmType(
    "not-stored",
    METRIC_NAMESPACE,
    metrics.NOT_STORED,
    "The function {subject} has failed more than once in ten minutes to write messages to the ledger. They "
    "stay in their dead-letter queues, with no alert, and are lost when a queue's retention runs out. Check "
    "the ledger's tables, bucket and key.",
    seconds=60,
    breaches=2,
    periods=10,
)
FAILING = AlarmType(
    "errors",
    "AWS/Lambda",
    "Errors",
    "The function {subject} has failed more than once in half an hour. Its work is taken up again and no "
    "letter is lost, but deliveries or alerts may be late.",
    breaches=2,
    periods=6,
)
SILENT = AlarmType(
    "no-heartbeat",
    METRIC_NAMESPACE,
    metrics.HEARTBEAT,
    "The function {subject} has not finished a run for ten minutes. Until it does, alerts may not be sent "
    "and waiting letters may stall. Check its errors, its concurrency and the rule that starts it.",
    breaches=2,
    periods=2,
    on_silence=True,
)

OF_A_RULE = (LOST, RETRYING)
