"""`retry --through`: a command is given each payload as `replay` gives it, and prints what is to be sent."""

from functools import partial

from redrive.api import planning
from redrive.aws.delivery.as_delivered import AsDelivered
from redrive.aws.operator.deployment import Deployment
from redrive.cli.payload_tools import side_by_side
from redrive.cli.payload_tools.shell import ShellCommand
from redrive.core.delivery.request import Unsendable
from redrive.core.letters.letter import Letter
from redrive.core.origins import ParsedLetter
from redrive.flows.jobs.rewrites import LEFT_EMPTY, RewriteFailed


def repair_through(deployment: Deployment, command: ShellCommand, threads: int) -> planning.RepairOf:
    as_delivered = AsDelivered(deployment.clients)

    def rewriter(letter: Letter, parsed: ParsedLetter) -> str:
        if not parsed.is_whole:  # Such as a broken rendering, which the command may mend.
            return _output_of(command, parsed.payload, letter.id)
        try:
            output = _output_of(command, as_delivered.payload_of(parsed), letter.id)
            return as_delivered.rewrapped(parsed, output)
        except Unsendable as reason:
            raise RewriteFailed(str(reason)) from None

    return planning.rewriting(rewriter, partial(side_by_side.mapped, threads=threads, stop=command.stop))


def _output_of(command: ShellCommand, payload: str, letter_id: str) -> str:
    problem, printed, errors = command.run(payload, letter_id)
    if problem:
        raise RewriteFailed(problem, errors)
    try:
        text = printed.decode()
    except UnicodeDecodeError:
        raise RewriteFailed("the command printed something other than UTF-8 text") from None
    if not text.strip():
        raise RewriteFailed(LEFT_EMPTY)
    # Most tools end their output with a line break, which is no part of the payload.
    if payload.endswith("\n") or not text.endswith("\n"):
        return text
    return text[:-1] if payload.endswith("\r") else text[:-1].removesuffix("\r")
