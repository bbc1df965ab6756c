"""Each role's calls are recorded from the real handlers and commands, and put to its synthesized policy.

A new call fails this twice: until the tour below reaches it, and until its role is granted it.
"""

import io
import json
import os
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import aws_cdk as cdk
import boto3
import pytest
from aws_cdk import aws_events as events
from aws_cdk import aws_scheduler as scheduler
from aws_cdk import aws_sns as sns
from botocore.exceptions import ClientError

from lambdas import dispatch, sweep, triage
from redrive.audit.iam import policies
from redrive.aws.clients import Clients
from redrive.aws.operator import forecasts
from redrive.aws.operator.deployment import Deployment
from redrive.aws.operator.drill import AwsDrillResources
from redrive.cdk import Triage
from redrive.core.config import load
from redrive.core.deployment.drills import DrillNames
from tests.aws.delivery.cases import CASES, TEXT
from tests.cdk import deployed as cfn
from tests.cdk.iam import calls
from tests.support.account import BUCKET, NAMES
from tests.support.messages import (
    ACCOUNT,
    DLQ,
    FUNCTION,
    QUEUE,
    REGION,
    SIBLING,
    arn,
    dead_letter,
    denial,
    destination_record,
    event,
    lambda_record,
    message,
)

DAY = 86400
PEOPLE = ("viewer", "payload-reader", "operator")
SETTINGS = f"""
[[target]]
match = "{SIBLING}"
dedupe_key = "id"
auto_release = true

[[team]]
name = "shop"
targets = "{SIBLING}"
slack_secret = "shop/slack"
"""


def protect_one_of_everything(stack, deployment):
    key = events.Authorization.api_key("x-key", cdk.SecretValue.secrets_manager("crm"))
    connection = events.Connection(stack, "Login", authorization=key)
    destination = events.ApiDestination(stack, "Crm", connection=connection, endpoint="https://crm.test")
    definitions = {
        "ecs": {"ecs_parameters": {"taskDefinitionArn": "report:3"}},
        "batch": {"batch_parameters": {"jobDefinition": "report:3", "jobName": "report"}},
    }
    for name, case in CASES.items():
        address = destination.api_destination_arn if name == "api-destination" else case.arn()
        target = events.CfnRule.TargetProperty(id=name, arn=address, **definitions.get(name, {}))
        deployment.protect(events.CfnRule(stack, name, targets=[target]), alarms=False)
    times = {"schedule_expression": "rate(1 day)", "flexible_time_window": {"mode": "OFF"}}
    target = {"arn": QUEUE, "roleArn": arn("iam", "role/scheduler", region="")}
    deployment.protect(scheduler.CfnSchedule(stack, "Nightly", target=target, **times))
    topic = sns.Topic(stack, "News").topic_arn
    deployment.protect(sns.CfnSubscription(stack, "Reader", topic_arn=topic, protocol="sqs", endpoint=QUEUE))


@pytest.fixture(scope="module")
def granted(tmp_path_factory):
    """Each role's policy, as JSON."""
    folder = tmp_path_factory.mktemp("app")
    (config := folder / "redrive.toml").write_text(
        f'[alerts]\ntopic_arn = "{cfn.arn("sns", "alerts")}"{SETTINGS}'
    )
    app = cdk.App(outdir=str(folder / "cdk.out"))
    deployment = Triage(cdk.Stack(app, "Redrive"), "Triage", config=config)
    protect_one_of_everything(cdk.Stack(app, "Shop"), deployment)
    deployed = cfn.Deployed(app)
    documents = {"delivery": deployed.delivery_policy("Shop")}
    for function in ("triage", "dispatch", "sweep"):
        documents[function] = deployed.role_policy("Redrive", NAMES.function_role(function, cfn.REGION))
    for person in PEOPLE:
        name = NAMES.policy(person, cfn.REGION)
        documents[person] = deployed.one("Redrive", "AWS::IAM::ManagedPolicy", ManagedPolicyName=name)[
            "PolicyDocument"
        ]
    return {
        role: json.dumps(document).replace(cfn.ACCOUNT, ACCOUNT).replace(cfn.REGION, REGION)
        for role, document in documents.items()
    }


class Tour:
    """Takes a deployment through all that it does, each step under the role that would take it."""

    def __init__(self, account, monkeypatch):
        self.account, self.recorder = account, calls.Recorder(monkeypatch)
        for role, module in {"triage": triage, "dispatch": dispatch, "sweep": sweep}.items():
            monkeypatch.setattr(module, "handler", self.recorder.acting_as(role)(module.handler))
        monkeypatch.setattr(forecasts, "_LANES_AT_ONCE", 1)  # So that one role acts at a time.
        account.dispatch_answers = dispatch.handler
        account.configure(SETTINGS)
        delivery = {
            "role": arn("iam", f"role{NAMES.path}shop", region=""),
            "relay": arn("states", "stateMachine:relay"),
        }
        parameter = NAMES.role_parameter(ACCOUNT, DLQ.rpartition(":")[2])
        boto3.client("ssm").put_parameter(Name=parameter, Value=json.dumps(delivery), Overwrite=True)

    def command(self, person, *arguments):
        with self.recorder.acting_as(person):
            return self.account.records(*arguments)

    def job(self, *arguments):
        (job,) = self.command("operator", *arguments, "--yes", "--no-wait")
        self.account.sweep()
        return job["id"]

    def letters_arrive(self):
        """Small and large, to deliver and to hold, and one of them twice."""
        large = {"scan": os.urandom(20_000).hex()}
        held = dead_letter("NO_PERMISSIONS", denial(), body=event(large))
        gone = dead_letter("NO_RESOURCE", target=arn("sqs", "gone"))
        self.account.triage(held, dead_letter(body=event(large), target=SIBLING), dead_letter(target=SIBLING))
        self.account.sweep()
        self.account.triage(held, gone, dead_letter("NO_PERMISSIONS", denial(), target=SIBLING))
        self.account.triage(*(dead_letter("INVALID_JSON") for _ in range(3)))
        self.account.sweep()

    def a_rule_looks_mended(self):
        def measured(operation, request, call):
            if operation != "GetMetricData":
                return call()
            minutes = [request["StartTime"] + timedelta(minutes=n) for n in range(10)]
            results = []
            for query in request["MetricDataQueries"]:
                each_minute = 1 if query["Id"].startswith("triggered") else 2  # The rule has two targets.
                results.append(
                    {"Id": query["Id"], "Timestamps": minutes, "Values": [each_minute] * len(minutes)}
                )
            return {"MetricDataResults": results}

        self.account.intercept = measured
        self.account.clock.shift(1800)
        self.account.wait(3)
        assert self.command("viewer", "list", "--jobs"), "auto_release starts one"

    def people_look(self):
        def in_pages(operation, request, call):
            request |= {"Limit": 2} if operation == "Query" else {}
            return call()

        with patch.object(self.account, "intercept", in_pages):
            self.command("viewer", "status")
        with patch.dict(os.environ, REDRIVE_DEPLOYMENT=""):  # So that it looks for the deployments.
            self.command("viewer", "status")
        self.command("viewer", "list", "--jobs")
        (letter, *_) = self.command("viewer", "list", "--state", "held")
        self.command("payload-reader", "show", letter["id"][:8])
        self.command("payload-reader", "list", "--contains", "scan")
        self.command("payload-reader", "export", "held.jsonl", "--state", "held")
        self.command("operator", "show", self.command("viewer", "list", "--cause", "missing")[0]["incident"])
        with self.recorder.acting_as("payload-reader"):  # As a search does where the index is in doubt.
            list(Deployment(Clients(), NAMES, load.parse(b"")).ledger.all_entries())

    def an_operator_acts(self):
        self.command("operator", "pause", "fulfilment", "--yes")
        self.command("operator", "resume", "--yes")
        self.command("operator", "limit", "fulfilment", "--rate", "1", "--yes")
        self.command("operator", "limit", "fulfilment", "--off", "--yes")
        self.command(
            "operator", "mute", self.command("viewer", "list")[0]["incident"], "--for", "2h", "--yes"
        )
        Path("fix.json").write_text('[{"op": "add", "path": "/detail/mended", "value": true}]')
        self.command("viewer", "show", self.job("retry", "--cause", "denied", "--patch", "fix.json"))
        self.account.add_function()
        with self.recorder.acting_as("operator"):  # Only the preview, since nobody says yes.
            self.account.redrive("retry", "--cause", "missing", "--to", FUNCTION)
        self.job("retry", "--cause", "missing", "--to", QUEUE)
        self.job("discard", "--state", "parked", "--limit", "2")
        self.job("restore", "--limit", "1")
        self.job("erase", "--cause", "denied")
        Path("log.jsonl").write_text(json.dumps(lambda_record(dead_letter())))
        self.job("import", "log.jsonl", "--queue", DLQ)
        (job,) = self.command("operator", "discard", "--state", "parked", "--yes", "--no-wait")
        with patch("redrive.cli.job_runner.watch"):  # Nothing would run the job meanwhile.
            self.command("operator", "cancel", job["id"], "--yes")
        self.account.sweep()

    def an_operator_drills(self):
        names = DrillNames(NAMES)
        self.account.events.create_event_bus(Name=names.bus)
        for queue in (names.dlq, names.target, names.witness):
            self.account.create_queue(queue)
            self.account.sqs.send_message(QueueUrl=queue, MessageBody="drill")
        with self.recorder.acting_as("operator"):
            drill = AwsDrillResources(Deployment(Clients(), NAMES, load.parse(b"")))
            drill.publish()
            for queue in (drill.target, drill.witness):
                drill.take(queue, "drill")

    def time_passes(self):
        self.account.s3.put_object(Bucket=BUCKET, Key=f"letters/{'0' * 32}/orphan", Body=b"")
        for days in (31, 8):
            self.account.clock.shift(days * DAY)
            self.account.sweep()

    def every_target_and_origin_is_delivered_to(self):
        account, answers = self.account, {}
        account.wipe()
        topic = account.sns.create_topic(Name="news")["TopicArn"]
        subscription = account.sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=QUEUE)[
            "SubscriptionArn"
        ]
        for case in CASES.values():
            answers |= case.look_ups(case.arn()) | {case.operation: case.accept}
        targets = [{"Id": name, "Arn": case.arn(), **case.parameters} for name, case in CASES.items()]

        def create_log_stream(request):
            answers["PutLogEvents"] = CASES["logs"].accept

        def no_log_stream(request):
            raise ClientError({"Error": {"Code": "ResourceNotFoundException"}}, "PutLogEvents")

        answers |= {"PutLogEvents": no_log_stream, "CreateLogStream": create_log_stream}
        answers["Invoke"] = lambda request: CASES["lambda"].accept(request) | {"Payload": io.BytesIO()}
        answers["ListTargetsByRule"] = lambda request: {"Targets": targets}
        account.intercept = lambda name, request, call: answers[name](request) if name in answers else call()
        schedule = {"SCHEDULE_ARN": arn("scheduler", "schedule/default/nightly"), "TARGET_ARN": QUEUE}
        notification = {"Type": "Notification", "TopicArn": topic, "MessageId": "1", "Message": "{}"}
        account.triage(
            *(
                dead_letter("INVALID_PARAMETER", body=case.body(TEXT), target=case.arn())
                for case in CASES.values()
            ),
            destination_record("{}", errorType="KeyError"),
            message(json.dumps({"MessageBody": "{}"}), schedule | {"ERROR_CODE": "RequestThrottled"}),
            message(
                json.dumps(
                    notification | {"UnsubscribeURL": f"https://sns.test/?SubscriptionArn={subscription}"}
                )
            ),
        )
        # Enough incidents, with those, for the sweep to write its records in a transaction.
        account.triage(*(dead_letter("NO_RESOURCE", target=arn("sqs", f"gone-{n}")) for n in range(4)))
        self.job("retry", "--state", "parked")


def is_granted(policy, need):
    request = policies.IamRequest(("*",), need.action, need.resource, dict(need.context))
    admits = policies.read([policy], request).admits
    # A delivery role's conditions are about its resources, which are not asked here.
    return admits is True if need.resource else admits is not False


def test_each_role_is_granted_every_call_that_its_code_makes(granted, account, monkeypatch):
    tour = Tour(account, monkeypatch)

    tour.letters_arrive()
    tour.a_rule_looks_mended()
    tour.people_look()
    tour.an_operator_acts()
    tour.an_operator_drills()
    tour.time_passes()
    tour.every_target_and_origin_is_delivered_to()

    needs = tour.recorder.needs
    assert {need.role for need in needs} == set(granted)
    refused = {need[:3] for need in needs if not is_granted(granted[need.role], need)}
    # The judge can say no: each person needs something that the policy before theirs lacks.
    for lesser, person in pairwise(PEOPLE):
        assert not all(is_granted(granted[lesser], need) for need in needs if need.role == person)
    unreached = set(calls.sites()) - tour.recorder.sites
    assert not refused | unreached, "\n".join(map(str, sorted(refused) + sorted(unreached)))
