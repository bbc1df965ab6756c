"""What the delivery role may do to each type of target."""

import json

import aws_cdk as cdk
import cfnlint
import pytest
from aws_cdk import aws_ec2 as ec2
from aws_cdk import aws_ecs as ecs
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kinesis as kinesis
from aws_cdk import aws_kinesisfirehose as firehose
from aws_cdk import aws_kms as kms
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from aws_cdk import aws_stepfunctions as sfn

from redrive.cdk import Triage
from redrive.core.errors import InputError
from tests.cdk.deployed import REGION, Deployed, arn, grants, listed, rule

QUALIFIER = "states:StateMachineQualifier"
Target = events.CfnRule.TargetProperty


def protect_raw(triage, stack, target_arn, **parameters):
    orders = rule(stack, "Orders")
    orders.node.default_child.targets = [Target(id="Raw", arn=target_arn, **parameters)]
    return triage.protect(orders)


def on_targets(deployed):
    allowed = grants(deployed.delivery_policy("Shop"))
    return {(action, on) for action, on in allowed if ":rule/" not in on and not action.startswith("kms:")}


def key_services(deployed):
    statements = deployed.delivery_policy("Shop")["Statement"]
    conditions = (each.get("Condition", {}).get("StringEquals", {}) for each in statements)
    return {service for each in conditions for service in each.get("kms:ViaService", ())}


def statement_for(action, document):
    (found,) = (each for each in document["Statement"] if action in listed(each["Action"]))
    return found


@pytest.mark.parametrize(
    ("service", "resource", "actions"),
    [
        ("sns", "news", "Publish"),
        ("states", "stateMachine:ship", "StartExecution"),
        ("kinesis", "stream/clicks", "PutRecords"),
        ("firehose", "deliverystream/lake", "PutRecordBatch"),
        ("execute-api", "a1b2c3/prod/POST/orders/*", "Invoke"),
        ("events", "event-bus/central", "PutEvents DescribeEventBus"),
        ("codebuild", "project/site", "StartBuild"),
        ("codepipeline", "release", "StartPipelineExecution"),
        ("glue", "workflow/nightly", ""),
        ("ecs", "cluster/without-a-task-definition", ""),
    ],
)
def test_a_plain_arn_gets_the_actions_of_its_type_alone(app, stack, triage, service, resource, actions):
    target = arn(service, resource, account="222222222222")
    protect_raw(triage, stack, target)

    assert on_targets(Deployed(app)) == {(f"{service}:{action}", target) for action in actions.split()}


@pytest.mark.parametrize("suffix", ["", ":*"])
def test_a_log_group_is_granted_by_its_streams(app, stack, triage, suffix):
    protect_raw(triage, stack, arn("logs", f"log-group:/aws/events/audit{suffix}"))

    streams = arn("logs", "log-group:/aws/events/audit:*")
    assert on_targets(Deployed(app)) == {("logs:CreateLogStream", streams), ("logs:PutLogEvents", streams)}


def test_targets_that_the_app_defines_are_known_by_their_resources(app, stack, triage):
    body = sfn.DefinitionBody.from_chainable(sfn.Pass(stack, "Pass"))
    lake = firehose.DeliveryStream(
        stack, "Lake", delivery_stream_name="lake", destination=firehose.S3Bucket(s3.Bucket(stack, "Bucket"))
    )
    triage.protect(
        rule(
            stack,
            "Orders",
            targets.SnsTopic(sns.Topic(stack, "News", topic_name="news")),
            targets.SfnStateMachine(
                sfn.StateMachine(stack, "Ship", state_machine_name="ship", definition_body=body)
            ),
            targets.KinesisStream(kinesis.Stream(stack, "Clicks", stream_name="clicks")),
            targets.FirehoseDeliveryStream(lake),
            targets.EventBus(events.EventBus(stack, "Central", event_bus_name="central")),
        )
    )

    deployed = Deployed(app)

    assert on_targets(deployed) == {
        ("sns:Publish", arn("sns", "news")),
        ("states:StartExecution", arn("states", "stateMachine:ship")),
        ("kinesis:PutRecords", arn("kinesis", "stream/clicks")),
        ("firehose:PutRecordBatch", arn("firehose", "deliverystream/lake")),
        ("events:PutEvents", arn("events", "event-bus/central")),
        ("events:DescribeEventBus", arn("events", "event-bus/central")),
    }
    assert key_services(deployed) == {f"{each}.{REGION}.amazonaws.com" for each in ("kinesis", "events")}


@pytest.mark.parametrize(
    ("partition", "home", "away"),
    [("aws-cn", "cn-north-1", "cn-northwest-1"), ("aws-us-gov", "us-gov-west-1", "us-gov-east-1")],
)
def test_a_key_is_granted_in_the_targets_own_region_and_partition(app, partition, home, away):
    stack = cdk.Stack(app, "Shop", env=cdk.Environment(account="111111111111", region=home))
    protect_raw(Triage.from_name(stack, "Triage"), stack, f"arn:{partition}:sns:{away}:111111111111:news")

    deployed = Deployed(app, partition)

    assert key_services(deployed) == {f"sns.{away}.amazonaws.com", f"events.{home}.amazonaws.com"}
    assert ("kms:Decrypt", f"arn:{partition}:kms:{away}:*:key/*") in grants(deployed.delivery_policy("Shop"))
    assert "arn:aws:" not in json.dumps(deployed.templates["Shop"])


@pytest.mark.parametrize(
    "bus",
    [
        lambda stack: events.EventBus(stack, "Bus", kms_key=kms.Key(stack, "Key")),
        lambda stack: events.EventBus.from_event_bus_name(stack, "Bus", "shop"),
        lambda stack: None,
    ],
    ids=["defined", "imported", "default"],
)
def test_a_rule_can_be_read_whatever_key_its_bus_has(app, stack, triage, bus):
    triage.protect(rule(stack, "Orders", event_bus=bus(stack)))

    assert key_services(Deployed(app)) == {f"events.{REGION}.amazonaws.com"}


@pytest.mark.parametrize("key", ["none", "defined", "unknown"])
def test_a_log_group_that_may_have_a_key_is_granted_it(app, stack, triage, key):
    group = logs.LogGroup(stack, "Audit", encryption_key=kms.Key(stack, "Key") if key == "defined" else None)
    protect_raw(triage, stack, arn("logs", "log-group:audit") if key == "unknown" else group.log_group_arn)

    assert (f"logs.{REGION}.amazonaws.com" in key_services(Deployed(app))) == (key != "none")


def test_a_version_or_alias_is_granted_by_its_state_machine_and_its_qualifier(app, stack, triage):
    machine = sfn.CfnStateMachine(stack, "Ship", state_machine_name="ship", role_arn=arn("iam", "role/ship"))
    alias = sfn.CfnStateMachineAlias(stack, "Alias", name="blue")
    given = cdk.CfnParameter(stack, "Given", default=arn("states", "stateMachine:given:7"))
    reference = cdk.CfnDynamicReference(cdk.CfnDynamicReferenceService.SSM, "machine")
    addresses = [
        arn("states", "stateMachine:plain:3"),
        f"{machine.attr_arn}:live",
        alias.attr_arn,
        given.value_as_string,
        reference.to_string(),
    ]
    orders = rule(stack, "Orders")
    orders.node.default_child.targets = [Target(id=f"T{n}", arn=each) for n, each in enumerate(addresses)]
    triage.protect(orders)

    found = {
        (on, *each.get("Condition", {}).get("ForAnyValue:StringEquals", {}).get(QUALIFIER, ()))
        for each in Deployed(app).delivery_policy("Shop")["Statement"]
        if each["Action"] == "states:StartExecution"
        for on in listed(each["Resource"])
    }

    assert found == {
        (arn("states", "stateMachine:plain"), "3"),
        (arn("states", "stateMachine:ship"), "live"),
        (arn("states", "stateMachine:aliased"), "blue"),
        (arn("states", "stateMachine:given"),),
        ("{{resolve:ssm:machine}}",),
    }


@pytest.mark.parametrize("pulls_an_image", [False, True])
def test_a_task_runs_only_on_its_cluster_and_with_its_own_roles(app, stack, triage, pulls_an_image):
    def role(name):
        return iam.Role(
            stack, name, role_name=name, assumed_by=iam.ServicePrincipal("ecs-tasks.amazonaws.com")
        )

    cluster = ecs.Cluster(stack, "Cluster", cluster_name="jobs", vpc=ec2.Vpc(stack, "Vpc"))
    task = ecs.FargateTaskDefinition(
        stack,
        "Task",
        family="ship",
        task_role=role("task"),
        execution_role=role("pull") if pulls_an_image else None,
    )
    task.add_container("Main", image=ecs.ContainerImage.from_registry("ship"))
    triage.protect(rule(stack, "Orders", targets.EcsTask(cluster=cluster, task_definition=task)))

    deployed = Deployed(app)

    assert on_targets(deployed) == {
        ("ecs:RunTask", arn("ecs", "task-definition/ship")),
        ("ecs:TagResource", arn("ecs", "task/jobs/*", account="*")),
        *(("iam:PassRole", arn("iam", f"role/{name}")) for name in ["task", "pull"][: 1 + pulls_an_image]),
    }
    assert statement_for("ecs:RunTask", deployed.delivery_policy("Shop"))["Condition"] == {
        "ArnEquals": {"ecs:cluster": [arn("ecs", "cluster/jobs")]}
    }
    assert deployed.warnings("Shop") == []


def test_the_roles_of_an_imported_task_definition_are_for_the_user_to_grant(app, stack, triage):
    task, role = arn("ecs", "task-definition/ship"), arn("iam", "role/task")
    parameters = events.CfnRule.EcsParametersProperty(task_definition_arn=task)
    dlq = protect_raw(triage, stack, arn("ecs", "cluster/jobs"), ecs_parameters=parameters)
    iam.Role.from_role_arn(stack, "Task", role).grant_pass_role(triage.delivery_role(dlq))

    deployed = Deployed(app)

    assert on_targets(deployed) == {
        ("ecs:RunTask", task),
        ("ecs:RunTask", f"{task}:*"),
        ("ecs:TagResource", arn("ecs", "task/jobs/*", account="*")),
        ("iam:PassRole", role),
    }
    assert "grant iam:PassRole on them to triage.delivery_role" in deployed.warnings("Shop")[0]


def test_a_queue_that_redrive_does_not_read_has_no_delivery_role(stack, triage):
    with pytest.raises(InputError, match="does not read Shop/Other"):
        triage.delivery_role(sqs.Queue(stack, "Other"))


@pytest.mark.parametrize(
    ("definition", "granted"),
    [
        (arn("batch", "job-definition/ship:3"), [arn("batch", "job-definition/ship:3")]),
        ("ship:3", [arn("batch", "job-definition/ship:3", account="*")]),
        ("ship", [arn("batch", f"job-definition/ship{end}", account="*") for end in ("", ":*")]),
    ],
)
def test_a_job_is_granted_on_its_queue_and_definition(app, stack, triage, definition, granted):
    queue = arn("batch", "job-queue/jobs")
    parameters = events.CfnRule.BatchParametersProperty(job_definition=definition, job_name="ship")
    protect_raw(triage, stack, queue, batch_parameters=parameters)

    assert on_targets(Deployed(app)) == {("batch:SubmitJob", each) for each in (queue, *granted)}


def destination(stack, name, endpoint, connection=None):
    key = events.Authorization.api_key("x-key", cdk.SecretValue.secrets_manager("crm"))
    connection = connection or events.Connection(
        stack, f"{name}Login", connection_name=name, authorization=key
    )
    return events.ApiDestination(
        stack, name, api_destination_name=name, connection=connection, endpoint=endpoint
    )


def relay_policy(deployed):
    role = deployed.one("Shop", "AWS::StepFunctions::StateMachine")["RoleArn"]
    return deployed.role_policy("Shop", role.rpartition("/")[2])


def test_a_dlqs_destinations_share_a_relay_that_reaches_them_alone(app, stack, triage):
    crm, erp = (
        destination(stack, "crm", "https://crm.test/orders/*"),
        destination(stack, "erp", "https://erp.test/in?v=2"),
    )
    triage.protect(rule(stack, "Orders", targets.ApiDestination(crm), targets.ApiDestination(erp)))
    rule(stack, "Unprotected", targets.ApiDestination(destination(stack, "payroll", "https://payroll.test")))

    deployed = Deployed(app)

    policy = relay_policy(deployed)
    assert grants(policy) == {
        ("states:InvokeHTTPEndpoint", "*"),
        *(
            ("events:RetrieveConnectionCredentials", arn("events", f"connection/{each}"))
            for each in ("crm", "erp")
        ),
        *(
            (f"secretsmanager:{action}", arn("secretsmanager", f"secret:events!connection/{each}/*"))
            for action in ("GetSecretValue", "DescribeSecret")
            for each in ("crm", "erp")
        ),
    }
    assert statement_for("states:InvokeHTTPEndpoint", policy)["Condition"] == {
        "StringLike": {
            "states:HTTPEndpoint": [
                "https://crm.test/orders/*",
                "https://erp.test/in?v=2",
                "https://erp.test/in",
            ]
        }
    }


def test_dispatch_can_find_and_run_the_relay_but_read_no_credentials(app, stack, triage):
    triage.protect(
        rule(stack, "Orders", targets.ApiDestination(destination(stack, "crm", "https://crm.test")))
    )

    deployed = Deployed(app)

    allowed = on_targets(deployed)
    assert {action for action, _ in allowed} == {
        "events:DescribeApiDestination",
        "events:DescribeConnection",
        "states:StartSyncExecution",
    }
    assert ("states:StartSyncExecution", deployed.delivery("Shop")["relay"]) in allowed
    assert ("events:DescribeApiDestination", arn("events", "api-destination/crm")) in allowed
    machine = deployed.one("Shop", "AWS::StepFunctions::StateMachine", StateMachineType="EXPRESS")
    assert "LoggingConfiguration" not in machine


def test_cfn_lint_accepts_the_relay_and_does_read_its_definition(app, stack, triage):
    triage.protect(
        rule(stack, "Orders", targets.ApiDestination(destination(stack, "crm", "https://crm.test")))
    )
    template = json.dumps(Deployed(app).templates["Shop"])

    def findings(text):
        return {match.rule.id for match in cfnlint.lint(text)} - {"W3005"}

    assert findings(template) == set()
    assert findings(template.replace("TimeoutSecondsPath", "TimeoutPath")) == {"E3601"}


def test_an_imported_connection_may_have_a_key(app, stack, triage):
    login = events.Connection.from_event_bus_arn(
        stack, "Login", arn("events", "connection/shared/7f3c"), arn("secretsmanager", "secret:unused")
    )
    triage.protect(
        rule(stack, "Orders", targets.ApiDestination(destination(stack, "crm", "https://crm.test", login)))
    )

    assert {
        ("secretsmanager:GetSecretValue", arn("secretsmanager", "secret:events!connection/shared/*")),
        ("kms:Decrypt", arn("kms", "key/*", account="*")),
    } <= grants(relay_policy(deployed := Deployed(app)))
    assert key_services(deployed) == {
        f"{each}.{REGION}.amazonaws.com" for each in ("events", "secretsmanager")
    }


def test_an_imported_destination_gets_no_relay_and_a_warning(app, stack, triage):
    protect_raw(triage, stack, arn("events", "api-destination/crm/7f3c"))

    deployed = Deployed(app)

    assert "relay" not in deployed.delivery("Shop")
    assert "kept, but not delivered" in deployed.warnings("Shop")[0]


@pytest.mark.parametrize("imported", [False, True], ids=["text", "import"])
def test_an_imported_destination_that_is_described_gets_a_relay(app, stack, triage, imported):
    def crm():
        return cdk.Fn.import_value("Crm") if imported else arn("events", "api-destination/crm/7f3c")

    login, orders = arn("events", "connection/login/9a1d"), rule(stack, "Orders")
    orders.node.default_child.targets = [Target(id="Raw", arn=crm())]
    triage.protect(
        orders, api_destinations=[{"arn": crm(), "connection": login, "endpoint": "https://crm.test/*"}]
    )

    deployed = Deployed(app)
    (relay,) = (
        each for each in deployed.resources("Shop", "AWS::IAM::Policy") if "InvokeHTTPEndpoint" in str(each)
    )

    assert deployed.warnings("Shop") == []
    assert "relay" in deployed.delivery("Shop")
    assert ("events:RetrieveConnectionCredentials", login) in grants(
        deployed.value("Shop", relay["Properties"]["PolicyDocument"])
    )


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("https://crm.test", "a list of dicts"),
        ([{"arn": "crm"}], "exactly the keys"),
        (
            [{"arn": "crm", "connection": "login", "endpoint": "/"}],
            "the arn is not valid: write the whole ARN",
        ),
    ],
)
def test_a_description_that_is_not_one_is_refused(stack, triage, given, said):
    with pytest.raises(InputError, match=said):
        triage.protect(rule(stack, "Orders"), api_destinations=given)
