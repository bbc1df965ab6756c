"""A job that cannot use S3 stops or waits, and says why. The rest of its lane goes on."""

import json
import os
from pathlib import Path
from unittest.mock import patch

import boto3
import pytest
from botocore.exceptions import ClientError, EndpointConnectionError

from lambdas import runtime
from redrive.core.jobs.records import AcceptedJob, Job, LaneJob
from redrive.core.letters.location import beside
from redrive.flows.jobs import reports
from redrive.flows.jobs.start import cancel_job
from tests.support.account import BUCKET, Account
from tests.support.messages import DLQ, QUEUE, dead_letter, event, letter_of

PATCH = '[{"op": "replace", "path": "/detail/currency", "value": "EUR"}]'


def s3_error(code, status):
    return ClientError({"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}, "GetObject")


def break_s3(account, error):
    """For dispatch alone, since the sweep would report it too."""

    def intercept(operation, request, call):
        if "Bucket" in request:
            raise error
        return call()

    def dispatch(lane):
        with patch.object(account, "intercept", intercept):
            Account.dispatch(account, lane)

    account.dispatch = dispatch


def mend_s3(account):
    del account.dispatch


def start(account, *arguments):
    return account.records(*arguments, "--yes", "--no-wait")[0]["id"]


def start_patch(account, code="INVALID_PARAMETER"):
    account.triage(dead_letter(code, body=event({"currency": "EURO"})))
    Path("patch.json").write_text(PATCH)
    return start(account, "retry", "--patch", "patch.json", account.letters()[0].id)


def start_rewrite(account):
    account.triage(dead_letter("INVALID_PARAMETER", body=event({"currency": "EURO"})))
    return start(account, "retry", "--through", "sed s/EURO/EUR/")


def start_import(account):
    Path("failed.jsonl").write_text(json.dumps({"target": QUEUE, "payload": "imported"}))
    return start(account, "import", "failed.jsonl", "--queue", DLQ)


def start_erase(account):
    account.triage(dead_letter("INVALID_PARAMETER", body=event({"scan": os.urandom(8000).hex()})))
    return start(account, "erase", "--all")


def shown(account, job):
    return account.records("show", job)[0]


def assert_the_lane_goes_on(account):
    """A waiting letter is delivered, and a later job is done."""
    waiting, unwanted = event(), dead_letter("INVALID_PARAMETER")
    account.triage(dead_letter("THROTTLING", body=waiting), unwanted)
    letter_id = letter_of(unwanted).id
    other = start(account, "discard", letter_id)
    account.wait(2)
    assert (account.bodies(QUEUE), shown(account, other)["status"]) == ([waiting], "done")


@pytest.mark.parametrize(
    ("start_job", "code", "status"),
    [
        (start_patch, "AccessDenied", 403),
        (start_rewrite, "KMS.DisabledException", 400),
        (start_import, "AccessDenied", 403),
        (start_erase, "AccessDenied", 403),
    ],
)
def test_a_job_that_s3_refuses_stops_and_its_attachments_go_once_they_can(account, start_job, code, status):
    job = start_job(account)
    break_s3(account, s3_error(code, status))
    assert_the_lane_goes_on(account)
    report = shown(account, job)
    assert (report["status"], report["outcomes"], code in json.dumps(report)) == ("stopped", {}, True)

    mend_s3(account)
    account.wait(1)
    assert account.ledger.read(LaneJob) == []
    assert "Versions" not in account.s3.list_object_versions(Bucket=BUCKET, Prefix="orders/")


@pytest.mark.parametrize(
    ("start_job", "error", "outcome"),
    [
        (start_patch, s3_error("SlowDown", 503), "delivered"),
        (start_rewrite, s3_error("RequestTimeout", 400), "delivered"),
        (start_import, EndpointConnectionError(endpoint_url="s3"), "imported"),
        (start_erase, s3_error("InternalError", 500), "erased"),
    ],
)
def test_a_job_waits_out_an_outage_of_s3(account, start_job, error, outcome):
    job = start_job(account)
    break_s3(account, error)
    assert_the_lane_goes_on(account)
    waiting = reports.follow(account.ledger, Job(job))
    assert (waiting.phase, waiting.notes[0].startswith("S3 is failing")) == ("waiting", True)

    mend_s3(account)
    account.wait(1)
    report = shown(account, job)
    assert (report["status"], report["outcomes"]) == ("done", {outcome: 1})


def test_a_job_whose_bucket_is_gone_stops(account):
    job = start_patch(account)
    bucket = boto3.resource("s3").Bucket(BUCKET)
    bucket.object_versions.delete()
    bucket.delete()
    assert_the_lane_goes_on(account)
    assert shown(account, job)["stopped_because"] == [
        "dispatch cannot use the ledger's S3 bucket (NoSuchBucket)"
    ]
    assert account.ledger.read(LaneJob) == []


def test_a_waiting_letter_is_not_sent_unpatched_while_its_job_waits_for_s3(account):
    start_patch(account, "THROTTLING")
    break_s3(account, s3_error("InternalError", 500))
    account.wait(2)
    mend_s3(account)
    account.wait(1)
    assert [json.loads(each)["detail"] for each in account.bodies(QUEUE)] == [{"currency": "EUR"}]


def test_a_cancel_ends_a_job_though_its_attachments_cannot_be_deleted(account):
    job = start_import(account)
    break_s3(account, s3_error("AccessDenied", 403))
    cancel_job(runtime.services(), *account.ledger.read(Job), "me")
    assert_the_lane_goes_on(account)
    assert shown(account, job)["status"] == "cancelled"


def test_an_abandoned_job_whose_attachments_cannot_be_deleted_does_not_stop_its_lane(account):
    start_import(account)
    for record in account.ledger.read(Job):
        account.ledger.delete(record)
    account.clock.shift(86401)
    account.triage(dead_letter("THROTTLING"))
    break_s3(account, s3_error("AccessDenied", 403))
    (lane_job,) = account.ledger.read(LaneJob)
    account.dispatch(lane_job.lane)
    assert (account.totals(), account.ledger.read(LaneJob)) == ({"delivered": 1}, [lane_job])


@pytest.mark.parametrize("start_job", [start_patch, start_import])
@pytest.mark.parametrize("has_digests", [True, False])  # Release 0.1.0 wrote none.
def test_a_job_whose_attachment_is_damaged_stops(account, start_job, has_digests):
    job = start_job(account)
    if not has_digests:
        assert account.ledger.read(AcceptedJob) == []
        (record,) = account.ledger.read(Job)
        record.digests = {}
        account.ledger.write(record)
    (lane_job,) = account.ledger.read(LaneJob)
    account.ledger.attach(beside(lane_job.attachments, 0), b'{"\xff')
    assert_the_lane_goes_on(account)
    assert shown(account, job)["status"] == "stopped"
