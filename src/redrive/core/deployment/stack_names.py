"""The names of Redrive's own CloudFormation stacks, and the description by which they are known."""

from redrive.core.config.schema import Config
from redrive.core.deployment.names import Names

DESCRIPTION = "Redrive: triage and redrive for EventBridge dead letters"


def possible_in(region: str) -> tuple[str, str]:
    """A deployment's stack if the settings list no `regions`, and if they do."""
    return "Redrive", f"Redrive-{region}"


def of_deployment(settings: Config, region: str) -> str:
    alone, one_of_several = possible_in(region)
    return one_of_several if settings.regions else alone


def of_payloads(home_stack: str, names: Names, region: str) -> str:
    return f"{home_stack}-{names.deployment}-payloads-{region}"
