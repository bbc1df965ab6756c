"""`redrive destroy`."""

import click

from redrive.aws.operator.deployment import Deployment
from redrive.aws.operator.explain_errors import explained
from redrive.cli import deployment_options, options, output
from redrive.core.errors import RedriveError
from redrive.deploy import kept, removal
from redrive.deploy.removal import Removal


@click.command()
@options.together(deployment_options.one_deployment, options.confirmation, options.as_json)
def destroy(deployment: Deployment, yes: bool, as_json: bool) -> None:
    """Say what is unfinished and what will be kept, ask, and delete one region's stack."""
    with explained():  # Without the deployment, since no policy of Redrive's allows this.
        plan = removal.plan(deployment)
        _print_plan(deployment, plan)
        preview = _record(deployment, plan, destroyed=False)
        if plan.obstacles:
            if as_json:
                output.emit(options.marked_if_dry_run(preview))
            raise RedriveError("Nothing was changed. Clear what is in the way, and run this again.")
        options.confirm(f"Destroy it in account {deployment.identity['Account']}?", yes, preview)
        _delete(plan)
    if as_json:
        output.emit(_record(deployment, plan, destroyed=True))
        return
    output.say((f"Redrive {deployment.names.deployment!r} is gone from {deployment.region}.", "bold"))
    if plan.kept:
        output.say("You can still list and export its letters. To deploy again, put this in redrive.toml:\n")
        output.verbatim("\n".join(kept.as_toml(plan.reattach)))


def _delete(plan: Removal) -> None:
    try:
        for stack in plan.stacks:
            output.say(f"Deleting {stack.label}.", stderr=True)
            stack.delete()
    except KeyboardInterrupt:
        raise RedriveError(
            "Interrupted. CloudFormation carries on with any deletion that it has begun."
        ) from None


def _print_plan(deployment: Deployment, plan: Removal) -> None:
    unfinished = [f"{number:,} {state}" for state, number in plan.unfinished.items() if number]
    unfinished += (f"job {job}" for job in plan.jobs)
    rules, unread = ", ".join(plan.rules), ", ".join(plan.unread)
    output.say((f"Redrive {deployment.names.deployment!r} in {deployment.region}", "bold"), stderr=True)
    rows: list[tuple[str, str | tuple[str, str]]] = [
        (
            "Deletes",
            f"{', '.join(stack.label for stack in plan.stacks)}, with the alarms and the functions' logs.",
        ),
        ("Deletes rules", rules and f"{rules}. Their targets will get no more events."),
        (
            "Unfinished",
            (f"{', '.join(unfinished)}. Nothing will be sent, and nobody told.", "yellow")
            if unfinished
            else "Nothing.",
        ),
        ("Stops reading", unread and f"{unread}. Messages there expire, after 14 days at most."),
        ("Keeps", ", ".join(plan.kept)),
        *(("In the way", (obstacle, "red")) for obstacle in plan.obstacles),
    ]
    output.labelled(rows, stderr=True)


def _record(deployment: Deployment, plan: Removal, *, destroyed: bool) -> dict[str, object]:
    return {
        **deployment.where,
        "destroyed": destroyed,
        "stacks": [stack.name for stack in plan.stacks],
        **plan.unfinished,
        "jobs": plan.jobs,
        "rules": plan.rules,
        "unread": plan.unread,
        "kept": plan.kept,
        "reattach": vars(plan.reattach),
        "obstacles": plan.obstacles,
    }
