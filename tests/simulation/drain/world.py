"""The real drain, its SQS adapter and the target modules, wired to a simulated DLQ, rules and targets."""

import itertools
import json
import random
from collections import Counter
from dataclasses import dataclass, field, replace
from email.utils import formatdate
from random import Random
from types import SimpleNamespace

from botocore import xform_name
from botocore.exceptions import ClientError, ReadTimeoutError

from redrive.aws.delivery.target_client import AwsTargetClient
from redrive.aws.drain.dlq import SqsDlq
from redrive.aws.errors import failure_of
from redrive.aws.transport.call_budget import CallBudget
from redrive.core.config.schema import Config
from redrive.core.errors import RedriveError
from redrive.core.letters.selectors import Selectors
from redrive.flows.drain import peek
from redrive.flows.drain.in_flight import InFlightMessages
from redrive.flows.drain.pending import Pending
from redrive.flows.drain.plan import DrainPlan
from redrive.flows.drain.run import Drain
from tests.simulation.drain.dlq import Faults, Queue
from tests.simulation.drain.processes import Machine, Process
from tests.simulation.world import Call, Target
from tests.support.messages import DLQ, FIFO, QUEUE, RULE, SIBLING, arn, dead_letter, event

DISABLED_RULE = arn("events", "rule/shop/retired")


@dataclass
class Run:
    """One `redrive drain`, and what came of it."""

    began: float
    give_up_after: float
    process: object = None
    counts: object = None
    error: object = None
    undeleted: set = field(default_factory=set)
    stop: object = None
    answered: int = 0  # Deliveries whose replies arrived.
    parked: int = 0
    most_pending: int = 0


@dataclass(frozen=True)
class _SeededPlan(DrainPlan):
    random: Random = None

    def policy_for(self, destination):
        return replace(super().policy_for(destination), random=self.random)


class World:
    def __init__(self, seed=0, faults=None, *, most_hidden=120_000, clock_ahead=0):
        self.random = Random(seed)
        random.seed(seed)  # The SQS adapter's retries draw on it.
        self.machine = Machine(self.random)
        self.queue = Queue(self.machine, faults or Faults(), most_hidden)
        self.clock_ahead = clock_ahead
        self.targets = {each: Target(each) for each in (QUEUE, SIBLING, FIFO, DLQ)}
        self.comes_back = set()  # Bodies that fail again after delivery, and return to the DLQ at once.
        self.denied = set()  # Operations on the DLQ.
        self.refuses_extensions = False
        self.letters, self.parked = {}, []  # Messages by body; bodies.
        self.accepted, self.excused = Counter(), Counter()  # By body.
        self.calls_to_dlq, self.calls_to_targets = Counter(), 0
        self.calls_made_together = Counter()  # By operation.
        self._numbers = itertools.count()
        self.queue.on_repeat_excused = lambda message: self.excused.update([message.body])
        self.queue.on_delete = self._check_not_lost

    @property
    def now(self):
        return self.machine.now

    def put(self, count=1, *, code="THROTTLING", target=QUEUE, rule=RULE, group="", poison="", size=0):
        """Returns their bodies."""
        bodies = []
        for _ in range(count):
            name = f"letter-{next(self._numbers)}"
            body = event({"tenant": group, "padding": "x" * size}, id=name, at=self.now)
            self.letters[body] = dead_letter(code, body=body, target=target, rule=rule, id=name)
            self.queue.put(self.letters[body])
            self.machine.now += 0.002  # Rounding must not give two the same millisecond.
            if poison:
                self.targets[target].poison[body] = poison
            bodies.append(body)
        return bodies

    def peek(self, most):
        found = []

        def main(process):
            in_flight = self._in_flight(process, _Clients(self, process, None))
            found.extend(peek.sample(in_flight, most))
            in_flight.close()

        process = self._start(main)
        self.machine.run(lambda: process.has_ended, 600)
        return found

    def drain(self, *, give_up_after=600, park=False, pending=None, meanwhile=None, **options):
        """Runs it to its end, as the command does. `meanwhile` is given the run as it starts."""
        run, limit = Run(self.now, give_up_after), replace(pending or Pending())
        config, selectors = options.pop("config", Config()), options.pop("selectors", Selectors())
        plan = _SeededPlan(config, selectors, random=self.random, **options)

        def store(messages):
            run.process.sleep(0.01)
            self.parked += [message.body for message in messages]
            run.parked += len(messages)
            run.process.sleep(0.01)
            return messages

        def on_progress(counts):
            run.most_pending = max(run.most_pending, limit.letters)

        def main(process):
            clients = _Clients(self, process, run)
            drain = Drain(
                self._in_flight(process, clients),
                plan,
                lambda target: AwsTargetClient(lambda: clients, process.clock, process.threads.pool(64).map),
                set_aside=SimpleNamespace(store=store) if park else None,
                give_up_after=give_up_after,
                pending=limit,
            )
            run.stop, run.counts = drain.stop, drain.counts
            try:
                drain.run(peek.sample(drain.in_flight, 10), on_progress)
            except (ClientError, RedriveError) as error:
                run.error = error
            drain.in_flight.close()
            run.error, run.undeleted = run.error or drain.in_flight.error, drain.in_flight.undeleted

        run.process = self._start(main)
        if meanwhile:
            meanwhile(run)
        self.machine.run(lambda: run.process.has_ended, 4 * give_up_after + 3600)
        if not run.process.status:
            self._excuse(each for each in self.queue.messages.values() if each.message.id in run.undeleted)
        return run

    def kill(self, run):
        self.queue.injected["death"] += 1
        run.process.end(-9)
        self._excuse(each for each in self.queue.messages.values() if each.reader is run.process)

    def _excuse(self, stored_messages):
        self.excused.update(each.message.body for each in stored_messages if self.accepted[each.message.body])

    def answer(self, address, body, reply_lost):
        target = self.targets[address]
        error = "InternalError" if self.queue.happens("refused_entry") else target.answer(body, self.now)
        stored = self.queue.messages.get(self.letters[body].id)
        if stored and not self.queue.injected["duplicate_receive"]:
            assert stored.hidden_until > self.now, "it sent a letter that was no longer hidden"
        target.calls.append(Call(self.now, body, error, ""))
        if not error:
            assert address != DLQ, "it sent a letter into the queue that it drains"
            assert address == self.letters[body].get("TARGET_ARN"), "a letter went to another target"
            self.accepted[body] += 1
            assert self.accepted[body] <= 1 + self.excused[body], "a letter was repeated, with no fault"
            self.excused[body] += reply_lost
            if body in self.comes_back:
                self.queue.injected["came back"] += 1
                self.queue.put(replace(self.letters[body], id=f"returned-{next(self._numbers)}"))
        return error

    def _check_not_lost(self, message):
        assert self.accepted[message.body] or message.body in self.parked, "a letter was lost"

    def _in_flight(self, process, clients):
        return InFlightMessages(SqsDlq(clients, DLQ, process.clock), process.clock, process.threads)

    def _start(self, main):
        process = Process(self.machine, self.clock_ahead)

        def run():
            main(process)
            process.end()

        self.machine.at(0, lambda: process.start(run))
        return process


class _Clients:
    """Stands in for one process's botocore clients of SQS and EventBridge."""

    timeout = 20
    meta = SimpleNamespace(endpoint_url="", region_name="us-east-1")

    def __init__(self, world, process, run, *, retries=True):
        self._world, self._queue, self._process, self._run = world, world.queue, process, run
        self._retries, self.call_budget = retries, CallBudget()

    def __call__(self, service, region=""):
        return self

    def _travel(self):
        self._process.sleep(self._world.random.uniform(0.002, 0.02))

    def _arrive(self, operation):
        self._travel()
        if operation in self._world.denied:
            raise _error("AccessDenied", operation)

    def _call(self, operation, effect):
        """A call to the DLQ, which botocore makes again if the reply is lost."""
        while True:
            self._arrive(operation)
            self._world.calls_to_dlq[operation] += 1
            reply = effect(lost := self._queue.happens("lost_reply"))
            self._travel()
            if not lost:
                return reply
            if not self._retries:
                raise ReadTimeoutError(endpoint_url=DLQ)

    def call_together(self, operation, calls):
        self._world.calls_made_together[operation] += len(calls)
        once = getattr(_Clients(self._world, self._process, self._run, retries=False), xform_name(operation))

        def attempt(parameters):
            try:
                return once(**parameters)
            except (ClientError, ReadTimeoutError) as error:
                return failure_of(error)

        return self._process.threads.pool(len(calls)).map(attempt, calls)

    def _each_entry(self, operation, entries, effect):
        assert 0 < len(entries) <= 10

        def answer(_):
            codes = (
                "InternalError" if self._queue.happens("refused_entry") else effect(each) for each in entries
            )
            return _batch_reply(entries, codes)

        return self._call(operation, answer)

    def get_queue_url(self, QueueName, **_):
        headers = self._call("GetQueueUrl", lambda _: {"date": formatdate(int(self._world.now), usegmt=True)})
        return {"QueueUrl": QueueName, "ResponseMetadata": {"HTTPHeaders": headers}}

    def get_queue_attributes(self, **_):
        visible, hidden = self._call("GetQueueAttributes", lambda _: self._queue.counts())
        counts = {"ApproximateNumberOfMessages": visible, "ApproximateNumberOfMessagesNotVisible": hidden}
        return {"Attributes": {"QueueArn": DLQ, "MessageRetentionPeriod": 345600, **counts}}

    def receive_message(self, VisibilityTimeout, WaitTimeSeconds, **_):
        queue = self._queue

        def poll(reply_lost):
            falsely_empty = queue.is_falsely_empty()
            for _ in range(2):
                if queue.has_any_to_give and not falsely_empty:
                    return queue.receive(self._process, VisibilityTimeout, reply_lost)
                self._process.sleep(WaitTimeSeconds / 2)
            if queue.hidden >= queue.most_hidden:
                queue.injected["in-flight limit"] += 1
            return []

        return {"Messages": self._call("ReceiveMessage", poll)}

    def delete_message_batch(self, Entries, **_):
        return self._each_entry(
            "DeleteMessage", Entries, lambda each: self._queue.delete(each["ReceiptHandle"])
        )

    def change_message_visibility_batch(self, Entries, **_):
        def change(entry):
            if entry["VisibilityTimeout"] and self._world.refuses_extensions:
                return "InternalError"
            return self._queue.change_visibility(entry["ReceiptHandle"], entry["VisibilityTimeout"])

        return self._each_entry("ChangeMessageVisibility", Entries, change)

    def describe_rule(self, Name, **_):
        self._arrive("DescribeRule")
        return {"Arn": RULE, "State": "DISABLED" if DISABLED_RULE.endswith(f"/{Name}") else "ENABLED"}

    def list_targets_by_rule(self, **_):
        fifo = {"Arn": FIFO, "SqsParameters": {"MessageGroupId": "$.detail.tenant"}}
        return {"Targets": [*({"Arn": each} for each in self._world.targets if each != FIFO), fifo]}

    def send_message_batch(self, QueueUrl, Entries):
        self._arrive("SendMessage")
        self._world.calls_to_targets += 1
        address, lost = arn("sqs", QueueUrl.rpartition("/")[2]), self._queue.happens("lost_reply")
        codes = [self._world.answer(address, entry["MessageBody"], lost) for entry in Entries]
        self._travel()
        if lost:
            raise ReadTimeoutError(endpoint_url=address)
        self._run.answered += codes.count("")
        return _batch_reply(Entries, codes)


def group_of(body):
    return json.loads(body)["detail"]["tenant"]


def _batch_reply(entries, codes):
    results = list(zip(entries, codes, strict=True))
    return {
        "Successful": [{"Id": entry["Id"]} for entry, code in results if not code],
        "Failed": [
            {"Id": entry["Id"], "Code": code, "SenderFault": code != "InternalError"}
            for entry, code in results
            if code
        ],
    }


def _error(code, operation):
    return ClientError({"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": 403}}, operation)
