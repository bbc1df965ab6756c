import zipfile

import aws_cdk as cdk
import pytest
from aws_cdk import aws_kms as kms

from redrive.cdk import Triage
from redrive.core.errors import InputError
from tests.cdk.deployed import ACCOUNT, HERE, REGION, Deployed, arn, grants, listed, rule

DUTIES = ("triage", "dispatch", "sweep")


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    app = cdk.App(outdir=str(tmp_path_factory.mktemp("cdk.out")))
    triage = Triage(cdk.Stack(app, "Redrive"), "Triage", config=None, name="prod")
    triage.protect(rule(cdk.Stack(app, "Shop"), "Orders"))
    return Deployed(app)


def rights_of(deployed, duty, stack="Redrive"):
    return grants(deployed.role_policy(stack, f"redrive-prod-{duty}-{REGION}"))


def test_the_rules_stack_depends_on_triages_and_not_the_reverse(deployed):
    assert deployed.depends_on("Shop") == {"Redrive"}
    assert deployed.depends_on("Redrive") == set()


def test_the_ledger_outlives_its_stack_and_no_payload_expires_by_age(deployed):
    tables = deployed.resources("Redrive", "AWS::DynamoDB::Table")
    (bucket,) = deployed.resources("Redrive", "AWS::S3::Bucket")

    assert {each["Properties"]["TableName"] for each in tables} == {
        f"redrive-prod-{name}" for name in ("letters", "books", "orders")
    }
    assert {each["DeletionPolicy"] for each in [*tables, bucket]} == {"RetainExceptOnCreate"}
    (lifecycle,) = bucket["Properties"]["LifecycleConfiguration"]["Rules"]
    assert not {"ExpirationInDays", "ExpirationDate"} & set(lifecycle)


def test_the_functions_are_told_where_the_deployment_is(deployed):
    for duty in DUTIES:
        function = deployed.one("Redrive", "AWS::Lambda::Function", FunctionName=f"redrive-prod-{duty}")
        variables = function["Environment"]["Variables"]
        assert function["Handler"] == f"lambdas.{duty}.handler"
        assert variables["REDRIVE_DEPLOYMENT"] == "prod"
        assert variables["REDRIVE_BUCKET"] == f"redrive-prod-{ACCOUNT}-{REGION}"
        assert ("REDRIVE_TOPIC_ARN" in variables) == (duty == "sweep")


def test_the_sweep_runs_every_minute_and_lambda_retries_nothing(deployed):
    schedule = deployed.one("Redrive", "AWS::Events::Rule", ScheduleExpression="rate(1 minute)")
    configs = deployed.all("Redrive", "AWS::Lambda::EventInvokeConfig")

    assert schedule["Targets"][0]["Arn"] == arn("lambda", "function:redrive-prod-sweep")
    assert {each["FunctionName"]: each["MaximumRetryAttempts"] for each in configs} == {
        "redrive-prod-dispatch": 0,
        "redrive-prod-sweep": 0,
    }


def test_the_dlq_hides_a_batch_for_six_of_triages_timeouts(deployed):
    timeout = deployed.one("Redrive", "AWS::Lambda::Function", FunctionName="redrive-prod-triage")["Timeout"]

    assert deployed.one("Shop", "AWS::SQS::Queue")["VisibilityTimeout"] >= 6 * timeout


def test_no_function_can_reach_a_target_under_its_own_role(deployed):
    for duty in DUTIES:
        for action, resource in rights_of(deployed, duty):
            assert "*" not in action
            assert action != "sqs:SendMessage"
            assert action != "lambda:InvokeFunction" or resource.startswith(
                arn("lambda", "function:redrive-prod-")
            )
            assert action != "sts:AssumeRole" or (duty, resource) == (
                "dispatch",
                arn("iam", "role/redrive/prod/*"),
            )


def test_neither_triage_nor_the_sweep_can_read_a_payload(deployed):
    def on_letters(duty):
        return {action for action, resource in rights_of(deployed, duty) if "letters" in resource}

    assert on_letters("triage") == {"dynamodb:PutItem", "s3:PutObject"}
    removing = {"dynamodb:UpdateItem", "dynamodb:DeleteItem", "s3:DeleteObjectVersion"}
    assert on_letters("sweep") == removing | {"dynamodb:Query", "dynamodb:BatchGetItem"}
    statements = deployed.role_policy("Redrive", f"redrive-prod-sweep-{REGION}")["Statement"]
    (reading,) = (each for each in statements if "dynamodb:BatchGetItem" in listed(each["Action"]))
    assert reading["Condition"] == {
        "ForAllValues:StringEquals": {"dynamodb:Attributes": ["pk", "sk", "v", "status"]},
        "StringEqualsIfExists": {"dynamodb:Select": "SPECIFIC_ATTRIBUTES"},
    }
    queried = {resource for action, resource in rights_of(deployed, "sweep") if action == "dynamodb:Query"}
    assert all("/index/" in resource for resource in queried if "letters" in resource)


def test_the_sweep_may_remove_orphans_in_every_region(deployed):
    home = f"arn:aws:s3:::redrive-prod-{ACCOUNT}-{REGION}"

    for bucket in (home, f"{home}-*"):
        assert rights_of(deployed, "sweep") >= {
            ("s3:ListBucketVersions", bucket),
            ("s3:DeleteObjectVersion", f"{bucket}/letters/*"),
            ("s3:DeleteObjectVersion", f"{bucket}/orders/*"),
        }


def test_triage_may_consume_the_queues_of_its_own_deployment(deployed):
    (queues,) = (
        resource for action, resource in rights_of(deployed, "triage") if action == "sqs:ReceiveMessage"
    )

    assert queues == arn("sqs", "redrive-prod--*")
    assert deployed.dlq("Shop").startswith(queues.removesuffix("*"))


def test_the_file_names_the_deployment_its_topic_and_who_is_told(app, stack, tmp_path):
    config, topic = tmp_path / "redrive.toml", arn("sns", "oncall")
    config.write_text(f'name = "prod"\n[alerts]\nemail = ["a@example.com"]\ntopic_arn = "{topic}"\n')
    Triage(stack, "Triage", config=config)

    deployed = Deployed(app)

    assert deployed.all("Shop", "AWS::SNS::Topic") == []
    assert deployed.one("Shop", "AWS::SNS::Subscription", Endpoint="a@example.com")["TopicArn"] == topic
    assert ("sns:Publish", topic) in rights_of(deployed, "sweep", "Shop")
    (zipped,) = tmp_path.glob("cdk.out/asset.*.zip")
    bundled = zipfile.Path(zipped, "redrive.toml")
    assert bundled.read_bytes() == config.read_bytes()


def test_a_customer_key_covers_the_ledger_the_topic_and_the_queues(app, stack):
    triage = Triage(stack, "Triage", config=None, name="prod", encryption_key=kms.Key(stack, "Key"))
    triage.protect(rule(cdk.Stack(app, "Billing", env=HERE), "Orders"))

    deployed = Deployed(app)

    key = deployed.one("Billing", "AWS::SQS::Queue")["KmsMasterKeyId"]
    assert deployed.one("Shop", "AWS::SNS::Topic")["KmsMasterKeyId"] == key
    assert key in str(deployed.one("Shop", "AWS::S3::Bucket")["BucketEncryption"])
    assert {
        each["SSESpecification"]["KMSMasterKeyId"] for each in deployed.all("Shop", "AWS::DynamoDB::Table")
    } == {key}
    for duty in DUTIES:
        statements = deployed.role_policy("Shop", f"redrive-prod-{duty}-{REGION}")["Statement"]
        on_keys = [each for each in statements if "kms:Decrypt" in listed(each["Action"])]
        assert key in [each["Resource"] for each in on_keys]
        assert all("kms:ViaService" in each["Condition"]["StringEquals"] for each in on_keys)


def test_a_rule_in_another_region_is_refused(app, stack):
    triage = Triage(stack, "Triage", config=None)
    far = cdk.Stack(app, "Far", env=cdk.Environment(account=ACCOUNT, region="eu-west-1"))

    with pytest.raises(InputError, match="Deploy a Triage in each account and region"):
        triage.protect(rule(far, "Orders"))


def test_a_config_file_that_was_asked_for_must_exist(stack, tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*absent\.toml"):
        Triage(stack, "Triage", config=tmp_path / "absent.toml")


def test_with_no_config_file_at_hand_the_defaults_apply(stack, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    assert Triage(stack, "Triage").names.deployment == "default"
