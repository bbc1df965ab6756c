import json
import re
import tarfile

import pytest

from redrive.connect import formats
from tests.cdk.deployed import arn
from tests.connect import estate, terraform
from tests.connect.typescript import PACKAGES
from tests.docs.pages import PAGES, blocks

TEXT = formats.render("terraform")
EXAMPLES = "".join(code for page in PAGES for code in blocks(page, "hcl"))
META_ARGUMENTS = {"count", "depends_on", "lifecycle"}


def connected(**changes):
    return terraform.Module(TEXT, **estate.LEAST_VARIABLES | changes)


def made(module, type):
    return [values for each, values in module.resources() if each == type]


def resources(text):
    return [each for each in terraform.parse(text) if each.kind in ("resource", "data")]


def folder_of(kind, type):
    return (f"data_{type}" if kind == "data" else type.removeprefix("aws_")).replace("_", "-")


def camel(name):
    return re.sub("_(.)", lambda match: match[1].upper(), name)


@pytest.fixture(scope="module")
def schema():
    """HashiCorp's declarations of the resources in use, which it generates from the provider's schema."""
    folders = {folder_of(each.kind, each.labels[0]) for each in resources(TEXT + EXAMPLES)}
    wanted = {f"package/lib/{folder}/index.d.ts": folder for folder in folders}
    [archive] = PACKAGES.glob("cdktf-provider-aws-*.tgz")
    with tarfile.open(archive, "r|gz") as files:
        return {
            wanted[each.name]: files.extractfile(each).read().decode()
            for each in files
            if each.name in wanted
        }


def mistakes(block, declarations, interface=None):
    interface = (
        interface or re.search(r"interface (\w+) extends cdktf.TerraformMetaArguments", declarations)[1]
    )
    body = re.search(rf"^export interface {interface} .*?^}}", declarations, re.MULTILINE | re.DOTALL)[0]
    fields = re.findall(r"\* (\w+ block)?\n?(?:.*\n){0,3}?\s*\*/\n\s*readonly (\w+)(\??): (\w*)", body)
    declared = {name: (bool(optional), type) for _, name, optional, type in fields}
    nested = {camel(name) for name in re.findall(r"^\s*\* (\w+) block$", body, re.MULTILINE)}
    arguments = {camel(name) for name in block.arguments.keys() - META_ARGUMENTS}
    inner = {camel(each.kind): each for each in block.blocks if each.kind not in META_ARGUMENTS}
    yield from (f"no argument {name}" for name in arguments - (declared.keys() - nested))
    yield from (f"no block {name}" for name in inner.keys() - nested)
    required = {name for name, (optional, _) in declared.items() if not optional}
    yield from (f"{name} is required" for name in required - arguments - inner.keys())
    for name in inner.keys() & nested:
        yield from mistakes(inner[name], declarations, declared[name][1])


@pytest.mark.slow
@pytest.mark.xdist_group("provider")
class TestAgainstTheProvidersSchema:
    @pytest.mark.parametrize("text", [TEXT, EXAMPLES], ids=["module", "docs"])
    def test_every_resource_and_argument_exists(self, schema, text):
        for block in resources(text):
            declarations = schema[folder_of(block.kind, block.labels[0])]
            assert f'tfResourceType = "{block.labels[0]}"' in declarations
            assert list(mistakes(block, declarations)) == [], block.labels

    def test_the_check_finds_a_mistake(self, schema):
        [block] = resources('resource "a" "b" {\nbatch = 1\nscaling_config {\nmost = 2\n}\nenabled {\n}\n}\n')
        assert set(mistakes(block, schema["lambda-event-source-mapping"])) == {
            "no argument batch",
            "no argument most",
            "no block enabled",
            "functionName is required",
        }

    def test_every_attribute_that_is_set_or_read_exists_with_its_type(self, schema):
        module = terraform.Module(TEXT, **estate.VARIABLES)
        types = {str: "string", int: "number", bool: "boolean", list: "string[]", dict: "{"}
        for type, values in module.resources():
            for name in values.keys() - {"_type", "scaling_config", *META_ARGUMENTS}:
                declared = f"get {camel(name)}(): {types[values[name].__class__]}"
                assert declared in schema[folder_of("resource", type)]
        assert ("resource.aws_sqs_queue", "url") in module.read
        for type, name in module.read:
            assert f"get {camel(name)}(): " in schema[folder_of(*type.split("."))]


def test_a_count_needs_only_the_lengths_of_lists_which_terraform_knows_when_it_plans():
    counts = set(re.findall(r"^  (?:count|for_each|relays) += (.*)", TEXT, re.MULTILINE))
    assert counts == {
        "length(var.rule_arns)",
        "length(var.function_names)",
        "local.relays",
        "length(var.api_destinations) > 0 ? 1 : 0",
    }


def test_the_longest_names_fit():
    module = terraform.Module(TEXT, **estate.VARIABLES | {"deployment": "d" * 16, "name": "n" * 27})
    assert len(made(module, "aws_sqs_queue")[0]["name"]) == 80
    assert max(len(each["name"]) for each in made(module, "aws_iam_role")) <= 64


def test_a_partner_bus_an_alias_and_a_log_group_as_terraform_gives_it_are_understood():
    alias, group = arn("states", "stateMachine:ship:live"), arn("logs", "log-group:audit:*")
    module = connected(rule_arns=[arn("events", "rule/aws.partner/a.com/1/paid")], target_arns=[alias, group])

    dimensions = [each["dimensions"] for each in made(module, "aws_cloudwatch_metric_alarm")[1:]]
    assert dimensions == [{"EventBusName": "aws.partner/a.com/1", "RuleName": "paid"}] * 2
    statements = json.loads(made(module, "aws_iam_role_policy")[0]["policy"])["Statement"]
    by_action = {each["Action"][0]: each for each in statements}
    assert by_action["logs:CreateLogStream"]["Resource"] == [group]
    start = by_action["states:StartExecution"]
    assert start["Resource"] == [arn("states", "stateMachine:ship")]
    assert start["Condition"] == {"ForAnyValue:StringLike": {"states:StateMachineQualifier": ["live"]}}


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"deployment": "Prod"}, "lower-case"),
        ({"rule_arns": []}, "at least one rule"),
        ({"rule_arns": ["orders"]}, "ARN of at least one rule"),
        ({"rule_arns": [arn("events", "rule/*")]}, "no wildcard"),
        ({"target_arns": [arn("sqs", "orders", account="*")]}, "written out"),
        ({"target_arns": [estate.DESTINATION["arn"]]}, "Describe it in api_destinations"),
        ({"target_arns": [estate.TASK["arn"]]}, "Describe it in ecs_tasks"),
        ({"target_arns": [estate.JOB["arn"]]}, "Describe it in batch_jobs"),
        ({"function_names": [estate.FUNCTION]}, "not its ARN"),
        ({"key_arn": "alias/aws/sqs"}, "customer managed key"),
        ({"api_destinations": [estate.DESTINATION | {"endpoint": "https://*"}]}, "with its host"),
        ({"ecs_tasks": [estate.TASK | {"roles": [arn("iam", "role/*")]}]}, "no wildcard"),
    ],
)
def test_bad_input_is_refused(changes, says):
    with pytest.raises(ValueError, match=says):
        connected(**changes)
