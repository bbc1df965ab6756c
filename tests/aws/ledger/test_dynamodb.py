"""What DynamoDB does under load, and moto never does."""

import pytest
from botocore.exceptions import ClientError

from redrive.core.delivery.lane import Lane
from redrive.core.errors import RedriveError
from redrive.core.letters.change import Change
from tests.support.account import NAMES
from tests.support.messages import dead_letter, letter_of


def cancelling(account, code, times):
    def intercept(name, request, call):
        if name == "TransactWriteItems" and account.count(name) <= times:
            reasons = [{"Code": "None"}] * (len(request["TransactItems"]) - 1) + [{"Code": code}]
            raise ClientError(
                {"Error": {"Code": "TransactionCanceledException"}, "CancellationReasons": reasons}, name
            )
        return call()

    account.intercept = intercept


@pytest.mark.parametrize("code", ["TransactionConflict", "ThrottlingError"])
def test_a_cancelled_transaction_is_tried_again(account, code):
    cancelling(account, code, times=3)
    assert account.triage(dead_letter(), dead_letter()) == []
    assert (account.totals(), account.count("TransactWriteItems")) == ({"waiting": 2}, 4)


@pytest.mark.parametrize(("code", "calls"), [("TransactionConflict", 16), ("ValidationError", 1)])
def test_a_transaction_that_cannot_succeed_leaves_the_message_in_the_dlq(account, code, calls):
    cancelling(account, code, times=1000)
    assert len(account.triage(dead_letter())) == 1
    assert account.count("TransactWriteItems") == calls


def test_keys_left_unprocessed_are_asked_for_again(account):
    letters = [letter_of(dead_letter()) for _ in range(3)]
    account.ledger.commit([Change(None, letter) for letter in letters])

    def one_at_a_time(name, request, call):
        ((table, wanted),) = request["RequestItems"].items()
        rest, wanted["Keys"] = wanted["Keys"][1:], wanted["Keys"][:1]
        return call() | {"UnprocessedKeys": {table: {"Keys": rest}} if rest else {}}

    account.intercept = one_at_a_time
    assert account.ledger.get([letter.id for letter in letters]) == letters


def test_a_write_that_botocore_repeats_does_not_lose_to_itself(account):
    account.intercept = lambda name, request, call: call() and call()
    assert account.ledger.write(Lane("ab"))


def test_an_item_from_a_later_release_is_refused_rather_than_misread(account):
    item = {"pk": {"S": "lane"}, "sk": {"S": "ab"}, "v": {"N": "2"}}
    account.db.put_item(TableName=NAMES.table("books"), Item=item)
    with pytest.raises(RedriveError, match="format 2"):
        account.ledger.read(Lane)
