"""What a job would do with some letters of one lane. The CLI and dispatch pass both classes as JSON."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from redrive.core.delivery.reach import Reach
from redrive.core.jobs.outcomes import Outcome
from redrive.core.jobs.records import Job
from redrive.core.jobs.repairs import Repair
from redrive.core.jobs.verbs import Verb
from redrive.core.letters.change import DedupeRecord
from redrive.core.util.open_enum import OpenEnum


class Caution(OpenEnum):
    """Something that an operator should know of a letter that would be sent or restored."""

    SENDER_DISABLED = "sender disabled"
    TOO_OLD = "too old"
    DUPLICATE = "duplicate"
    NOT_JSON = "not JSON"
    NOT_CHANGED = "not changed"


@dataclass(frozen=True)
class ForecastRequest:
    """A retry of some letters of one lane, to be planned and not sent."""

    queue: str
    target: str
    ids: list[str]
    to: str = ""
    repair: Repair | None = None
    verb: Verb = Verb.RETRY
    group: str = ""
    # By key, what the job's earlier letters in this lane would have delivered.
    dedupe_records: dict[str, DedupeRecord] = field(default_factory=dict)

    def dump(self) -> dict[str, Any]:
        return vars(self) | {"repair": self.repair and self.repair.dumps().decode()}

    @classmethod
    def load(cls, data: dict[str, Any]) -> "ForecastRequest":
        repair = Repair.loads(data["repair"].encode()) if data["repair"] else None
        verb, records = Verb(data["verb"]), _load_records(data["dedupe_records"])
        return cls(
            data["queue"], data["target"], data["ids"], data["to"], repair, verb, data["group"], records
        )

    @property
    def job(self) -> Job:
        return Job("", self.verb, to=self.to, group=self.group)


@dataclass
class Forecast:
    """The outcomes that the letters would have, if the target accepted each one. It quotes no payload."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    cautions: Counter[Caution] = field(default_factory=Counter)
    repaired_letter: str = ""  # The id of the first that the repair changes.
    reach: Reach = field(default_factory=Reach)  # Of the redirect's target.
    unchecked: str = ""  # Why it was not made by dispatch, from the live route.
    dedupe_records: dict[str, DedupeRecord] = field(default_factory=dict)  # Those that its sends would write.

    def dump(self) -> dict[str, Any]:
        return vars(self) | {"outcomes": {str(outcome): count for outcome, count in self.outcomes.items()}}

    @classmethod
    def load(cls, data: dict[str, Any]) -> "Forecast":
        return cls(
            Counter({Outcome.read(text): count for text, count in data["outcomes"].items()}),
            Counter({Caution.read(text): count for text, count in data["cautions"].items()}),
            data["repaired_letter"],
            Reach(*data["reach"]),
            data["unchecked"],
            _load_records(data["dedupe_records"]),
        )


def _load_records(data: dict[str, Any]) -> dict[str, DedupeRecord]:
    return {key: DedupeRecord(*each) for key, each in data.items()}
