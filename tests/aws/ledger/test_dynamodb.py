"""What DynamoDB does under load, and moto never does."""

import threading
import time
from collections import Counter

import pytest
from botocore.exceptions import ClientError, ReadTimeoutError

from redrive.aws.ledger.throttling import THROTTLING_CODES
from redrive.core.delivery.lane import Lane
from redrive.core.deployment.limits import TRIAGE_TIMEOUT
from redrive.core.errors import RedriveError
from redrive.core.letters.change import Change
from redrive.flows.ports import Persistence
from tests.support.account import NAMES
from tests.support.messages import QUEUE, dead_letter, letter_of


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


@pytest.mark.parametrize("code", ["TransactionConflict", "ThrottlingError", "ValidationError"])
def test_a_transaction_that_cannot_succeed_leaves_the_message_in_the_dlq(account, code):
    cancelling(account, code, times=1000)
    began = time.time()
    assert len(account.triage(dead_letter())) == 1
    assert (account.count("TransactWriteItems") == 1) == (code == "ValidationError")
    assert time.time() - began < TRIAGE_TIMEOUT  # On the account's clock, which sleeping moves.


@pytest.mark.parametrize("code", THROTTLING_CODES)
def test_every_call_that_is_throttled_whole_is_tried_again(account, code):
    tried, throttled, healthy = Counter(), set(), account.intercept

    def throttle_two_in_three(name, request, call):
        if name in ("Query", "BatchGetItem", "PutItem", "TransactWriteItems"):
            tried[key := (name, threading.get_ident())] += 1
            if tried[key] % 3:
                throttled.add(name)
                raise ClientError({"Error": {"Code": code}}, name)
        return healthy(name, request, call)

    account.intercept = throttle_two_in_three
    assert account.triage(dead_letter()) == []
    account.sweep()
    assert (account.totals(), len(account.bodies(QUEUE)), len(throttled)) == ({"delivered": 1}, 1, 4)


def test_a_read_that_stays_throttled_ends_with_a_clear_error(account):
    def throttle(name, request, call):
        raise ClientError({"Error": {"Code": "ThrottlingException"}}, name)

    account.intercept = throttle
    with pytest.raises(RedriveError, match="DynamoDB is throttling"):
        account.ledger.incidents()


def test_dispatch_outlasts_an_outage_by_sending_the_same_transaction_again(account):
    tokens, healthy = [], account.intercept

    def outage(name, request, call):
        if name == "TransactWriteItems":
            tokens.append(request["ClientRequestToken"])
            if len(tokens) < 40:
                raise ReadTimeoutError(endpoint_url="ledger")
        return healthy(name, request, call)

    account.triage(dead_letter())
    account.intercept = outage
    account.sweep()
    assert (account.totals(), len(account.bodies(QUEUE)), len(set(tokens))) == ({"delivered": 1}, 1, 1)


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


def test_a_record_is_written_though_a_transaction_had_it_for_a_moment(account):
    def conflict_once(name, request, call):
        if account.count("PutItem") == 1:
            raise ClientError({"Error": {"Code": "TransactionConflictException"}}, name)
        return call()

    account.intercept = conflict_once
    assert account.ledger.write(Lane("ab"))


def test_a_change_whose_reply_was_lost_counts_as_made_though_its_next_try_is_throttled(account):
    tokens = []

    def lose_and_then_throttle(name, request, call):
        tokens.append(request["ClientRequestToken"])
        if len(tokens) == 1:
            call()
            raise ReadTimeoutError(endpoint_url="ledger")
        if len(tokens) == 2:
            raise ClientError({"Error": {"Code": "ThrottlingException"}}, name)
        return {} if tokens[-1] == tokens[0] else call()  # DynamoDB remembers a token, and moto does not.

    account.intercept = lose_and_then_throttle
    changes = [Change(None, letter_of(dead_letter()))]
    assert account.ledger.commit(changes, Persistence(time.time() + 30, has_priority=True)) == changes
