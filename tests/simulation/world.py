"""The real flows, courier and target modules, wired to a simulated DLQ, rule, targets and ledger."""

import io
import itertools
import math
from dataclasses import dataclass, field, replace
from random import Random
from types import SimpleNamespace
from typing import NamedTuple

from botocore.exceptions import ClientError, ReadTimeoutError
from greenlet import getcurrent

from redrive.aws.delivery.target_client import AwsTargetClient
from redrive.core.config import load
from redrive.core.deployment import limits
from redrive.core.deployment.names import Names
from redrive.core.incidents.channels import MAIN_CHANNEL
from redrive.core.incidents.incident import totals
from redrive.core.jobs.records import Job
from redrive.core.letters.selectors import Selectors
from redrive.flows.dispatch.run import dispatch
from redrive.flows.jobs import reports, selections
from redrive.flows.jobs.start import start_job
from redrive.flows.ports import Clock, Services
from redrive.flows.queries.overview import Overview
from redrive.flows.sweep import alerts, lanes, run
from redrive.flows.triage import triage
from redrive.presentation import alert_text
from redrive.presentation.commands import describe_selection
from tests.simulation.limited_ledger import LimitedLedger
from tests.simulation.memory import MemoryLedger
from tests.simulation.scheduler import Faults, Outage, Scheduler
from tests.support.messages import FIFO, FUNCTION, QUEUE, SIBLING, arn, destination_record

_STATUS = {"InternalError": 500, "RequestThrottled": 400, "AccessDenied": 403, "InvalidMessageContents": 400}


class Call(NamedTuple):
    at: float
    body: str
    error: str  # Empty if it was accepted.
    token: str


@dataclass
class Target:
    arn: str
    capacity: float = math.inf
    burst: float = 1.0  # Seconds' worth of capacity that it takes at once.
    failing: str = ""
    retry_after: float = 0
    poison: dict = field(default_factory=dict)
    depth: int = 0
    function: dict = field(default_factory=lambda: {"Timeout": 3})  # Its configuration, if it is one.
    runs_for: float = 0
    throws: set = field(default_factory=set)  # The payloads on which its handler throws.
    calls: list = field(default_factory=list)
    _tokens: float = 0
    _filled_at: float = 0

    def answer(self, body, now):
        if error := self.failing or self.poison.get(body):
            return error
        if self.capacity < math.inf:
            refill = (now - self._filled_at) * self.capacity
            self._tokens, self._filled_at = min(self.capacity * self.burst, self._tokens + refill), now
            if self._tokens < 1:
                return "RequestThrottled"
            self._tokens -= 1
        return ""

    @property
    def handled(self):
        return [body for body in self.accepted if body not in self.throws]

    @property
    def accepted(self):
        return [call.body for call in self.calls if not call.error]


class Simulation:
    def __init__(self, seed=0, toml="", faults=None, ledger=MemoryLedger, alerts=False, limits=None):
        self.random = Random(seed)
        self.scheduler = scheduler = Scheduler(self.random, faults or Faults())
        lag = lambda: self.random.uniform(0, scheduler.faults.longest_lag)  # noqa: E731
        self.ledger = (
            LimitedLedger(scheduler, limits, lag) if limits else ledger(scheduler.call, lambda: self.now, lag)
        )
        self.clock = Clock(lambda: self.now, self._sleep)
        self.logs, self.sleeps, self.dlq = [], [], {}
        nudges = SimpleNamespace(dispatch=self._nudge, alerts=self._nudge_alerts)
        log = lambda event, /, **facts: self.logs.append((event, facts))  # noqa: E731
        self.services = Services(
            load.parse(toml.encode()), self.ledger, nudges, log, describe_selection, self.clock, self.random
        )
        self.targets = {each: Target(each) for each in (QUEUE, SIBLING, FIFO, FUNCTION)}
        self.listed = [{"Arn": each} for each in self.targets if each != FIFO]
        self.listed.append({"Arn": FIFO, "SqsParameters": {"MessageGroupId": "orders"}})
        self.enabled = True
        self.disabled_rules, self.rules_without_targets = set(), set()  # By ARN.
        self.alerts = [] if alerts else None  # Off unless asked for, since a whole sweep is slow.
        self.metrics = lambda rule, minutes: None
        self.on_call = lambda target, call, reply_lost: None
        self.on_return = lambda message: None
        self.on_alert = lambda dues, alert: None
        self.request_ids = (f"request-{n}" for n in itertools.count())
        self._clients = _Clients(self)
        self._calls_waited_for = 0
        scheduler.spawn(self._every_minute, self.random.uniform(0, 60))

    @property
    def now(self):
        return self.scheduler.now

    def run(self, seconds):
        self.scheduler.run(self.now + seconds)

    def at(self, seconds, work):
        self.scheduler.spawn(work, seconds)

    def ask(self, work):
        """What `work` returns, run as an operator would run it."""
        answers = []
        self.at(0, lambda: answers.append(work()))
        while not answers:
            self.run(0.1)
        return answers[0]

    def order(self, verb, selectors=None, wait=5, **how):
        selection = self.ask(
            lambda: selections.select(self.ledger, verb, selectors or Selectors(), clock=self.clock)
        )
        job = self.ask(lambda: start_job(self.services, Job("", verb, **how), selection))
        self.run(wait)
        return job

    def report(self, job):
        return self.ask(lambda: reports.follow(self.ledger, job))

    def totals(self):
        return {str(k): n for k, n in totals(self.ledger.books.values()).items() if n and k != "received"}

    def dead_letter(self, messages, batch=500):
        """SQS offers each message until it is deleted, in any order, and sometimes once more after that."""
        self.dlq |= {message.id: message for message in messages}

        def invoke(some):
            failed = triage(self.services, some)
            self.scheduler.travel()
            for message in some:
                if message not in failed:
                    self.dlq.pop(message.id, None)

        def offer(some):
            self.scheduler.spawn(lambda: invoke(some), timeout=60)
            self.scheduler.sleep(self.random.uniform(1, 120))
            chaos = self.scheduler.faults.crash
            if again := [
                each for each in some if each.id in self.dlq or (chaos and self.random.random() < 0.2)
            ]:
                self.scheduler.injected["redelivery"] += 1
                offer(self.random.sample(again, len(again)))

        for start in range(0, len(messages), batch):
            self.at(0, lambda some=messages[start : start + batch]: offer(some))

    def deliver(self, address, bodies, tokens, waits=False):
        """One call to a target. Returns each entry's error."""
        scheduler, target = self.scheduler, self.targets[address]
        scheduler.travel(0)
        self._calls_waited_for += waits
        lost, errors = scheduler.happens("lost_reply"), []
        for body, token in zip(bodies, tokens, strict=True):
            error = "InternalError" if scheduler.happens("refused_entry") else target.answer(body, self.now)
            if waits and not error and body in target.throws:
                error = "Unhandled"
            target.calls.append(Call(self.now, body, error, token))
            self.on_call(target, target.calls[-1], lost)
            errors.append(error)
        if lost:
            raise ReadTimeoutError(endpoint_url=address)
        return errors

    def fail_in_handler(self, payload, request_id=None, after=0):
        """Lambda gives up on an asynchronous invocation, and writes it to the DLQ."""
        request_id = request_id or next(self.request_ids)
        message = replace(
            destination_record(payload, request_id=request_id, errorType="KeyError"), id=request_id
        )

        def arrive():
            self.on_return(message)
            self.dead_letter([message])

        self.at(after, arrive)

    def _sleep(self, seconds):
        self.sleeps.append(seconds)
        self.scheduler.sleep(seconds)

    def _every_minute(self):
        while True:
            self.scheduler.spawn(self._sweep, timeout=60)
            self.scheduler.sleep(60)

    def _sweep(self):
        if self.alerts is None:
            lanes.start_due_lanes(self.services, Overview.read(self.ledger))
            return
        retention = SimpleNamespace(expire=lambda now: None, remove_orphans=lambda regions, now: None)
        try:
            run.sweep(self.services, {MAIN_CHANNEL: self._publish}, self._measure, retention)
        except* Outage:
            pass

    def _measure(self, rules, minutes):
        return {rule: metrics for rule in rules if (metrics := self.metrics(rule, minutes))}

    def _publish(self, due):
        alert = alert_text.compose(due, Names())

        def arrive():
            self.on_alert(due, alert)
            self.alerts.append(alert)

        self.scheduler.call("publish", arrive)

    def _nudge_alerts(self):
        def invoke():
            channels = {MAIN_CHANNEL: self._publish}
            alerts.send_due(self.services, Overview.read(self.ledger), channels, early=True)

        if self.alerts is not None and not self.scheduler.happens("lost_nudge"):
            self.scheduler.spawn(invoke, self.random.uniform(0.02, 0.3), 60)

    def _nudge(self, lane):
        def invoke():
            target_client = AwsTargetClient(lambda: self._clients, self.clock, self._parallel_map)
            dispatch(self.services, lane, lambda queue, target: target_client, getcurrent().deadline)

        if not self.scheduler.happens("lost_nudge"):
            self.scheduler.spawn(invoke, self.random.uniform(0.02, 0.3), limits.DISPATCH_TIMEOUT)

    def _parallel_map(self, call, inputs, while_waiting=None):
        self.scheduler.sleep(0.02)
        before = self._calls_waited_for
        results = [call(each) for each in inputs]
        ends_at = self.now + (self.targets[FUNCTION].runs_for if self._calls_waited_for > before else 0)
        while while_waiting and self.now < ends_at:
            self.scheduler.sleep(min(5, ends_at - self.now))
            while_waiting()
        return results


class _Clients:
    """Stands in for the botocore clients of SQS, Lambda and EventBridge."""

    timeout, call_budget = 20, None
    meta = SimpleNamespace(endpoint_url="")

    def __init__(self, simulation):
        self._simulation = simulation

    def __call__(self, service, region=""):
        return self

    def with_timeout(self, timeout):
        assert timeout > self._simulation.targets[FUNCTION].runs_for
        return self

    def get_function_configuration(self, FunctionName):
        return self._simulation.targets[FunctionName].function

    def describe_rule(self, Name, **_):
        simulation, rule = self._simulation, arn("events", f"rule/shop/{Name}")
        simulation.scheduler.travel()
        is_enabled = simulation.enabled and rule not in simulation.disabled_rules
        return {"Arn": rule, "State": "ENABLED" if is_enabled else "DISABLED"}

    def list_targets_by_rule(self, Rule, **_):
        has_targets = arn("events", f"rule/shop/{Rule}") not in self._simulation.rules_without_targets
        return {"Targets": list(self._simulation.listed) if has_targets else []}

    def get_queue_attributes(self, QueueUrl, AttributeNames):
        return {"Attributes": {AttributeNames[0]: self._simulation.targets[_queue(QueueUrl)].depth}}

    def send_message_batch(self, QueueUrl, Entries):
        assert 0 < len(Entries) <= 10
        bodies, tokens = (
            [entry.get(key) for entry in Entries] for key in ("MessageBody", "MessageDeduplicationId")
        )
        results = list(zip(Entries, self._simulation.deliver(_queue(QueueUrl), bodies, tokens), strict=True))
        return {
            "Successful": [{"Id": entry["Id"]} for entry, error in results if not error],
            "Failed": [
                {"Id": e["Id"], "Code": error, "SenderFault": _STATUS[error] < 500}
                for e, error in results
                if error
            ],
        }

    def invoke(self, FunctionName, InvocationType, Payload):
        FunctionName = FunctionName.removesuffix(":$LATEST")
        simulation, payload, waits = self._simulation, Payload.decode(), InvocationType == "RequestResponse"
        request_id = next(simulation.request_ids)
        (error,) = simulation.deliver(FunctionName, [payload], [None], waits)
        if error == "Unhandled":
            return {"FunctionError": error, "Payload": io.BytesIO(b'{"errorType": "KeyError"}')}
        if error:
            headers = {"retry-after": str(self._simulation.targets[FunctionName].retry_after)}
            meta = {"HTTPStatusCode": _STATUS[error], "HTTPHeaders": headers}
            raise ClientError({"Error": {"Code": error}, "ResponseMetadata": meta}, "Invoke")
        if not waits and payload in simulation.targets[FunctionName].throws:
            simulation.fail_in_handler(payload, request_id, after=simulation.random.uniform(0, 200))
        return {"ResponseMetadata": {"RequestId": request_id}, "Payload": io.BytesIO(b"null")}


def _queue(url):
    return arn("sqs", url.rpartition("/")[2])
