import aws_cdk as cdk
import pytest

from redrive.cdk import Triage
from redrive.core.config import load
from redrive.core.errors import InputError
from tests.cdk.deployed import HERE, Deployed, arn, rule

ADOPTED = f'[[queue]]\narn = "{arn("sqs", "orders-dlq")}"\n'


def deploy(folder, capacity):
    (config := folder / "redrive.toml").write_text(f"{ADOPTED}[capacity]\n{capacity}")
    app = cdk.App(outdir=str(folder / "cdk.out"))
    Triage(cdk.Stack(app, "Redrive", env=HERE), "Triage", config=config)
    shop = cdk.Stack(app, "Shop", env=HERE)
    Triage.from_name(shop, "Triage", config=config).protect(rule(shop, "Orders"))
    return Deployed(app)


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    return deploy(tmp_path_factory.mktemp("default"), "")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return deploy(tmp_path_factory.mktemp("large"), "triage_concurrency = 20\nwarm_write_units = 30000")


def concurrency(deployed):
    mappings = (deployed.all(stack, "AWS::Lambda::EventSourceMapping") for stack in ("Redrive", "Shop"))
    return [each["ScalingConfig"]["MaximumConcurrency"] for found in mappings for each in found]


def test_every_mapping_takes_two_of_the_accounts_concurrency_unless_given_more(default, large):
    assert (concurrency(default), concurrency(large)) == ([2] * 3, [20] * 3)
    # An account whose limit is 10 can reserve none.
    assert "ReservedConcurrentExecutions" not in str(default.templates)


def test_warm_throughput_is_added_to_the_letters_table_and_changes_nothing_else(default, large):
    def tables(deployed):
        resources = deployed.templates["Redrive"]["Resources"]
        return {
            id: each["Properties"] for id, each in resources.items() if each["Type"] == "AWS::DynamoDB::Table"
        }

    warmed = tables(large)
    (letters,) = (each for each in warmed.values() if each["TableName"].endswith("letters"))
    found = [each.pop("WarmThroughput") for each in (letters, *letters["GlobalSecondaryIndexes"])]
    assert found == [{"WriteUnitsPerSecond": units} for units in (30000, 15000, 15000)]
    assert warmed == tables(default)


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ("capacity.triage_concurrency = 1", "from 2 to 1,000"),
        ("capacity.warm_write_units = 100", "from 4,000"),
        ("capacity.warm_write_units = 9000\nreattach.ledger = true", "update-table"),
    ],
)
def test_what_aws_would_refuse_or_ignore_is_refused_at_synthesis(settings, remedy):
    with pytest.raises(InputError, match=remedy):
        load.parse(settings.encode())
