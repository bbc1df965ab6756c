"""`redrive drill`."""

from contextlib import closing

import click

from redrive.aws.operator.deployment import Deployment
from redrive.aws.operator.drill import AwsDrillResources
from redrive.cli import deployment_options, options, output
from redrive.core.config import validators
from redrive.core.errors import RedriveError
from redrive.core.incidents.channels import Channel, configured
from redrive.flows.drill import Drill, Result


@click.command()
@click.option(
    "--timeout",
    type=options.Parsed("TIME", validators.duration("1s", "30m")),
    default="3m",  # Enough for a lost nudge, which the next sweep makes up for.
    show_default=True,
    help="The longest that one step may take.",
)
@options.confirmation
@options.as_json
@deployment_options.one_deployment
def drill(deployment: Deployment, timeout: float, yes: bool, as_json: bool) -> None:
    """Make a harmless delivery fail, and follow it through DLQ, triage, alert, retry and arrival.

    It uses a bus, rule and queues that the deployment keeps for this, and none of yours. It sends one
    alert to every channel of every team, marked as a drill, with the severity `info`. If that could
    page anyone through PagerDuty, it asks first. Run one drill at a time.
    """
    results, resources = [], AwsDrillResources(deployment)
    channels = _confirmed_channels(deployment, yes)
    with closing(Drill(deployment.services, resources, deployment.caller, timeout, channels).run()) as steps:
        for result in steps:
            results.append(result)
            if as_json:
                output.emit(
                    vars(result) | {"seconds": round(result.seconds, 2), "stood_in": result.stood_in or None}
                )
            elif result.ok:
                _print(result)
    if not (last := results[-1]).ok:
        raise RedriveError(f"The drill failed at the step {last.step}: {last.detail}.")
    unproven = [
        f", but {each.stood_in} stood in for EventBridge at {each.step}" for each in results if each.stood_in
    ]
    seconds = sum(each.seconds for each in results)
    output.say(f"The drill passed in {seconds:.1f} s{''.join(unproven)}.", stderr=as_json)


def _confirmed_channels(deployment: Deployment, yes: bool) -> list[Channel]:
    """Only a page is worth a question. It is a real one, since nothing less proves that a pager works."""
    warnings = []
    try:
        config = deployment.deployed_config
    except RedriveError as error:
        config = deployment.config  # The drill's own steps will say what is wrong with dispatch.
        warnings.append(f"{error} So the drill may page someone whom your own settings do not name.")
    channels = [channel for channel, _ in configured(config)]
    if pagers := ", ".join(str(each) for each in channels if each.is_pager):
        warnings.append(f"It pages {pagers}, which can wake whoever is on call. Each page closes at once.")
    for warning in warnings:
        output.say((warning, "yellow"), stderr=True)
    question = f"Send a drill's alert to {', '.join(map(str, channels))}?"
    options.confirm(question, yes or not warnings, {"channels": [each.id for each in channels]})
    return channels


def _print(result: Result) -> None:
    mark = ("stand-in", "yellow") if result.stood_in else ("ok      ", "green")
    output.verbatim(mark, f"  {result.step:8}{result.seconds:5.1f} s  {result.detail}.")
