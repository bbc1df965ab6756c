"""The sweep's calls are bounded however many incidents are open, and its duties cannot starve each other."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from random import Random
from types import SimpleNamespace

import pytest

from redrive.core.config.schema import Config
from redrive.core.incidents.alert_state import AlertCondition
from redrive.core.incidents.channels import MAIN_CHANNEL
from redrive.core.letters.change import Change
from redrive.flows.ports import Clock, Services
from redrive.flows.sweep.run import sweep
from redrive.presentation.commands import describe_selection
from tests.simulation.memory import MemoryLedger
from tests.simulation.scheduler import START
from tests.support.messages import arn, dead_letter, event, letter_of

INCIDENTS = 600


class Deployment:
    def __init__(self, code, count=INCIDENTS):
        self.now, self.calls, self.alerts, self.measured = START, Counter(), [], []
        ledger = MemoryLedger(lambda name, effect: self.calls.update([name]) or effect(), lambda: self.now)
        messages = (
            dead_letter(
                code, body=event(at=START), target=arn("sqs", f"q{n}"), rule=arn("events", f"rule/r{n % 9}")
            )
            for n in range(count)
        )
        ledger.commit([Change(None, letter_of(each, now=START)) for each in messages])
        self.nudges = SimpleNamespace(dispatch=lambda lane: None)
        self.retention = SimpleNamespace(expire=lambda now: None, remove_orphans=lambda regions, now: None)
        self.publish = self.alerts.extend
        self.services = Services(
            Config(),
            ledger,
            self.nudges,
            lambda *_, **__: None,
            describe_selection,
            Clock(lambda: self.now),
            Random(0),
        )

    def measure(self, rules, minutes):
        self.measured.append(rules)
        return {}

    def sweep(self, times=1):
        self.calls.clear()
        for _ in range(times):
            self.now += 60
            sweep(self.services, {MAIN_CHANNEL: self.publish}, self.measure, self.retention)
        return self.calls


@pytest.mark.parametrize("code", ["THROTTLING", "NO_PERMISSIONS"])
def test_incidents_that_have_not_changed_are_not_written(code):
    deployment = Deployment(code)
    deployment.sweep(20)
    calls = deployment.sweep(10)
    assert calls["write"] == 0
    assert calls["query"] <= INCIDENTS / 4


def test_each_rules_metrics_are_read_once_in_three_minutes_and_together():
    deployment = Deployment("NO_PERMISSIONS")
    deployment.sweep(10)
    deployment.measured.clear()
    deployment.sweep(3)
    assert len(deployment.measured) <= 3
    assert sorted(rule for rules in deployment.measured for rule in rules) == [
        arn("events", f"rule/r{n}") for n in range(9)
    ]


def test_when_every_incident_nears_its_age_limit_each_is_told_without_all_being_read_at_once():
    deployment = Deployment("THROTTLING")
    deployment.sweep(15)
    deployment.now += 20 * 3600
    assert max(deployment.sweep()["query"] for _ in range(INCIDENTS // 150)) <= 150
    told = {each.incident.id for each in deployment.alerts if AlertCondition.EXPIRING in each.conditions}
    assert len(told) == INCIDENTS


def test_alerts_and_expiry_go_on_while_starting_dispatch_hangs_and_the_reverse():
    deployment = Deployment("THROTTLING", 1)
    deployment.sweep()
    deployment.now += 3600
    meeting = threading.Barrier(3, timeout=30)
    deployment.nudges.dispatch = deployment.publish = deployment.retention.expire = lambda _: meeting.wait()
    with ThreadPoolExecutor(16) as pool:
        deployment.services = replace(deployment.services, parallel_map=pool.map)
        assert deployment.sweep()["write"] == 2  # The alert's claim and its record.
