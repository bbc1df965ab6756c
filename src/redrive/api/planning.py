"""Turns what an operator asked for into a Plan, alike for Python, the command line and the console."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from redrive.api.jobs import Plan
from redrive.aws.events import rules
from redrive.aws.operator.deployment import Deployment
from redrive.aws.operator.explain_errors import explained
from redrive.core.config import operator_input
from redrive.core.errors import InputError, Option, RedriveError
from redrive.core.jobs import rerender
from redrive.core.jobs.repairs import Repair
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.enums import State
from redrive.core.letters.letter import Letter
from redrive.core.letters.reasons import Undeliverable
from redrive.core.letters.selectors import Selectors
from redrive.core.origins import ParsedLetter
from redrive.flows.delivery import redirects
from redrive.flows.jobs.proposal import Proposal
from redrive.flows.jobs.rewrites import RewriteFailed, Rewriter, Rewrites, Rewritten, rewrite

# Makes a repair for the letters that were selected.
RepairOf = Callable[[Proposal], Repair | Rewrites]
# As `map` over so many letters. An interface may show progress, or work on several at once.
LetterMap = Callable[[Callable[[Letter], Rewritten], Iterable[Letter], int], Iterable[Rewritten]]


@dataclass(frozen=True)
class Sending:
    """The options of a retry."""

    rate: float | None = None
    to: str = ""
    group: str = ""
    again: bool = False
    copy: bool = False
    repair_of: RepairOf | None = None

    def __post_init__(self) -> None:
        if self.copy and not self.to:
            raise InputError(Option("copy"), " needs ", Option("to"), ", with the ARN to send to.")
        redirects.check_group(self.group, self.to)

    @property
    def verb(self) -> Verb:
        if self.copy:
            return Verb.COPY
        return Verb.RESEND if self.again else Verb.RETRY


def plan_retry(
    deployment: Deployment,
    selectors: Selectors,
    ids: Sequence[str],
    sending: Sending,
    *,
    everything: bool = False,
) -> Plan:
    if sending.again:
        require_a_choice(Verb.RESEND, selectors, ids, everything)
    if sending.copy and not (selectors.states or ids):
        states = (State.DELIVERED,) if sending.again else (State.HELD, State.PARKED)
        selectors = replace(selectors, states=states)
    proposal = plan(deployment, sending.verb, selectors, ids).proposal.at_rate(sending.rate)
    with explained(deployment):
        if sending.to:
            _refuse_copy_to_own_target(proposal, sending)
            proposal = proposal.redirected(sending.to, deployment.residency, sending.group)
        if sending.repair_of and proposal.selection:
            proposal = proposal.repaired(sending.repair_of(proposal))
        if proposal.selection and (
            sending.verb.is_extra_send or sending.group or isinstance(proposal.repair, Rewrites)
        ):
            _require_current_dispatch(deployment)
    return Plan(deployment, proposal)


def plan(
    deployment: Deployment,
    verb: Verb,
    selectors: Selectors,
    ids: Sequence[str] = (),
    *,
    everything: bool = False,
    duplicates: bool = False,
) -> Plan:
    """`ids` are those of letters, or of incidents."""
    if verb in (Verb.DISCARD, Verb.ERASE):
        require_a_choice(verb, selectors, ids, everything)
    selectors, letters = with_ids(selectors, ids)
    with explained(deployment):
        return Plan(
            deployment, Proposal.select(deployment.services, verb, selectors, letters, duplicates=duplicates)
        )


def with_ids(selectors: Selectors, ids: Sequence[str]) -> tuple[Selectors, list[str]]:
    """The selectors with any incidents among the ids, and the ids of letters."""
    letters = [each for each in ids if not each.strip().lower().startswith("i-")]
    incidents = tuple(operator_input.incident_prefix(each) for each in ids if each not in letters)
    if incidents and letters:
        raise InputError("Give ids of letters or of incidents, not both at once.")
    return replace(selectors, incidents=selectors.incidents + incidents), letters


def one_by_one(
    work: Callable[[Letter], Rewritten], letters: Iterable[Letter], count: int
) -> Iterable[Rewritten]:
    return map(work, letters)


def rewriting(rewriter: Rewriter, letter_map: LetterMap = one_by_one) -> RepairOf:
    def repair_of(proposal: Proposal) -> Rewrites:
        return Rewrites(letter_map(partial(rewrite, rewriter), proposal.letters(), len(proposal.selection)))

    return repair_of


def rerenderer(deployment: Deployment, given: Sequence[str] = ()) -> Rewriter:
    """With no templates given, it takes those that each letter's rule has now."""

    @cache
    def live(rule: str, target: str) -> list[str]:
        try:
            with explained():
                listed = rules.targets_of(deployment.clients, rule, deployment.identity["Account"])
        except RedriveError as error:
            raise RedriveError(
                f"The rule's template cannot be read. {error} Or give it with ", Option("template"), "."
            ) from None
        return rerender.templates_for(target, listed)

    def rerendered(letter: Letter, parsed: ParsedLetter) -> str:
        if parsed.undeliverable is not Undeliverable.BROKEN_RENDERING:
            raise RewriteFailed(rerender.Problem.NOT_BROKEN)
        try:
            return rerender.rerender(parsed.payload, given or live(letter.sender, letter.target))
        except rerender.Declined as declined:
            raise RewriteFailed(declined.problem) from None

    return rerendered


def require_a_choice(verb: Verb, selectors: Selectors, ids: Sequence[str], everything: bool) -> None:
    if not (ids or everything or selectors != Selectors()):
        problem = f"Say which letters to {verb}, by id or with a selector such as "
        raise InputError(problem, Option("incident"), "; or pass ", Option("all"), ".")


def _refuse_copy_to_own_target(proposal: Proposal, sending: Sending) -> None:
    if sending.copy and any(target == sending.to for _, target in proposal.selection.lanes.values()):
        problem = "A copy to the letters' own target would be a delivery that is not recorded. Leave out "
        raise InputError(problem, Option("copy"), ".")


def _require_current_dispatch(deployment: Deployment) -> None:
    """The dispatch of release 0.1.0 would take a copy, a resend or a rewrite for a plain retry."""
    try:
        _ = deployment.settings_file
    except RedriveError as error:
        raise RedriveError(f"This needs a dispatch that is known to be up to date. {error}") from None
