"""What was typed into each form, so that any way back to it finds it as it was. It is never on disk."""

from dataclasses import dataclass, field

from redrive.console.recent import Recent

_KEPT = 64


@dataclass
class Draft:
    """One form's fields, and what came of sending them."""

    url: str  # The form's own.
    fields: dict[str, str] = field(default_factory=dict)
    problem: str = ""
    reason: str = ""  # Typed on the preview that the form led to.
    job: str = ""  # The one that it started.


class Drafts:
    """The drafts of the forms that were last sent."""

    def __init__(self) -> None:
        self._kept = Recent[Draft](_KEPT)

    def find(self, url: str) -> Draft | None:
        return self._kept.get(url)

    def of(self, url: str) -> Draft:
        """An empty one, which is not kept, if the form has not been sent."""
        return self.find(url) or Draft(url)

    def of_job(self, job: str) -> Draft | None:
        return next((each for each in self._kept.values() if each.job == job), None)

    def keep(self, draft: Draft) -> None:
        self._kept.put(draft.url, draft)

    def forget(self, url: str) -> None:
        self._kept.remove(url)
