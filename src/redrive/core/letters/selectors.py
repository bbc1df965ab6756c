"""Which letters a command is about."""

import base64
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from redrive.core.config.alerts import NO_TEAM
from redrive.core.errors import InputError, Option
from redrive.core.letters.enums import Cause, State
from redrive.core.letters.letter import Letter, LetterContent
from redrive.core.util import exact_json, spellings
from redrive.core.util.globs import matches_arn


@dataclass(frozen=True)
class Selectors:
    """A letter must satisfy every selector given, and any one of a selector's values."""

    incidents: tuple[str, ...] = ()  # Ids, or prefixes of them.
    states: tuple[State, ...] = ()
    causes: tuple[Cause, ...] = ()
    targets: tuple[str, ...] = ()
    since: float = -math.inf
    until: float = math.inf
    contains: str | None = None
    where: str | None = None
    limit: int | None = None
    teams: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()  # Patterns of a rule or any other sender.
    job: str | None = None  # The id, or its start, of the last job that dealt with a letter.
    ignore_case: bool = False  # Of `contains`.
    searches_all_content: bool = False  # `contains` also looks in attributes and error text.

    def __post_init__(self) -> None:
        if self.since > self.until:
            raise InputError(
                Option("since"), " is later than ", Option("until"), ", so nothing could match. Swap them."
            )
        if self.ignore_case and self.contains is None:
            raise InputError(Option("ignore-case"), " needs ", Option("contains"), ", with the text to find.")

    @property
    def reads_payloads(self) -> bool:
        return self.contains is not None or self.where is not None

    @property
    def reads_letters(self) -> bool:
        """The index alone cannot tell which letters match."""
        return self.reads_payloads or bool(self.teams or self.rules or self.job)

    def admits_incident(self, incident_id: str, cause: Cause, target: str) -> bool:
        return (
            (not self.incidents or incident_id.startswith(self.incidents))
            and (not self.causes or cause in self.causes)
            and (not self.targets or matches_arn(self.targets, target))
        )

    def admits_state(self, state: State) -> bool:
        return not self.states or state in self.states

    def admits_time(self, since: float) -> bool:
        return self.since <= since <= self.until

    def admits(self, letter: Letter) -> bool:
        return self._admits_all_but_payload(letter) and (
            not self.reads_payloads or self._admits_payload(letter)
        )

    def cannot_judge(self, letter: Letter) -> bool:
        """Whether it matches depends on a payload that is missing."""
        return self.reads_payloads and letter.payload_is_missing and self._admits_all_but_payload(letter)

    def _admits_all_but_payload(self, letter: Letter) -> bool:
        return (
            self.admits_incident(letter.incident, letter.cause, letter.target)
            and self.admits_state(letter.state)
            and self.admits_time(letter.since)
            and (not self.teams or (letter.team or NO_TEAM) in self.teams)
            and (not self.rules or matches_arn(self.rules, letter.sender))
            and (not self.job or letter.job.startswith(self.job))
        )

    def excerpt(self, letter: Letter) -> spellings.Excerpt | None:
        """Where `contains` matches."""
        if self.contains is None or letter.content is None:
            return None
        texts = self._searched_texts(letter.content)
        found = (spellings.excerpt(text, self.contains, ignore_case=self.ignore_case) for text in texts)
        return next(filter(None, found), None)

    def _admits_payload(self, letter: Letter) -> bool:
        if (content := letter.content) is None:
            return False
        if self.contains is not None:
            texts = self._searched_texts(content)
            if not any(
                spellings.contains(text, self.contains, ignore_case=self.ignore_case) for text in texts
            ):
                return False
        if self.where is None:
            return True
        # To JMESPath every field of nothing is null, so a comparison of two fields would be true.
        document = content.parse().document
        return document is not None and exact_json.satisfies(self.where, document)

    def _searched_texts(self, content: LetterContent) -> Iterator[str]:
        message = content.message
        yield from (message.body, content.patched or "")
        if not self.searches_all_content:
            return
        yield from (content.error, message.system.get("MessageGroupId", ""))
        yield message.system.get("MessageDeduplicationId", "")
        for name, attribute in message.attributes.items():
            yield from (name, attribute.value)
            if attribute.type.startswith("Binary"):
                with suppress(ValueError):  # An imported letter's may not be base64.
                    yield base64.b64decode(attribute.value).decode(errors="replace")
