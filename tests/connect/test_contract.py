"""Every form makes what protect() makes."""

import json
import re
from pathlib import Path

import aws_cdk as cdk
import pytest
from aws_cdk import aws_ecs as ecs
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs
from aws_cdk import aws_sqs as sqs
from aws_cdk import aws_stepfunctions as sfn
from jsii import implements

from redrive.cdk import Triage
from redrive.connect import formats
from redrive.core.target_types import DELIVERABLE_TYPES, TargetType, target_type_of
from tests.cdk.deployed import ACCOUNT, HERE, REGION, arn, function, lint, listed, rule
from tests.connect import cloudformation, estate, terraform, typescript
from tests.connect.cloudformation import STACK, Stack

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("typescript")]

PATTERN = {"source": ["shop"]}
WILDCARDS = [arn("lambda", "function:*"), arn("lambda", "function:redrive-prod-triag?"), arn("sqs", "*--*")]
OWN_FUNCTIONS = [
    f"redrive-prod-{name}{end}" for name in ("triage", "dispatch", "sweep") for end in ("", ":*")
]
DENIED = {
    ("Deny", "null", action, resource, "", "", "")
    for action in ("lambda:InvokeFunction", "sqs:SendMessage")
    for resource in (
        *(arn("lambda", f"function:{each}") for each in OWN_FUNCTIONS),
        arn("sqs", "redrive-prod--*"),
    )
}


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    given = {
        "env": {"account": ACCOUNT, "region": REGION},
        "key": estate.KEY,
        "targets": estate.IMPORTED,
        "destination": estate.DESTINATION,
        "cluster": estate.TASK["arn"],
        "roles": estate.ROLES,
        "job": estate.JOB,
        "wildcards": WILDCARDS,
    }
    source = Path(__file__).with_name("apps.ts").read_text()
    return json.loads(typescript.run(tmp_path_factory.mktemp("typescript"), source, json.dumps(given)))


def of_typescript(outcome):
    assert "error" not in outcome
    return Stack(outcome["templates"][STACK], outcome["templates"])


def of_python(build, tmp_path):
    app = cdk.App(outdir=str(tmp_path))
    stack = cdk.Stack(app, STACK, env=HERE)
    build(stack, Triage.from_name(stack, "Triage", "prod"))
    templates = {each.stack_name: each.template for each in app.synth().stacks}
    return Stack(templates[STACK], templates)


def of_template(**parameters):
    return Stack(cloudformation.load(formats.render("cloudformation")), **parameters)


def of_module(**variables):
    return Stack(terraform.as_template(terraform.Module(formats.render("terraform"), **variables)))


def every_type(stack, triage):
    options = {"team": "payments", "encryption_key": kms.Key.from_key_arn(stack, "Key", estate.KEY)}
    task_role, execution_role = estate.ROLES
    task = ecs.CfnTaskDefinition(
        stack, "Task", family="ship", task_role_arn=task_role, execution_role_arn=execution_role
    )
    arns = [function(stack, "charge").function_arn, *estate.IMPORTED]
    plain = [{"id": f"t{n}", "arn": each} for n, each in enumerate(arns)]
    job = {"jobDefinition": estate.JOB["definition"], "jobName": "ship"}
    work = [
        {"id": "task", "arn": estate.TASK["arn"], "ecsParameters": {"taskDefinitionArn": task.ref}},
        {"id": "job", "arn": estate.JOB["arn"], "batchParameters": job},
    ]
    orders = events.CfnRule(
        stack, "Orders", name="orders", event_bus_name="shop", event_pattern=PATTERN, targets=plain
    )
    triage.protect(orders, api_destinations=[estate.DESTINATION], **options)
    triage.protect(events.CfnRule(stack, "Work", name="work", event_pattern=PATTERN, targets=work), **options)


def one_queue(stack, triage):
    only = {"id": "only", "arn": estate.IMPORTED[0]}
    triage.protect(events.CfnRule(stack, "Work", name="work", event_pattern=PATTERN, targets=[only]))


def defined(stack, triage):
    @implements(events.IRuleTarget)
    class ByArn:
        def __init__(self, arn):
            self.arn = arn

        def bind(self, rule, id=None):
            return events.RuleTargetConfig(arn=self.arn)

    shared = cdk.Stack(stack.node.scope, "Shared", env=HERE)
    bus = events.EventBus(stack, "Bus", event_bus_name="shop")
    first, other = (rule(stack, id, event_bus=bus) for id in ("Rule", "Other"))
    triage.protect(
        first, retry_attempts=3, max_event_age=cdk.Duration.hours(2), encryption_key=kms.Key(stack, "Key")
    )
    triage.protect(other)
    api_key = events.Authorization.api_key("key", cdk.SecretValue.secrets_manager("crm"))
    connection = events.Connection(stack, "Connection", authorization=api_key)
    body = sfn.DefinitionBody.from_chainable(sfn.Pass(stack, "Pass"))
    crm = events.ApiDestination(stack, "Crm", connection=connection, endpoint="https://crm.example.com/*?v=2")
    first.add_target(ByArn(sqs.Queue(shared, "Plain", queue_name="plain").queue_arn))
    first.add_target(targets.LambdaFunction(function(stack, "charge", retry_attempts=1)))
    first.add_target(targets.LambdaFunction(function(stack, "refund").add_alias("live")))
    first.add_target(targets.EventBus(events.EventBus(stack, "Central", event_bus_name="central")))
    other.add_target(targets.SfnStateMachine(sfn.StateMachine(stack, "Machine", definition_body=body)))
    other.add_target(targets.ApiDestination(crm))
    other.add_target(ByArn(logs.LogGroup(stack, "Group", log_group_name="audit").log_group_arn))


def rights(document):
    """Each effect, principal, action, resource and condition, however they are grouped."""
    return {
        (each["Effect"], json.dumps(each.get("Principal")), action, resource, *condition)
        for each in document["Statement"]
        for action in listed(each["Action"])
        for resource in listed(each.get("Resource", ""))
        for condition in conditions(each)
    }


def conditions(statement):
    [(operator, test)] = statement.get("Condition", {"": {"": ""}}).items()
    [(key, values)] = test.items()
    return [(operator, key, value) for value in listed(values)]


class Made:
    """What a stack makes of the contract, with a placeholder for each name that may differ."""

    def __init__(self, stack):
        self.stack, delivery = stack, stack.delivery(STACK)
        self.queue = stack.dlq(STACK).rpartition(":")[2]
        self._placeholders = {
            delivery["role"]: "ROLE",
            delivery.get("relay", "RELAY"): "RELAY",
            self.queue: "QUEUE",
        }
        [queue] = (each for each in stack.resources(STACK, "AWS::SQS::Queue") if self._is_dlq(each))
        self.parts = {
            "queue": stack.value(STACK, queue["Properties"]) | {"DeletionPolicy": queue["DeletionPolicy"]},
            "queue's policy": stack.one(STACK, "AWS::SQS::QueuePolicy", Queues=[self.queue])[
                "PolicyDocument"
            ],
            "mapping": stack.one(STACK, "AWS::Lambda::EventSourceMapping"),
            "parameter": stack.one(STACK, "AWS::SSM::Parameter") | {"Value": delivery},
            **self._role("delivery", delivery["role"]),
            **(self._relay() if "relay" in delivery else {}),
        }
        self.parts = json.loads(
            self._plain(self.parts), object_hook=lambda node: rights(node) if "Statement" in node else node
        )
        self.parts["alarms"] = sorted(map(self._alarm, stack.all(STACK, "AWS::CloudWatch::Alarm")))

    def _is_dlq(self, queue):
        return self.stack.value(STACK, queue.get("Properties", {})).get("QueueName") == self.queue

    def _role(self, part, role_arn):
        [role] = (
            self.stack.value(STACK, each["Properties"])
            for id, each in self.stack.templates[STACK]["Resources"].items()
            if each["Type"] == "AWS::IAM::Role"
            and self.stack.value(STACK, {"Fn::GetAtt": [id, "Arn"]}) == role_arn
        )
        role.pop("RoleName", None)
        return {
            f"{part} role": role,
            f"{part} rights": self.stack.role_policy(STACK, role_arn.rpartition("/")[2]),
        }

    def _relay(self):
        machine = self.stack.one(STACK, "AWS::StepFunctions::StateMachine", StateMachineType="EXPRESS")
        partition = machine.get("DefinitionSubstitutions", {}).get("partition", "unset")
        definition = json.loads(json.dumps(machine["Definition"]).replace("${partition}", partition))
        return {"relay": definition, **self._role("relay", machine["RoleArn"])}

    def _alarm(self, alarm):
        # The topic admits only alarms whose names begin so.
        kind = re.match("redrive-prod--(events-lost|retrying|dlq-unread)-", alarm["AlarmName"])[0]
        return self._plain(alarm | {"AlarmName": kind, "AlarmDescription": alarm["AlarmDescription"][:8]})

    def _plain(self, value):
        text = json.dumps(value, sort_keys=True)
        for name, placeholder in self._placeholders.items():
            text = text.replace(name, placeholder)
        return text


def in_effect(parts):
    """Without what a template's lists add, and no request can match."""

    def can_match(action, resource, key, value):
        if resource == "RELAY":
            return True
        service = action.partition(":")[0]
        if resource.split(":")[2] != service or resource.endswith(":3:*"):
            return False
        if key == "ecs:cluster":
            return target_type_of(value) is TargetType.ECS
        is_of_buses = action in TargetType.BUS.spec.delivery_actions
        return not is_of_buses or target_type_of(resource) is TargetType.BUS

    kept = {each for each in parts["delivery rights"] if can_match(each[2], each[3], each[5], each[6])}
    return parts | {"delivery rights": kept}


def test_the_estate_has_a_target_of_every_type():
    assert {target_type_of(each) for each in estate.TARGETS} == set(DELIVERABLE_TYPES)


def test_every_form_makes_the_same_resources_and_rights(twins, tmp_path):
    expected = Made(of_python(every_type, tmp_path)).parts
    assert len(expected["alarms"]) == 6
    assert ("Allow", "null", "iam:PassRole", estate.ROLES[0]) in {
        each[:4] for each in expected["delivery rights"]
    }

    assert Made(of_typescript(twins["everyType"])).parts == expected
    assert Made(of_module(**estate.VARIABLES)).parts == expected
    # A template cannot take an ARN apart. So it names a connection, of which no two have one name,
    # without its id, and leaves the cluster's account in the ARN of its tasks.
    connection = estate.DESTINATION["connection"]
    spelled = {
        connection: connection.replace("0a1b", "*"),
        arn("ecs", "task/work/*", account="*"): arn("ecs", "task/work/*"),
    }
    made = Made(of_template(**estate.PARAMETERS)).parts
    made["delivery rights"] -= DENIED  # Nor can it tell the * in an API's path from one among functions.
    made = in_effect(made)
    for part in ("delivery rights", "relay rights"):
        assert made.pop(part) == {tuple(spelled.get(x, x) for x in each) for each in expected.pop(part)}
    assert made == expected


def test_no_form_grants_for_a_type_of_target_that_is_absent(twins, tmp_path):
    expected = Made(of_python(one_queue, tmp_path)).parts

    assert Made(of_typescript(twins["oneQueue"])).parts == expected
    assert Made(of_module(**estate.LEAST_VARIABLES)).parts == expected
    # A template cannot tell the types, so it may use keys through services of which it may call nothing.
    made = in_effect(Made(of_template(**estate.LEAST_PARAMETERS)).parts)
    idle = made["delivery rights"] - expected["delivery rights"]
    assert {each[5:] for each in idle} == {
        ("kms:ViaService", f"{service}.{REGION}.amazonaws.com")
        for service in ("sns", "kinesis", "firehose", "logs")
    }
    assert made | {"delivery rights": made["delivery rights"] - idle} == expected


@pytest.mark.parametrize("wildcard", WILDCARDS)
def test_no_form_lets_a_wildcard_take_in_redrives_own_functions_and_queues(twins, wildcard):
    for stack in (
        of_typescript(twins[wildcard]),
        of_module(**estate.LEAST_VARIABLES | {"target_arns": [estate.IMPORTED[0], wildcard]}),
        of_template(**estate.LEAST_PARAMETERS | {"TargetArns": f"{estate.IMPORTED[0]}, {wildcard}"}),
    ):
        made = Made(stack).parts["delivery rights"]
        assert {each for each in made if each[0] == "Deny"} == DENIED
        assert wildcard in {each[3] for each in made - DENIED}


def test_the_construct_treats_what_an_app_defines_as_protect_does(twins, tmp_path):
    def changes(made):
        """What is done to the app's own resources."""
        stack = made.stack
        configs = stack.all(STACK, "AWS::Lambda::EventInvokeConfig")
        roles = [each["Role"].rpartition("/")[2] for each in stack.all(STACK, "AWS::Lambda::Function")]
        text = json.dumps(
            {
                "targets": [each["Targets"] for each in stack.all(STACK, "AWS::Events::Rule")],
                "destinations": sorted(configs, key=lambda each: each["FunctionName"]),
                "functions' rights": [sorted(rights(stack.role_policy(STACK, role))) for role in roles],
                "key": sorted(rights(stack.one(STACK, "AWS::KMS::Key")["KeyPolicy"])),
            }
        )
        return json.loads(text.replace(made.queue, "QUEUE"))

    expected, made = Made(of_python(defined, tmp_path)), Made(of_typescript(twins["defined"]))

    assert made.parts == expected.parts
    assert changes(made) == changes(expected)
    assert len(changes(made)["destinations"]) == 2
    assert twins["defined"]["warnings"] == []
    assert lint(twins["defined"]["templates"][STACK]) == []


def test_two_constructs_in_one_stack_share_no_name(twins):
    stack = of_typescript(twins["twice"])
    queues = {each["QueueName"] for each in stack.all(STACK, "AWS::SQS::Queue")}
    assert len(queues) == 2
    assert all(re.fullmatch(r"redrive-sixteen-letters1--[\w-]{1,54}", name) for name in queues)
    assert len({each["AlarmName"] for each in stack.all(STACK, "AWS::CloudWatch::Alarm")}) == 6


def test_the_construct_keeps_a_targets_own_queues_and_says_so(twins):
    stack = of_typescript(twins["ownQueue"])
    assert stack.one(STACK, "AWS::Events::Rule")["Targets"][0]["DeadLetterConfig"]["Arn"] == arn("sqs", "own")
    assert stack.all(STACK, "AWS::Lambda::EventInvokeConfig") == []
    of_function, of_target = twins["ownQueue"]["warnings"]
    assert "will not see its handler's errors" in of_function
    assert "which Redrive does not read" in of_target


@pytest.mark.parametrize(
    "app",
    [
        "overriddenTargets",
        "addedTarget",
        "overriddenArn",
        "deletedQueue",
        "overriddenName",
        "replacedTargets",
        "overriddenDestination",
    ],
)
def test_the_construct_leaves_no_rule_that_only_looks_protected(twins, app):
    assert "An override or an aspect changes" in twins[app]["error"]


def test_the_construct_lets_any_other_override_be(twins):
    stack = of_typescript(twins["overriddenInput"])
    [target] = stack.one(STACK, "AWS::Events::Rule")["Targets"]
    assert (target["InputPath"], target["DeadLetterConfig"]["Arn"]) == ("$.detail", stack.dlq(STACK))


@pytest.mark.parametrize(
    ("app", "says"),
    [
        ("badDeployment", 'The deployment is "Prod". Use at most 16 lower-case'),
        ("lateTarget", "An aspect gave this rule a target"),
        ("lateName", "An override or an aspect changes"),
        ("overriddenKey", "changes the queue's key"),
        ("secondPolicy", "Shop/Second is a second policy"),
        ("badArn", "orders is not an ARN"),
        ("anyAccount", "with its service, region and account written out"),
        ("importedRule", "takes a rule that Shop defines"),
        ("tooOld", "is 172800. EventBridge allows 60 to 86400"),
    ],
)
def test_the_construct_refuses_bad_input(twins, app, says):
    assert says in twins[app]["error"]


def test_the_construct_does_not_take_an_alias_that_is_named_by_text_for_its_function(twins):
    assert of_typescript(twins["aliasByText"]).all(STACK, "AWS::Lambda::EventInvokeConfig") == []
    (warning,) = twins["aliasByText"]["warnings"]
    assert "will not see its handler's errors" in warning


def test_the_construct_admits_a_rule_as_the_account_of_its_bus(twins):
    stack, owner = of_typescript(twins["foreignBus"]), "444455556666"
    admitted = stack.admission(STACK)["Condition"]["ArnEquals"]["aws:SourceArn"]
    assert admitted == [arn("events", "rule/central/orders", account=owner)]
    key_rights = rights(stack.one(STACK, "AWS::KMS::Key")["KeyPolicy"])
    assert {each[-1] for each in key_rights if each[-2] == "aws:SourceAccount"} == {owner}
