"""A DLQ's parameter, which a team's own template may have written wrongly."""

import json

import boto3
import pytest

from tests.support.account import NAMES
from tests.support.messages import ACCOUNT, DLQ, QUEUE, dead_letter, message

TEAM = '[[team]]\nname = "payments"\nemail = ["payments@example.com"]\n'


def put_parameter(value):
    name = NAMES.role_parameter(ACCOUNT, DLQ.rpartition(":")[2])
    boto3.client("ssm").put_parameter(Name=name, Value=value, Type="String", Overwrite=True)


@pytest.mark.parametrize("value", ["arn:aws:iam::1:role/x", '{"teams": ["a"]}', '{"teams": {"payments": 1}}'])
def test_letters_are_stored_whatever_it_holds(account, value):
    account.configure(TEAM)
    put_parameter(value)
    from_lambda = message("{}", {"RequestID": "r", "ErrorCode": "200", "ErrorMessage": "no"})
    assert account.triage(dead_letter(), from_lambda) == []
    assert sum(account.totals().values()) == 2


@pytest.mark.parametrize("value", ["arn:aws:iam::1:role/x", '{"Role": "delivery"}', "[]"])
def test_with_no_role_in_it_the_lane_says_so_and_sends_once_it_is_mended(account, value):
    put_parameter(value)
    account.triage(dead_letter())
    account.sweep()
    assert "its SSM parameter names no role" in json.dumps(account.records("status"))
    put_parameter(json.dumps({"role": account.role}))
    account.wait(3)
    account.redrive("retry", "--yes", "--no-wait")
    account.sweep()
    assert len(account.bodies(QUEUE)) == 1
