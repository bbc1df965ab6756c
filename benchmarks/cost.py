"""What an idle deployment costs: the resources of its templates and an idle sweep, at AWS's prices."""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.handlers import SQS_REQUEST, dollars
from benchmarks.support import bed

MINUTES = 30 * 24 * 60
# US dollars a month in us-east-1. An idle mapping keeps five long polls of 20 seconds open.
MONTHLY = {
    "AWS::CloudWatch::Dashboard": 3.00,
    "AWS::CloudWatch::Alarm": 0.10,
    "AWS::Lambda::EventSourceMapping": 5 * 3 * MINUTES * SQS_REQUEST,
}
CUSTOM_METRIC = 0.30  # Only the heartbeat is sent while nothing happens.


def resources(environment, rules):
    """By stack and type, for an app with one stack of so many protected rules."""
    with tempfile.TemporaryDirectory() as folder:
        bed.run([sys.executable, "-m", "benchmarks.support.app", folder, str(rules), "1"], environment)
        templates = {
            path.name: json.loads(path.read_bytes()) for path in Path(folder).glob("*.template.json")
        }
    return {
        name.removesuffix(".template.json"): Counter(each["Type"] for each in template["Resources"].values())
        for name, template in templates.items()
    }


def price(types):
    return sum(types[each] * monthly for each, monthly in MONTHLY.items())


def rows():
    with bed.ledger() as environment:
        one_rule, two_rules = resources(environment, 1), resources(environment, 2)
        sweep = bed.handle(environment, "sweep")
    own = one_rule["Redrive"]
    dashboard, alarms, polling = (own[each] * monthly for each, monthly in MONTHLY.items())
    parts = {
        "The dashboard": dashboard,
        f"{own['AWS::CloudWatch::Alarm']} alarms, and the `Heartbeat` metric": alarms + CUSTOM_METRIC,
        "The sweep: its runs, reads and logs": dollars(sweep, 0.5) / sweep["invocations"] * MINUTES,
        "Lambda's polling of the drill's DLQ": polling,
    }
    rule = price(two_rules["Team0"]) - price(one_rule["Team0"])
    yield from parts.items()
    yield "**A deployment**", sum(parts.values())
    yield "Each DLQ: its alarm, and Lambda's polling", price(one_rule["Team0"]) - rule
    yield "Each protected or adopted rule: its alarms", rule


def main():
    bed.table("When idle", ("Item", "A month"), ((item, f"${cost:.2f}") for item, cost in rows()))
