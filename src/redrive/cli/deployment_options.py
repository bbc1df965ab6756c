"""The options that choose a profile, region and deployment, and connecting to what they name."""

import functools
from typing import Any

from redrive.aws.operator.explain_errors import explained
from redrive.aws.operator.locate import connect as connect
from redrive.aws.operator.locate import locate as locate
from redrive.cli import options
from redrive.cli.options import Command
from redrive.core.config.schema import Config


def one_deployment(command: Command) -> Command:
    """Adds the options that find a deployment, and passes it on as `deployment`."""

    @functools.wraps(command)
    def connected(
        profile: str | None, region: str | None, deployment: str | None, config: Config, **rest: Any
    ) -> Any:
        found = locate(profile, region, deployment, config)
        with explained(found):
            return command(deployment=found, **rest)

    return options.location(options.config(connected))
