import json

from botocore.exceptions import ClientError

from redrive.core.jobs.records import Job
from tests.cli.test_jobs import denied

GONE = "The functions of Redrive 'default' are gone from us-east-1"


def test_status_says_so_and_no_job_is_started(account):
    account.triage(denied())
    assert account.records("status")[0]["functions_gone"] is False
    account.destroyed = True
    assert GONE in account.redrive("status").stdout
    assert account.records("status")[0].items() >= {"functions_gone": True, "held": 1}.items()
    result = account.redrive("retry", "--yes")
    assert (result.exit_code, account.ledger.read(Job)) == (1, [])
    assert GONE in result.stderr


def test_nobody_waits_for_a_job_that_cannot_end(account):
    account.triage(denied())
    job = json.loads(account.redrive("retry", "--yes", "--no-wait", "--json").stdout)["id"]
    account.destroyed = True
    for how in ("--wait", "--no-wait"):
        result = account.redrive("show", job, how)
        assert result.exit_code == 1
        assert f"{job} cannot end" in " ".join(result.stderr.split())


def test_someone_who_may_not_ask_lambda_is_not_told_that_they_are_gone(account):
    def refuse(operation, request, call):
        if operation == "GetFunctionConfiguration":
            raise ClientError({"Error": {"Code": "AccessDeniedException"}}, operation)
        return call()

    account.intercept = refuse
    assert account.records("status")[0]["functions_gone"] is False
