"""Apps that use every option, and the ordinary edits to them. They use only what 0.1.0 had.

To keep a release's templates, run this with that release's `redrive` and `infra` first on the path:
python -m tests.cdk.updates.apps FOLDER
"""

import json
import sys
import tempfile
from pathlib import Path

import aws_cdk as cdk
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_kms as kms
from aws_cdk import aws_scheduler as scheduler
from aws_cdk import aws_scheduler_targets as scheduled
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sns_subscriptions as subscriptions
from aws_cdk import aws_sqs as sqs

import infra
from redrive.cdk import Triage
from tests.cdk.deployed import HERE, arn, function, rule

KEPT_QUEUES = 'queues = ["redrive-default--shop-d00aae6b", "redrive-default--rules"]'


def settings(folder, text):
    (folder / "redrive.toml").write_text(text)
    return folder / "redrive.toml"


def team(app, folder, *, own_dlq=False, function_retries=None, extra=False, reattach=False, **options):
    """Every type of source, in an app that knows the deployment only by name."""
    stack = cdk.Stack(app, "Shop", env=HERE)
    config = settings(folder, f"[reattach]\n{KEPT_QUEUES}" if reattach else "")
    triage = Triage.from_name(stack, "Triage", config=config)
    retries = options.pop("retry_attempts", None)
    if options.pop("key", False):
        options["encryption_key"] = kms.Key(stack, "Key")
    own = sqs.Queue(stack, "Own", queue_name="own", visibility_timeout=cdk.Duration.minutes(5))
    shared = triage.protect(events.EventBus(stack, "Bus", event_bus_name="shop"), **options)
    assert shared.node.path.startswith("Shop/redrive-default/")
    if own_dlq:
        options["dead_letter_queue"] = own

    def handler(name):
        return function(stack, name, retry_attempts=function_retries)

    orders = rule(stack, "Orders", targets.LambdaFunction(handler("charge")), rule_name="orders")
    live = handler("bill").add_alias("live", retry_attempts=function_retries)
    if extra:
        triage.protect(rule(stack, "Another", targets.LambdaFunction(live)), **options)
    orders.add_target(targets.LambdaFunction(live))
    orders.add_target(targets.LambdaFunction(handler("audit").current_version))
    secret = cdk.SecretValue.secrets_manager("partner")
    connection = events.Connection(stack, "Login", authorization=events.Authorization.api_key("key", secret))
    partner = events.ApiDestination(stack, "Partner", connection=connection, endpoint="https://example.com/")
    orders.add_target(targets.ApiDestination(partner))
    triage.protect(orders, retry_attempts=retries, **options)
    triage.protect(handler("resize"), **options)
    daily = scheduler.ScheduleExpression.rate(cdk.Duration.days(1))
    report = scheduled.LambdaInvoke(handler("report"))
    triage.protect(scheduler.Schedule(stack, "Nightly", schedule=daily, target=report), **options)
    triage.protect(sqs.Queue(stack, "Work"), max_receive_count=3, **options)
    triage.protect(sqs.Queue(stack, "Ordered", fifo=True))
    news = sns.Topic(stack, "News").add_subscription(subscriptions.LambdaSubscription(handler("read")))
    triage.protect(news, **options)


def whole(app, folder, *, more="", role=False, group=False, own_dlq=False, adopted=True):
    """A deployment with a key, adopted queues and rules, and a rule whose function is in a third stack."""
    queue = f"""
        [[queue]]
        arn = "{arn("sqs", "legacy")}"
        rules = ["{arn("events", "rule/legacy")}"]
        function = "{arn("lambda", "function:legacy")}"
        {f'role = "{arn("iam", "role/own")}"' if role else ""}
    """
    text = f"""
        {more}
        [alerts]
        email = ["oncall@example.com"]
        {queue if adopted else ""}
        [[rule]]
        name = "nightly"
        schedule = "rate(1 day)"
        target = [{{ arn = "{arn("sqs", "orders")}" }}]
        {'group = "batch"' if group else ""}
    """
    home, shop = cdk.Stack(app, "Redrive", env=HERE), cdk.Stack(app, "Shop", env=HERE)
    triage = Triage(home, "Triage", config=settings(folder, text), encryption_key=kms.Key(home, "Key"))
    charge = function(cdk.Stack(app, "Functions", env=HERE), "charge")
    own = sqs.Queue(shop, "Own", visibility_timeout=cdk.Duration.minutes(5))
    triage.protect(sqs.Queue(shop, "Work"))
    orders = rule(shop, "Orders", targets.LambdaFunction(charge), rule_name="orders")
    triage.protect(orders, dead_letter_queue=own if own_dlq else None)
    if not adopted:
        legacy = sqs.Queue.from_queue_arn(home, "Legacy", arn("sqs", "legacy"))
        jobs = sqs.Queue(home, "Jobs", removal_policy=cdk.RemovalPolicy.RETAIN)
        triage.protect(jobs, dead_letter_queue=legacy)


def abroad(app, folder, *, more=""):
    """Payloads in another region, and a topic of the user's."""
    text = f"""
        {more}
        [residency]
        allowed_regions = ["eu-west-1"]
        [alerts]
        topic_arn = "{arn("sns", "oncall")}"
        email = ["oncall@example.com"]
    """
    Triage(cdk.Stack(app, "Redrive", env=HERE), "Triage", config=settings(folder, text), name="prod")


def sample(app, folder):
    infra.build(app, None)


APPS = {
    "sample": (sample, {}),
    "team": (team, {}),
    "team-function-retries": (team, {"function_retries": 1}),
    "team-own-dlq": (team, {"own_dlq": True}),
    "team-reattached": (team, {"reattach": True}),
    "team-options": (team, {"key": True, "alarms": False, "retry_attempts": 3, "extra": True}),
    "whole": (whole, {}),
    "whole-reattached": (whole, {"more": f"[reattach]\nledger = true\n{KEPT_QUEUES}"}),
    "whole-moved": (whole, {"role": True, "group": True, "own_dlq": True}),
    "whole-unadopted": (whole, {"adopted": False}),
    "abroad": (abroad, {}),
    "abroad-reattached": (abroad, {"more": '[reattach]\nledger = true\npayload_regions = ["eu-west-1"]'}),
}


def synthesize(name):
    build, options = APPS[name]
    with tempfile.TemporaryDirectory() as folder:
        app = cdk.App(outdir=f"{folder}/cdk.out")
        build(app, Path(folder), **options)
        return {stack.stack_name: stack.template for stack in app.synth().stacks}


if __name__ == "__main__":
    for name in APPS:
        Path(sys.argv[1], f"{name}.json").write_text(
            json.dumps(synthesize(name), separators=(",", ":")) + "\n"
        )
