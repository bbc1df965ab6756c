"""Letters go into a DLQ, and the deployed functions redrive, hold or park them under their own roles."""

import base64
import json
import random

from redrive.local.isolation import ACCOUNT, REGION
from redrive.local.shop import DENIED, INVALID_JSON, THROTTLED, Shop, order


def test_throttled_letters_reach_the_queue_that_failed_and_not_its_sibling(shop: Shop) -> None:
    # Spacing and number formats that would not survive being parsed and written again, and twins.
    bodies = [order(number) for number in range(30)] + ['{ "total":  1.50, "note": "\\u00e9" }'] * 2

    shop.dead_letter(shop.queue, THROTTLED, bodies)

    status = shop.status_when(delivered=len(bodies))
    assert status["received"] == len(bodies)
    assert sorted(shop.deployment.queue(shop.queue.target_arn).drain()) == sorted(bodies)
    assert shop.deployment.queue(shop.sibling.target_arn).drain() == []
    assert shop.deployment.alerts.drain() == []


def test_throttled_letters_reach_a_function(shop: Shop) -> None:
    events = [order(number) for number in range(3)]

    shop.dead_letter(shop.function, THROTTLED, events)

    shop.status_when(delivered=3)
    receipts = [json.loads(body) for body in shop.deployment.receipts.take(3)]
    assert sorted(receipts, key=lambda event: event["detail"]["orderId"]) == [json.loads(e) for e in events]


def test_a_redriven_event_that_makes_the_function_throw_comes_back_and_is_parked(shop: Shop) -> None:
    shop.dead_letter(shop.function, THROTTLED, [order(1, fail=True)])

    (incident,) = shop.status_when(delivered=1, parked=1)["incidents"]
    assert (incident["target"], incident["cause"]) == (shop.function.target_arn, "crashed")


def test_a_transformed_payload_is_not_transformed_again(shop: Shop) -> None:
    shop.dead_letter(shop.transformed, THROTTLED, ['"Order 7 is on its way"'])

    shop.status_when(delivered=1)
    assert shop.deployment.queue(shop.transformed.target_arn).drain() == ['"Order 7 is on its way"']


def test_a_payload_too_large_for_dynamodb_travels_through_s3(shop: Shop) -> None:
    body = order(1, noise=base64.b64encode(random.Random(0).randbytes(700_000)).decode())
    s3, bucket = shop.deployment.emulator.client("s3"), shop.deployment.names.bucket(ACCOUNT, REGION)
    before = s3.list_objects_v2(Bucket=bucket)["KeyCount"]

    shop.dead_letter(shop.queue, THROTTLED, [body])

    shop.status_when(delivered=1)
    assert shop.deployment.queue(shop.queue.target_arn).drain() == [body]
    assert s3.list_objects_v2(Bucket=bucket)["KeyCount"] == before + 1
    shop.deployment.sweep()  # It looks for orphans, and this is none.
    assert s3.list_objects_v2(Bucket=bucket)["KeyCount"] == before + 1


def test_denied_letters_are_held_and_alert_once_without_their_payload(shop: Shop) -> None:
    shop.dead_letter(shop.function, DENIED, [order(number, card="4111-1111") for number in range(12)])

    (incident,) = shop.status_when(held=12)["incidents"]
    alerts = shop.deployment.alerts.take(1)
    shop.deployment.sweep()

    (alert,) = alerts + shop.deployment.alerts.drain()
    assert (incident["target"], incident["cause"]) == (shop.function.target_arn, "denied")
    assert incident["id"] in alert
    assert "4111-1111" not in alert
    assert shop.deployment.receipts.drain() == []


def test_a_broken_payload_is_parked_whole(shop: Shop) -> None:
    shop.dead_letter(shop.transformed, INVALID_JSON, ['{"note":"the "blue" door"}'])

    shop.status_when(parked=1)
    (letter,) = shop.deployment.records("list")
    assert (letter["state"], letter["cause"]) == ("parked", "rejected")
    assert '{"note":"the "blue" door"}' in shop.deployment.redrive("show", letter["id"])
    assert letter["incident"] in shop.deployment.alerts.take(1)[0]
    assert shop.deployment.queue(shop.transformed.target_arn).drain() == []


def test_a_message_that_is_no_letter_is_parked_and_its_neighbours_are_delivered(shop: Shop) -> None:
    sqs = shop.deployment.emulator.client("sqs")

    sqs.send_message(QueueUrl=shop.queue.dlq_url, MessageBody="[" * 10_000)
    shop.dead_letter(shop.queue, THROTTLED, [order(1)])

    assert shop.status_when(parked=1, delivered=1)["received"] == 2
