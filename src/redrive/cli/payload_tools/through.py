"""`retry --through`: each payload's new text is what a command prints."""

from functools import partial

from redrive.api import planning
from redrive.cli.payload_tools import side_by_side
from redrive.cli.payload_tools.shell import ShellCommand
from redrive.core.letters.letter import Letter
from redrive.core.origins import ParsedLetter
from redrive.flows.jobs.rewrites import RewriteFailed


def repair_through(command: ShellCommand, threads: int) -> planning.RepairOf:
    def rewriter(letter: Letter, parsed: ParsedLetter) -> str:
        problem, printed, errors = command.run(parsed.payload, letter.id)
        if problem:
            raise RewriteFailed(problem, errors)
        try:
            text = printed.decode()
        except UnicodeDecodeError:
            raise RewriteFailed("the command printed something other than UTF-8 text") from None
        # Most tools end their output with a line break, which is no part of the payload.
        if parsed.payload.endswith("\n") or not text.endswith("\n"):
            return text
        return text[:-1] if parsed.payload.endswith("\r") else text[:-1].removesuffix("\r")

    return planning.rewriting(rewriter, partial(side_by_side.mapped, threads=threads, stop=command.stop))
