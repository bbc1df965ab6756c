"""Makes a letter of a message that has just arrived."""

from dataclasses import replace

from redrive.core.config.schema import Config
from redrive.core.deployment import drills
from redrive.core.letters.enums import Action, HoldScope
from redrive.core.letters.failure import Failure
from redrive.core.letters.ids import digest
from redrive.core.letters.letter import HistoryStep, Letter, LetterContent
from redrive.core.letters.message import Message
from redrive.core.letters.reasons import Reason
from redrive.core.letters.signatures import Signature
from redrive.core.origins import ParsedLetter, wrapped
from redrive.core.policy import decisions


def arrive(message: Message, config: Config, now: float, function: str = "") -> tuple[Letter, ParsedLetter]:
    """A new letter, in the state that the policy gives it at this time.

    `function` is the one that the message's DLQ was made for, if any.
    """
    adopted = config.adopted.get(message.queue)
    content = LetterContent(message, adopted.owner if adopted else function)
    parsed = content.parse()
    if wrapped.may_wrap_a_record(parsed, content.owner) and (record := wrapped.lambda_record_in(message)):
        content, parsed = replace(content, is_wrapped_record=True), record
    sent = message.sent_at or now
    since = round(sent if parsed.time is None else min(parsed.time, now), 3)
    if drills.is_drill(message.queue):
        # Whatever the policy says, since the alert and the retry are what a drill is there to prove.
        decision = decisions.Decision(Action.ALERT, Reason.DRILL.text())
    else:
        target_config = config.for_target(parsed.target, message.queue)
        decision = decisions.on_arrival(parsed, config, target_config, now - since)
    state = decision.action.state
    letter = Letter(
        # Equal bodies are not the same letter: a constant Input makes every event look alike.
        digest(message.queue, message.id),
        message.queue,
        parsed.target,
        parsed.origin,
        parsed.sender,
        parsed.failure.cause,
        parsed.failure.signature,
        state,
        since,
        round(sent, 3),
        message.size,
        (HistoryStep(now, state, decision.reason),),
        content,
        fifo_sequence=message.fifo_sequence,
        team=config.team_of(parsed.sender, parsed.target, message.queue),
        hold_scope=_hold_scope(parsed.failure),
    )
    return letter, parsed


def _hold_scope(failure: Failure) -> HoldScope:
    if failure.cause.is_refusal and not Signature.read(failure.signature).is_met_by_redrive_too:
        return HoldScope.SENDER
    return HoldScope.NOTHING
