import pytest

from redrive.aws.events import rules
from redrive.aws.transport.session import Session
from tests.aws.delivery.harness import StubbedClients, raising
from tests.support.messages import RULE, arn

OTHER = "210987654321"


@pytest.mark.parametrize(
    "here",
    [
        raising("ResourceNotFoundException"),
        raising("AccessDeniedException"),
        lambda request: {"Arn": RULE, "State": "ENABLED"},
    ],
    ids=["no such name", "forbidden name", "another rule's name"],
)
def test_another_accounts_rule_is_read_by_the_arn_of_its_bus(no_aws, here):
    rule, bus = (arn("events", name, account=OTHER) for name in ("rule/shop/placed", "event-bus/shop"))
    clients = StubbedClients(Session())
    clients.answers = {
        "DescribeRule": lambda r: {"Arn": rule, "State": "DISABLED"} if r["EventBusName"] == bus else here(r),
        "ListTargetsByRule": lambda r: {"Targets": [{"Id": "1", "Arn": r["EventBusName"]}]},
    }
    assert rules.look_up(clients, rule) == rules.LiveRule(False, [{"Id": "1", "Arn": bus}])
