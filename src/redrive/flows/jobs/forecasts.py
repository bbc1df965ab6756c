"""Works out what a job would do, with the code that will do it. It changes nothing and sends nothing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from redrive.core.delivery.reach import Reach
from redrive.core.delivery.request import Refused
from redrive.core.jobs.forecast import Caution, Forecast, ForecastRequest
from redrive.core.jobs.outcomes import GONE, Outcome, OutcomeType, SkipReason
from redrive.core.jobs.records import Job
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.change import DedupeRecord
from redrive.core.letters.letter import Letter
from redrive.core.letters.signatures import Signature
from redrive.core.policy.duplicates import is_known_duplicate
from redrive.core.policy.redelivery import RedeliveryPolicy
from redrive.core.util import json_text
from redrive.flows.delivery.dry_run import GivenLetters, dry_run
from redrive.flows.delivery.plan import PlannedLetter
from redrive.flows.delivery.source import LoadedLetter
from redrive.flows.jobs.handlers import HANDLERS
from redrive.flows.jobs.handlers.base import reason_to_skip
from redrive.flows.jobs.handlers.retry import prepared
from redrive.flows.ports import Ledger, Services, TargetClient

ReachCheck = Callable[[str, str], Reach]  # For a DLQ and the target of a redirect. Raises Refused.


def of_bookkeeping(ledger: Ledger, job: Job, ids: Sequence[str]) -> Forecast:
    """For a job that sends nothing, and so needs no route."""
    forecast = Forecast()
    if job.verb is Verb.IMPORT:
        known = len(ledger.get(ids, payloads=False))
        forecast.outcomes[Outcome(OutcomeType.SKIPPED, SkipReason.ALREADY_IMPORTED)] = known
        forecast.outcomes[Outcome(OutcomeType.IMPORTED)] = len(ids) - known
    else:
        for letter in _not_skipped(ledger, job, ids, forecast):
            forecast.outcomes[HANDLERS[job.verb].outcome_of(letter)] += 1
            if job.verb is Verb.RESTORE and is_known_duplicate(letter):
                forecast.cautions[Caution.DUPLICATE] += 1
    forecast.outcomes = +forecast.outcomes
    return forecast


def of_retry(
    services: Services, request: ForecastRequest, target_client: TargetClient, check_reach: ReachCheck
) -> Forecast:
    forecast, now, config = Forecast(), services.clock.now(), services.config
    policy = RedeliveryPolicy(config, config.for_target(request.target, request.queue), services.random)
    source = GivenLetters(_prepared(services.ledger, request, forecast), to=request.to, by_operator=True)
    if request.to:
        with suppress(Refused):  # The dry run meets the same refusal, and says what comes of it.
            forecast.reach = check_reach(request.queue, request.to)

    def delivered(keys: Sequence[str]) -> dict[str, DedupeRecord]:
        return services.ledger.dedupe_records(keys) | request.dedupe_records

    dedupe_lookup = None if request.verb.is_extra_send else delivered
    try:
        for each in dry_run(source, policy, target_client, now, dedupe_lookup):
            if isinstance(each, PlannedLetter):
                sent = OutcomeType.HANDED_OVER if each.request.outcome_unknown else OutcomeType.DELIVERED
                forecast.outcomes[Outcome(sent)] += 1
                forecast.dedupe_records |= each.dedupe_records
                forecast.cautions.update(_cautions(each, policy, now))
                if request.repair:
                    _note_repair(each, forecast)
            else:
                forecast.outcomes[HANDLERS[request.verb].outcome_of(each.after)] += 1
    except Refused as refusal:
        return Forecast(unchecked=refusal.failure.signature)
    forecast.outcomes = +forecast.outcomes
    return forecast


def _not_skipped(ledger: Ledger, job: Job, ids: Sequence[str], forecast: Forecast) -> Iterator[Letter]:
    letters = ledger.get(ids, payloads=job.verb.sends)
    forecast.outcomes[GONE] += len(ids) - len(letters)
    for letter in letters:
        if reason := reason_to_skip(job, letter):
            forecast.outcomes[Outcome(OutcomeType.SKIPPED, reason)] += 1
        else:
            yield letter


def _prepared(ledger: Ledger, request: ForecastRequest, forecast: Forecast) -> Iterator[LoadedLetter]:
    job = request.job
    return (prepared(each, job, request.repair) for each in _not_skipped(ledger, job, request.ids, forecast))


def _cautions(planned: PlannedLetter, policy: RedeliveryPolicy, now: float) -> Iterator[Caution]:
    letter, parsed, request = planned.letter, planned.parsed, planned.request
    if request.owner_refusal and Signature.read(request.owner_refusal.signature).sender_disabled:
        yield Caution.SENDER_DISABLED
    if policy.reason_if_too_old(letter, parsed, request, now):
        yield Caution.TOO_OLD
    if is_known_duplicate(letter):
        yield Caution.DUPLICATE


def _note_repair(planned: PlannedLetter, forecast: Forecast) -> None:
    assert planned.letter.content
    before, after = planned.letter.content.parse().payload, planned.parsed.payload
    if before == after:
        forecast.cautions[Caution.NOT_CHANGED] += 1
        return
    forecast.repaired_letter = forecast.repaired_letter or planned.letter.id
    if not json_text.is_json(after):
        forecast.cautions[Caution.NOT_JSON] += 1
