"""The ledger of the deployment on an emulator."""

import time

from redrive.aws.ledger.dynamodb import DynamoLedger
from redrive.aws.ledger.payloads import Payloads
from redrive.core.delivery.lane import Lane
from redrive.core.incidents.alert_state import AlertState
from redrive.local.deployment import LocalDeployment
from redrive.local.isolation import ACCOUNT, REGION


def ledger_of(deployment: LocalDeployment) -> DynamoLedger:
    clients, names = deployment.emulator.client, deployment.names
    return DynamoLedger(clients, names, Payloads(clients, lambda: names.bucket(ACCOUNT, REGION)), retain=0)


def is_dispatching(ledger: DynamoLedger) -> bool:
    return any(lane.lease_until > time.time() for lane in ledger.read(Lane))


def is_alerting(ledger: DynamoLedger) -> bool:
    return any(alert.claimed_until > time.time() for alert in ledger.read(AlertState))
