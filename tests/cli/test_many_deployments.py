import json
import socket
from pathlib import Path

import boto3
import pytest
from botocore.exceptions import ClientError, EndpointConnectionError

from redrive.aws.clients import Clients
from redrive.aws.operator import discovery, locate
from redrive.cli import many_deployments
from redrive.core.deployment.names import Names
from tests.support.account import create_tables
from tests.support.messages import dead_letter, denial

EVERYWHERE = "--profile=prod,test", "--profile=lost"


@pytest.fixture
def letter(account, monkeypatch):
    """Of the profile `prod`. `test` has a deployment of another name, and `lost` cannot be reached."""
    regions = {"prod": "us-east-1", "test": "eu-west-1", "lost": "ap-south-1"}
    Path("config").write_text(
        "".join(
            f"[profile {name}]\nregion = {region}\naws_access_key_id = testing\naws_secret_access_key = x\n"
            for name, region in regions.items()
        )
    )
    account.triage(dead_letter("NO_PERMISSIONS", denial()))
    create_tables(boto3.client("dynamodb", "eu-west-1"), Names("staging"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(Path("config").resolve()))
    for name in ("AWS_DEFAULT_REGION", "REDRIVE_DEPLOYMENT"):
        monkeypatch.delenv(name)
    client_of = Clients.__call__

    def client(clients, *arguments, **more):
        if clients.session.region_name == regions["lost"]:
            raise EndpointConnectionError(endpoint_url="https://dynamodb.ap-south-1.amazonaws.com")
        return client_of(clients, *arguments, **more)

    monkeypatch.setattr(Clients, "__call__", client)
    return account.letters()[0]


def test_one_status_shows_every_deployment_and_names_the_one_that_fails(account, letter):
    result = account.redrive("status", *EVERYWHERE, "--json")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(row["profile"], row["deployment"], row["held"]) for row in rows] == [
        ("prod", "default", 1),
        ("test", "staging", 0),
    ]
    assert (result.exit_code, result.stderr.startswith("lost could not be read")) == (1, True)
    assert (
        f"show {letter.incident} --region us-east-1 --profile prod"
        in account.redrive("status", *EVERYWHERE).stdout
    )


def test_a_profile_that_does_not_exist_stops_no_other(account, letter):
    result = account.redrive("list", "--profile=typo,prod,test")
    assert (result.exit_code, "typo could not be read" in result.stderr) == (1, True)
    assert "prod/us-east-1" in next(line for line in result.stdout.splitlines() if letter.id[:8] in line)


def test_an_id_is_found_wherever_it_is(account, letter):
    for id in (letter.id, letter.incident):
        assert [
            (each["id"], each["profile"]) for each in account.records("show", id, "--profile=test,prod")
        ] == [(id, "prod")]
    assert account.redrive("show", "i-0000", "--profile=test,prod").exit_code == 2


def test_an_export_has_what_could_be_read_and_fails(account, letter):
    result = account.redrive("export", "all.jsonl", *EVERYWHERE)
    assert (result.exit_code, len(Path("all.jsonl").read_text().splitlines())) == (1, 1)


@pytest.mark.parametrize(
    "sign_in", ["aws_access_key_id = testing\naws_secret_access_key = x", "ROLE"], ids=["keys", "role"]
)
@pytest.mark.parametrize("named", [(), ("--deployment=default",)])
def test_a_place_that_never_answers_is_tried_only_twice(account, letter, monkeypatch, sign_in, named):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(many_deployments, "_FIRST_ANSWER", 0.2)
    monkeypatch.setattr(locate, "_SIGN_IN_TIMEOUT", 0.2)
    role = "role_arn = arn:aws:iam::111122223333:role/viewer\nsource_profile = prod"
    with socket.create_server(("127.0.0.1", 0)) as silent, Path("config").open("a") as config:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        print(f"[profile silent]\nregion = eu-west-2\nendpoint_url = {url}", file=config)
        print(sign_in.replace("ROLE", role), file=config, flush=True)

        result = account.redrive("status", "--profile=silent,prod", "--json", *named)

        silent.setblocking(False)
        for _ in range(2):
            silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
    assert (result.exit_code, json.loads(result.stdout)["held"]) == (1, 1)
    assert result.stderr.startswith("silent could not be read")


@pytest.mark.parametrize("command", ["residency show", "export --dry-run"])
def test_a_command_that_went_well_elsewhere_fails_for_the_one_it_could_not_read(account, letter, command):
    assert account.redrive(*command.split(), "--profile=prod").exit_code == 0
    assert account.redrive(*command.split(), "--profile=prod,lost").exit_code == 1


def test_a_last_comma_does_not_read_the_default_place_as_well(account, letter):
    assert len(account.records("list", "--profile=prod", "--region=us-east-1,")) == 1


@pytest.mark.parametrize("named", [(), ("--deployment=default",)])
def test_two_profiles_for_one_account_read_its_deployment_once(account, letter, named):
    with Path("config").open("a") as config:
        role = "role_arn = arn:aws:iam::{}:role/viewer\nsource_profile = prod\nregion = us-east-1\n"
        own_account = boto3.client("sts", "us-east-1").get_caller_identity()["Account"]
        config.write(f"[profile viewer]\n{role.format(own_account)}")
        config.write(f"[profile other]\n{role.format('999988887777')}")
    create_tables(boto3.Session(profile_name="other").client("dynamodb"), Names())

    result = account.redrive("status", "--profile=prod,viewer,other", "--json", *named)

    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(row["profile"], row["held"]) for row in rows] == [("prod", 1), ("other", 0)]
    assert result.exit_code == 0
    assert result.stderr.startswith("viewer/us-east-1 is left out, since it is the same as prod/us-east-1.")


def test_a_profile_without_rights_does_not_hide_one_that_has_them(account, letter, monkeypatch):
    with Path("config").open("a") as config:
        config.write(
            "[profile billing]\nregion=us-east-1\naws_access_key_id=testing\naws_secret_access_key=x\n"
        )
    with_ledgers = discovery.with_ledgers

    def unless_billing(clients):
        if clients.session.profile_name == "billing":
            raise ClientError({"Error": {"Code": "AccessDeniedException"}}, "ListTables")
        return with_ledgers(clients)

    monkeypatch.setattr(discovery, "with_ledgers", unless_billing)
    assert [row["profile"] for row in account.records("list", "--profile=billing,prod")] == ["prod"]


def test_one_profile_reads_several_regions_where_sts_cannot_be_reached(account, letter, monkeypatch):
    create_tables(boto3.client("dynamodb", "us-west-2"), Names())
    client_of = Clients.__call__

    def client(clients, service, *arguments):
        if service == "sts":
            raise EndpointConnectionError(endpoint_url="https://sts.us-east-1.amazonaws.com")
        return client_of(clients, service, *arguments)

    monkeypatch.setattr(Clients, "__call__", client)
    rows = account.records("status", "--profile=prod", "--region=us-east-1,us-west-2")
    assert [row["held"] for row in rows] == [1, 0]
