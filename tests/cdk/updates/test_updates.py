"""CloudFormation creates before it deletes. So one physical thing under a new logical id is either
refused, or deleted by the clean-up."""

import json
import re
from collections import defaultdict
from copy import deepcopy
from functools import cache
from pathlib import Path

import pytest

from redrive.cdk.protect import logical_ids
from redrive.cdk.protect.registry import TRIAGE_OWN_POLICY
from redrive.core.errors import InputError
from tests.cdk.deployed import REGION, Templates, lint, listed, size
from tests.cdk.updates.apps import APPS, synthesize

RELEASED = Path(__file__).with_name("released")  # The templates of 0.1.0.

# The properties that tell one physical thing from another. Without them, CloudFormation makes up a name.
IDENTITY = {
    "AWS::CloudWatch::Alarm": ["AlarmName"],
    "AWS::CloudWatch::Dashboard": ["DashboardName"],
    "AWS::DynamoDB::Table": ["TableName"],
    "AWS::Events::ApiDestination": ["Name"],
    "AWS::Events::Connection": ["Name"],
    "AWS::Events::EventBus": ["Name"],
    "AWS::Events::Rule": ["Name"],
    "AWS::IAM::ManagedPolicy": ["ManagedPolicyName"],
    "AWS::IAM::Policy": ["Roles", "PolicyName"],
    "AWS::IAM::Role": ["RoleName"],
    "AWS::KMS::Key": ["KeyId"],
    "AWS::Lambda::Alias": ["FunctionName", "Name"],
    "AWS::Lambda::EventInvokeConfig": ["FunctionName", "Qualifier"],
    "AWS::Lambda::EventSourceMapping": ["EventSourceArn", "FunctionName"],
    "AWS::Lambda::Function": ["FunctionName"],
    "AWS::Lambda::Permission": ["StatementId"],
    "AWS::Lambda::Version": ["Version"],
    "AWS::Logs::LogGroup": ["LogGroupName"],
    "AWS::S3::Bucket": ["BucketName"],
    "AWS::S3::BucketPolicy": ["Bucket"],
    "AWS::SNS::Subscription": ["TopicArn", "Endpoint"],
    "AWS::SNS::Topic": ["TopicName"],
    "AWS::SNS::TopicPolicy": ["Topics"],
    "AWS::SQS::Queue": ["QueueName"],
    "AWS::SQS::QueuePolicy": ["Queues"],
    "AWS::SSM::Parameter": ["Name"],
    "AWS::Scheduler::Schedule": ["Name"],
    "AWS::StepFunctions::StateMachine": ["StateMachineName"],
}
REPLACED_BY = {
    "AWS::DynamoDB::Table": ["TableName", "KeySchema", "LocalSecondaryIndexes"],
    "AWS::S3::Bucket": ["BucketName"],
    "AWS::SQS::Queue": ["QueueName", "FifoQueue"],
}


def resources_of(templates):
    values = Templates(templates)
    return {
        f"{stack}/{id}": each | {"Properties": values.value(stack, each.get("Properties", {}))}
        for stack, template in templates.items()
        for id, each in template["Resources"].items()
    }


def holders_of(resources):
    """The logical ids of each physical thing."""
    holders = defaultdict(set)
    for id, each in resources.items():
        parts = [each["Properties"].get(name) for name in IDENTITY[each["Type"]]]
        if each["Type"] == "AWS::SQS::QueuePolicy":  # By name, whether it is given as a URL or a reference.
            parts = [[url.rpartition("/")[2] for url in parts[0]]]
        for first in listed(parts[0]) if all(parts) else ():
            holders[each["Type"], first, *parts[1:]].add(id)
    return holders


def is_retained(resource):
    return resource.get("DeletionPolicy", "").startswith("Retain")


def problems(before, after):
    old, new = resources_of(before), resources_of(after)
    old_holders, found = holders_of(old), []
    for thing, ids in holders_of(new).items():
        if not (old_ids := old_holders.get(thing)):
            continue
        # Writing a queue's policy again is harmless. Making anything else again is not.
        made_again = ids - old_ids and thing[0] != "AWS::SQS::QueuePolicy"
        if made_again or not all(is_retained(old[id]) for id in old_ids - ids):
            found.append(f"{thing} moves from {sorted(old_ids)} to {sorted(ids)}")
    for id, each in old.items():
        if each["Type"] in REPLACED_BY and id not in new and not is_retained(each):
            found.append(f"{id} is deleted")
        for name in REPLACED_BY.get(each["Type"], ()) if id in new else ():
            if each["Properties"].get(name) != new[id]["Properties"].get(name):
                found.append(f"{id} is replaced, for its {name}")
    # The exporting stack is updated first, while the other still imports.
    in_use = set(re.findall(r'"Fn::ImportValue": "([^"]+)"', json.dumps(before)))
    outputs = (output for template in after.values() for output in template.get("Outputs", {}).values())
    exported = {output["Export"]["Name"] for output in outputs if "Export" in output}
    return found + [f"the export {name} disappears" for name in sorted(in_use - exported)]


def released(name):
    return json.loads((RELEASED / f"{name}.json").read_text())


@pytest.fixture(scope="module")
def cdk_synth(tmp_path_factory):
    """Synthesizes as the CDK CLI does, in a project with this file of ids. Also gives the file afterwards."""

    @cache
    def run(name, ids=None):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(tmp_path_factory.mktemp("project"))
            patch.setenv("CDK_OUTDIR", "cdk.out")
            if ids is not None:
                logical_ids.FILE.write_text(ids)
            return synthesize(name), logical_ids.FILE.read_text()

    return run


EDITS = [
    ("team", "team-function-retries"),
    ("team", "team-own-dlq"),
    ("team", "team-reattached"),
    ("team", "team-options"),
    ("whole", "whole-reattached"),
    ("whole", "whole-moved"),
    ("whole", "whole-unadopted"),
    ("abroad", "abroad-reattached"),
]
PAIRS = [*((None, name) for name in APPS), *EDITS, *((second, first) for first, second in EDITS)]


@pytest.mark.parametrize(("first", "second"), PAIRS, ids=[f"{a or '0.1.0'} to {b}" for a, b in PAIRS])
def test_an_update_moves_no_thing_replaces_no_store_and_removes_no_export(cdk_synth, first, second):
    if first:
        before, ids = cdk_synth(first)
        after, _ = cdk_synth(second, ids)
    else:
        before, (after, _) = released(second), cdk_synth(second)

    assert problems(before, after) == []


@pytest.mark.parametrize("name", APPS)
def test_cfn_lint_passes(cdk_synth, name):
    templates, _ = cdk_synth(name)

    assert [finding for template in templates.values() for finding in lint(template)] == []


# CloudFormation or the service refuses a second one of these, and the update rolls back.
REFUSED = ("AWS::Lambda::EventSourceMapping", "AWS::SSM::Parameter", "AWS::S3::BucketPolicy")


@pytest.mark.parametrize(("first", "second"), [pair for pair in PAIRS if pair[0]])
def test_without_the_file_of_ids_the_clean_up_deletes_nothing_that_is_in_use(cdk_synth, first, second):
    old, new = resources_of(cdk_synth(first)[0]), resources_of(cdk_synth(second)[0])
    in_use = holders_of(new)

    deleted = [
        id
        for thing, ids in holders_of(old).items()
        for id in ids
        if thing in in_use and id not in new and not is_retained(old[id]) and thing[0] not in REFUSED
    ]

    assert deleted == []


def test_the_file_of_ids_is_read_without_the_cdk_cli_too(cdk_synth, tmp_path, monkeypatch):
    before, ids = cdk_synth("team")
    monkeypatch.chdir(tmp_path)
    logical_ids.FILE.write_text(ids)

    assert problems(before, synthesize("team-function-retries")) == []


@pytest.mark.parametrize(
    ("edit", "type"),
    [
        ("team-function-retries", "AWS::Lambda::EventInvokeConfig"),
        ("team-own-dlq", "AWS::IAM::Policy"),
        ("team-reattached", "AWS::SQS::QueuePolicy"),
    ],
)
def test_the_check_finds_what_these_edits_did_to_the_first_release(edit, type):
    assert type in str(problems(released("team"), released(edit)))


def test_the_check_finds_a_replaced_table_and_a_lost_export():
    after = deepcopy(before := released("whole"))
    after["Redrive"]["Resources"]["TriageLedgerLettersC350E1B1"]["Properties"]["KeySchema"].pop()
    del after["Redrive"]["Outputs"]

    found = str(problems(before, after))

    assert "is replaced, for its KeySchema" in found
    assert "disappears" in found


@pytest.mark.parametrize("text", ["<<<<<<< HEAD\n{}", "[]", '{"Shop": 1}'])
def test_a_damaged_file_of_ids_is_refused(cdk_synth, text):
    with pytest.raises(InputError, match="Restore it from version control"):
        cdk_synth("team", text)


def test_triages_own_policy_fits_the_room_that_is_kept_for_it(cdk_synth):
    templates, _ = cdk_synth("whole")

    own = Templates(templates).role_policy("Redrive", f"redrive-default-triage-{REGION}")

    # The longest name of a deployment has nine characters more.
    assert 0 < size(own) + 9 * json.dumps(own).count("default") <= TRIAGE_OWN_POLICY


def test_no_queue_is_read_before_its_delivery_role_has_its_rights(cdk_synth):
    """A queue of the user's may be full already, and a letter that the role may not send is held."""
    templates, _ = cdk_synth("whole")
    checked = 0
    for template in templates.values():
        resources = template["Resources"]
        for id, mapping in resources.items():
            if mapping["Type"] == "AWS::Lambda::EventSourceMapping":
                policy = id.partition("Mapping")[0] + "DeliveryPolicy"
                assert any(each.startswith(policy) for each in mapping["DependsOn"]), id
                checked += 1
    assert checked == 4  # The drill's, the rules', the adopted queue and the shop's.
