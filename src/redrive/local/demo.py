"""A short outage in the sample shop. Every claim is checked before it is made."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from redrive.core.arn import short
from redrive.core.errors import RedriveError
from redrive.local.deployment import Announce, LocalDeployment
from redrive.local.shop import DENIED, INVALID_JSON, THROTTLED, Shop, order
from redrive.local.waiting import until

NOTICE = (
    "This demo runs Redrive's real stacks on an emulator on this machine, and never reaches AWS.\n"
    "No emulator dead-letters a failed delivery, so the demo writes the dead letters itself,\n"
    "in EventBridge's format. From the DLQ on, the deployed functions do all the work."
)

THROTTLED_LETTERS = 25
DENIED_LETTERS = 5


@dataclass(frozen=True)
class DemoStep:
    """The outcome of one part of the demo: what was checked, its JSON fields, and any text to quote."""

    name: str
    claims: list[str]
    fields: dict[str, Any] = field(default_factory=dict)
    exhibit: str = ""


def play(deployment: LocalDeployment, progress: Announce) -> Iterator[DemoStep]:
    shop = Shop.of(deployment)
    for scene in (throttled, denied, broken):
        yield scene(shop, progress)


def throttled(shop: Shop, progress: Announce) -> DemoStep:
    target, sibling = shop.queue.target_arn, shop.sibling.target_arn
    progress(f"1. {short(target)} is throttled: writing {THROTTLED_LETTERS} THROTTLING letters to the DLQ")
    sent = [order(number) for number in range(THROTTLED_LETTERS)]
    shop.dead_letter(shop.queue, THROTTLED, sent)
    shop.status_when(delivered=len(sent))

    arrived, strays = shop.deployment.queue(target).drain(), shop.deployment.queue(sibling).drain()
    claims = _checked(
        (sorted(arrived) == sorted(sent), f"All {len(sent)} were redriven to it, once each, byte for byte."),
        (not strays, f"{short(sibling)}, the rule's other target, got none."),
    )
    return DemoStep(
        "throttled", claims, {"target": target, "delivered": len(arrived), "sibling": len(strays)}
    )


def denied(shop: Shop, progress: Announce) -> DemoStep:
    target, deployment = shop.function.target_arn, shop.deployment
    progress(f"2. {short(target)} lost its permission: writing {DENIED_LETTERS} NO_PERMISSIONS letters")
    shop.dead_letter(shop.function, DENIED, [order(100 + number) for number in range(DENIED_LETTERS)])
    shop.status_when(held=DENIED_LETTERS)

    alerts = deployment.alerts.take(1)
    # A repeat would come from a later sweep, so run one now.
    deployment.sweep()
    alerts += deployment.alerts.drain()
    claims = _checked(
        (not deployment.receipts.drain(), f"All {DENIED_LETTERS} are held, and the function was not called."),
        (len(alerts) == 1, "They raised one alert between them:"),
    )
    alert = json.loads(alerts[0])
    text = f"{alert['Subject']}\n\n{alert['Message']}"
    return DemoStep("denied", claims, {"target": target, "held": DENIED_LETTERS, "alerts": len(alerts)}, text)


def broken(shop: Shop, progress: Announce) -> DemoStep:
    target = shop.transformed.target_arn
    progress(f"3. The input transformer for {short(target)} broke a payload: writing 1 INVALID_JSON letter")
    shop.dead_letter(shop.transformed, INVALID_JSON, ['{"note":"Leave it by the "blue" door"}'])
    shop.status_when(parked=1)

    parked = [(each["target"], each["cause"]) for each in shop.deployment.records("list", "--state=parked")]
    claims = _checked(
        (parked == [(target, "rejected")], "It is parked for a decision, since no retry can fix it."),
        (not shop.deployment.queue(target).drain(), "The target was not sent it."),
    )
    return DemoStep("broken", claims, {"target": target, "parked": len(parked)})


def console(deployment: LocalDeployment) -> str:
    """Start `redrive ui` in the emulator's sandbox, which ends it too. Returns its address."""
    child = deployment.emulator.python("redrive", "ui", "--json", "--deployment", deployment.names.deployment)

    def ready() -> bool:
        if child.process.poll() is not None:
            raise child.failure("The console did not start")
        return child.stdout.read_bytes().endswith(b"\n")

    until(ready, "the console to start")
    return str(json.loads(child.stdout.read_bytes())["url"])


def _checked(*claims: tuple[bool, str]) -> list[str]:
    for holds, claim in claims:
        if not holds:
            raise RedriveError(
                f'The demo was about to say "{claim.rstrip(".:")}", which is not so. '
                "This is a bug in Redrive; `make test` may show where."
            )
    return [claim for _, claim in claims]
