"""`redrive.Client`."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from redrive import config_file
from redrive.api import planning
from redrive.api.jobs import Job, Plan
from redrive.api.selecting import Select, checked, selectors_of
from redrive.api.values import Incident, Letter, Status
from redrive.aws.operator.explain_errors import explained
from redrive.aws.operator.locate import locate
from redrive.core.config import operator_input, validators
from redrive.core.errors import InputError
from redrive.core.incidents.incident import by_urgency, totals
from redrive.core.jobs.repairs import Repair
from redrive.core.jobs.verbs import Verb
from redrive.core.letters import letter as stored
from redrive.core.origins import ParsedLetter
from redrive.flows import controls
from redrive.flows.jobs import reports
from redrive.flows.jobs.rewrites import RewriteFailed, Rewriter
from redrive.flows.queries import search


class Retry(Select, total=False):
    """The selectors, and the options of `redrive retry`."""

    rate: float
    to: str
    group_id: str
    again: bool
    copy: bool
    all: bool
    repair: Callable[[str], str]  # Gives each payload's new text. A letter on which it raises is not sent.
    patch: Sequence[Mapping[str, Any]]  # A JSON Patch.
    rerender: bool
    template: str


class Client:
    """One deployment of Redrive, reached with your own AWS credentials. Every error is a RedriveError.

    Each argument defaults as on the command line. An `id` is that of a letter or an incident, or its start.
    """

    def __init__(
        self,
        *,
        region: str | None = None,
        profile: str | None = None,
        deployment: str | None = None,
        config: str | Path | None = None,
    ) -> None:
        settings = config_file.settings(Path(config) if config else None)
        self._deployment = locate(
            profile, region, deployment or os.environ.get("REDRIVE_DEPLOYMENT"), settings
        )

    def status(self) -> Status:
        with explained(self._deployment):
            found = self._deployment.ledger.incidents()
        open_incidents = tuple(Incident.of(each) for each in by_urgency(found) if each.unfinished)
        return Status(**{str(name): count for name, count in totals(found).items()}, incidents=open_incidents)

    def letters(self, **select: Unpack[Select]) -> Iterator[Letter]:
        """Each letter that matches, once, with its payload. They are read as you go."""
        selectors = selectors_of(select)

        def found() -> Iterator[Letter]:
            with explained(self._deployment):
                yield from (Letter.of(each) for _, each in search.letters(self._deployment.ledger, selectors))

        return found()

    def letter(self, id: str) -> Letter:
        with explained(self._deployment):
            return Letter.of(search.letter(self._deployment.ledger, id))

    def job(self, id: str) -> Job:
        with explained(self._deployment):
            return Job(self._deployment, reports.find(self._deployment.ledger, id)).refresh()

    def retry(self, *ids: str, reason: str = "", **options: Unpack[Retry]) -> Job:
        """Start sending the letters. Raises NothingSelected if none matches."""
        return self.plan_retry(*ids, **options).start(_reason(reason))

    def plan_retry(self, *ids: str, **options: Unpack[Retry]) -> Plan:
        """As `retry`, but you can look at what it would do before you start it."""
        given: dict[str, Any] = dict(options)

        def option(name: str, read: Callable[[Any], Any], default: object) -> Any:
            return checked(name, read, given.pop(name)) if name in given else default

        sending = planning.Sending(
            rate=option("rate", validators.rate, None),
            to=option("to", validators.arn(), ""),
            group=option("group_id", operator_input.message_group, ""),
            again=option("again", validators.flag, False),
            copy=option("copy", validators.flag, False),
            repair_of=self._repair_of(
                *(given.pop(name, None) for name in ("repair", "patch", "rerender", "template"))
            ),
        )
        everything = option("all", validators.flag, False)
        # A copy has nothing cached, and so obeys today's residency policy.
        return planning.plan_retry(
            replace(self._deployment), selectors_of(given), ids, sending, everything=everything
        )

    def discard(self, *ids: str, reason: str = "", all: bool = False, **select: Unpack[Select]) -> Job:
        """Give up on letters. It needs ids, a selector or `all`."""
        plan = planning.plan(self._deployment, Verb.DISCARD, selectors_of(select), ids, everything=all)
        return plan.start(_reason(reason))

    def restore(self, *ids: str, reason: str = "", duplicates: bool = False, **select: Unpack[Select]) -> Job:
        """Bring discarded letters back, as parked."""
        plan = planning.plan(self._deployment, Verb.RESTORE, selectors_of(select), ids, duplicates=duplicates)
        return plan.start(_reason(reason))

    def pause(self, target: str | None = None, *, reason: str = "") -> list[str]:
        """Stop delivery to a target, or to all. Returns the ARNs that the name matched, or `*`."""
        deployment = self._deployment
        with explained(deployment):
            targets = controls.targets_named(deployment.services, target)
            controls.pause(deployment.services, targets, deployment.caller, _reason(reason))
        return targets

    def resume(self, target: str | None = None, *, reason: str = "") -> list[str]:
        """Lift the pause of a target, or every pause. Returns those that were paused."""
        deployment = self._deployment
        with explained(deployment):
            pauses = controls.pauses_named(deployment.services, target)
            controls.resume(deployment.services, pauses, deployment.caller, _reason(reason))
        return [each.id for each in pauses]

    def _repair_of(self, repair: Any, patch: Any, rerender: Any, template: Any) -> planning.RepairOf | None:
        if (repair is not None) + (patch is not None) + bool(rerender or template) > 1:
            raise InputError("Give only one of repair, patch and rerender.")
        if repair is not None:
            if not callable(repair):
                raise InputError("repair must be a function that takes a payload and returns the new one.")
            return planning.rewriting(_calling(repair))
        if patch is not None:
            parsed = checked("patch", lambda value: Repair.of_patch(json.dumps(value)), patch)
            return lambda proposal: parsed
        if rerender or template:
            return planning.rewriting(planning.rerenderer(self._deployment, [template] if template else []))
        return None


def _calling(repair: Callable[[str], str]) -> Rewriter:
    def rewriter(letter: stored.Letter, parsed: ParsedLetter) -> str:
        try:
            text = repair(parsed.payload)
        except Exception as error:
            raise RewriteFailed(f"the repair raised {type(error).__name__}", str(error)) from None
        if not isinstance(text, str):
            raise InputError(f"repair returned a {type(text).__name__}. Return the payload's new text.")
        return text

    return rewriter


def _reason(reason: str) -> str:
    return checked("reason", operator_input.reason, reason)
