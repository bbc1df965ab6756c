import json

import aws_cdk as cdk
import pytest
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sqs as sqs

import infra
from redrive.cdk import Triage
from redrive.core.deployment.names import Names
from redrive.core.errors import InputError
from tests.cdk.deployed import ACCOUNT, HERE, REGION, rule

ABROAD, THIRD = "ca-central-1", "ap-south-1"
FOLLOWING = '[residency]\norganisation_parameter = "/org/residency"\n'


@pytest.fixture
def settings(tmp_path):
    def write(toml):
        (tmp_path / "redrive.toml").write_text(toml)
        return str(tmp_path / "redrive.toml")

    return write


def resources(assembly, stack, type):
    found = assembly.get_stack_by_name(stack).template["Resources"].values()
    return [each for each in found if each["Type"] == type]


def under(tmp_path, organisation):
    key = f"ssm:account={ACCOUNT}:parameterName=/org/residency:region={REGION}"
    return cdk.Stack(cdk.App(outdir=str(tmp_path / "out"), context={key: organisation}), "Shop", env=HERE)


def test_each_region_gets_a_stack_and_an_excluded_one_a_bucket_in_the_first_allowed(
    app, settings, monkeypatch
):
    monkeypatch.setenv("CDK_DEFAULT_ACCOUNT", ACCOUNT)
    toml = f'regions = ["{REGION}", "{THIRD}"]\nresidency.allowed_regions = ["{ABROAD}", "{THIRD}"]'
    infra.build(app, settings(toml))
    assembly = app.synth()

    abroad = f"Redrive-{REGION}-default-payloads-{ABROAD}"
    assert {stack.stack_name: stack.environment.region for stack in assembly.stacks} == {
        f"Redrive-{REGION}": REGION,
        f"Redrive-{THIRD}": THIRD,
        "RedriveShop": REGION,
        abroad: ABROAD,
    }
    (bucket,) = resources(assembly, abroad, "AWS::S3::Bucket")
    assert bucket["Properties"]["BucketName"] == Names.bucket_elsewhere(
        Names().bucket(ACCOUNT, REGION), ABROAD
    )
    assert bucket["DeletionPolicy"].startswith("Retain")
    assert abroad in [each.id for each in assembly.get_stack_by_name(f"Redrive-{REGION}").dependencies]


def test_a_deployment_takes_the_organisations_list_and_fails_to_deploy_if_that_has_changed(
    tmp_path, settings
):
    value = json.dumps({"allowed_regions": [REGION, ABROAD], "enforce_in_transit": True})
    stack = under(tmp_path, value)
    Triage(stack, "Triage", config=settings(FOLLOWING))
    assembly = stack.node.root.synth()

    for function in resources(assembly, "Shop", "AWS::Lambda::Function"):
        in_force = json.loads(function["Properties"]["Environment"]["Variables"]["REDRIVE_RESIDENCY"])
        assert in_force == json.loads(value) | {"organisation_parameter": "/org/residency"}
    template = assembly.get_stack_by_name("Shop").template
    (check,) = (each for name, each in template["Rules"].items() if "Residency" in name)
    parameter, expected = check["Assertions"][0]["Assert"]["Fn::Equals"]
    assert (template["Parameters"][parameter["Ref"]]["Default"], expected) == ("/org/residency", value)


@pytest.mark.parametrize(
    ("organisation", "toml", "says"),
    [
        (
            REGION,
            f'allowed_regions = ["{REGION}", "{ABROAD}"]',
            f"allows {ABROAD}, which the organisation's list",
        ),
        (REGION, f'[[target]]\nmatch = "*"\nallowed_regions = ["{ABROAD}"]', "may only narrow"),
        (
            f'{{"allowed_regions": ["{REGION}"], "enforce_in_transit": true}}',
            "enforce_in_transit = false",
            "requires it",
        ),
        (f'{{"allowed_regions": ["{ABROAD}"], "enforce_in_transit": true}}', "", f"allows only {ABROAD}"),
        ("eu-*", "", "The SSM parameter /org/residency: allowed_regions"),
    ],
)
def test_what_the_organisation_forbids_is_refused(tmp_path, settings, organisation, toml, says):
    with pytest.raises(InputError) as error:
        Triage(under(tmp_path, organisation), "Triage", config=settings(FOLLOWING + toml))
    assert says in str(error.value)


def test_a_protected_rule_outside_the_list_is_refused(stack, settings):
    config = settings(f'residency = {{allowed_regions = ["{ABROAD}"], enforce_in_transit = true}}')
    with pytest.raises(InputError, match=f"is in {REGION}, and enforce_in_transit allows only {ABROAD}"):
        Triage.from_name(stack, "Triage", config=config).protect(rule(stack, "Rule"))


def test_a_fifo_target_in_an_excluded_region_is_an_error(app, stack, settings):
    queue = sqs.Queue(stack, "Queue", fifo=True, content_based_deduplication=True)
    triage = Triage.from_name(stack, "Triage", config=settings(f'residency.allowed_regions = ["{ABROAD}"]'))
    triage.protect(rule(stack, "Rule", targets.SqsQueue(queue, message_group_id="all")))
    with pytest.raises(RuntimeError, match=f"is a FIFO queue in {REGION}, which .residency. excludes"):
        app.synth()


def test_a_policy_needs_a_known_region_and_cannot_take_a_key_abroad(app, stack, settings):
    config = settings(f'residency.allowed_regions = ["{ABROAD}"]')
    with pytest.raises(InputError, match="Give the stack an env"):
        Triage(cdk.Stack(app, "Anywhere"), "Triage", config=config)
    with pytest.raises(InputError, match="cannot be used"):
        Triage(stack, "Triage", config=config, encryption_key=kms.Key(stack, "Key"))


def test_settings_too_long_for_an_ssm_parameter_are_refused(app, settings):
    toml = "".join(f'[[target]]\nmatch = "queue-{n}"\nallowed_regions = ["{REGION}"]\n' for n in range(70))
    with pytest.raises(InputError, match=r"come to 4,\d+ bytes"):
        Triage(cdk.Stack(app, "Shop", env=HERE), "Triage", config=settings(toml))
