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
from redrive.core.letters.selectors import Selectors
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
    A job needs ids, a selector or `all=True`.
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
        """The totals, and each open incident."""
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
        """One letter, with its payload."""
        with explained(self._deployment):
            return Letter.of(search.letter(self._deployment.ledger, _text("id", id)))

    def job(self, id: str) -> Job:
        """A job that was started earlier."""
        with explained(self._deployment):
            return Job(self._deployment, reports.find(self._deployment.ledger, _text("id", id))).refresh()

    def retry(self, *ids: str, reason: str = "", **options: Unpack[Retry]) -> Job:
        """Start sending the letters. Raises NothingSelected if none matches."""
        reason = _reason(reason)  # Before a repair has been run on every letter.
        return self.plan_retry(*ids, **options).start(reason)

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
                option("repair", _function, None),
                option("patch", lambda value: Repair.of_patch(json.dumps(value)), None),
                option("rerender", validators.flag, False),
                option("template", validators.text, ""),
            ),
        )
        everything = option("all", validators.flag, False)
        selectors = _choice(sending.verb, ids, given, everything)
        # A copy has nothing cached, and so obeys today's residency policy.
        return planning.plan_retry(replace(self._deployment), selectors, ids, sending, everything=everything)

    def discard(self, *ids: str, reason: str = "", all: bool = False, **select: Unpack[Select]) -> Job:
        """Give up on letters."""
        selectors = _choice(Verb.DISCARD, ids, select, all)
        return planning.plan(self._deployment, Verb.DISCARD, selectors, ids, everything=all).start(reason)

    def restore(
        self,
        *ids: str,
        reason: str = "",
        all: bool = False,
        duplicates: bool = False,
        **select: Unpack[Select],
    ) -> Job:
        """Bring discarded letters back, as parked."""
        selectors = _choice(Verb.RESTORE, ids, select, all)
        duplicates = checked("duplicates", validators.flag, duplicates)
        return planning.plan(self._deployment, Verb.RESTORE, selectors, ids, duplicates=duplicates).start(
            reason
        )

    def pause(self, target: str | None = None, *, reason: str = "") -> list[str]:
        """Stop delivery to a target, or to all. Returns the ARNs that the name matched, or `*`."""
        deployment = self._deployment
        with explained(deployment):
            targets = controls.targets_named(deployment.services, _target(target))
            controls.pause(deployment.services, targets, deployment.caller, _reason(reason))
        return targets

    def resume(self, target: str | None = None, *, reason: str = "") -> list[str]:
        """Lift the pause of a target, or every pause. Returns those that were paused."""
        deployment = self._deployment
        with explained(deployment):
            pauses = controls.pauses_named(deployment.services, _target(target))
            controls.resume(deployment.services, pauses, deployment.caller, _reason(reason))
        return [each.id for each in pauses]

    def _repair_of(
        self, repair: Callable[[str], str] | None, patch: Repair | None, rerender: bool, template: str
    ) -> planning.RepairOf | None:
        if (repair is not None) + (patch is not None) + bool(rerender or template) > 1:
            raise InputError("Give only one of repair, patch and rerender.")
        if repair is not None:
            return planning.rewriting(_calling(repair))
        if patch is not None:
            return lambda proposal: patch
        if rerender or template:
            return planning.rewriting(planning.rerenderer(self._deployment, [template] if template else []))
        return None


def _choice(verb: Verb, ids: Sequence[str], select: Mapping[str, object], everything: bool) -> Selectors:
    """Nobody is asked first, so a list of ids that turned out empty must not mean every letter."""
    for each in ids:
        _text("id", each)
    selectors = selectors_of(select)
    planning.require_a_choice(verb, selectors, ids, checked("all", validators.flag, everything))
    return selectors


def _function(repair: Any) -> Any:
    if not callable(repair):
        raise ValueError("give a function that takes a payload and returns the new one")
    return repair


def _text(name: str, value: str) -> str:
    return checked(name, validators.text, value)


def _target(target: str | None) -> str | None:
    return None if target is None else _text("target", target)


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
