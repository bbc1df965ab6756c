"""Dispatch's side of a job: one handler for each verb. A new verb is one class, and one entry here."""

from redrive.core.jobs.verbs import Verb
from redrive.flows.jobs.handlers.base import JobHandler
from redrive.flows.jobs.handlers.bookkeeping import DiscardHandler, EraseHandler, MoveHandler, RestoreHandler
from redrive.flows.jobs.handlers.extra_send import CopyHandler, ResendHandler
from redrive.flows.jobs.handlers.import_ import ImportHandler
from redrive.flows.jobs.handlers.retry import RetryHandler

HANDLERS: dict[Verb, type[JobHandler]] = {
    Verb.RETRY: RetryHandler,
    Verb.RESEND: ResendHandler,
    Verb.COPY: CopyHandler,
    Verb.DISCARD: DiscardHandler,
    Verb.RESTORE: RestoreHandler,
    Verb.ERASE: EraseHandler,
    Verb.IMPORT: ImportHandler,
    Verb.MOVE: MoveHandler,
}
