"""What was searched for is often personal data, and a URL stays in the browser's history.

So the text is kept in memory, and URLs have only a key to it.
"""

import hmac
import json
import secrets

from redrive.console.recent import Recent
from redrive.core.errors import InputError

FIELDS = ("text", "where")
KEY = "search"  # The parameter that stands for those fields in a URL.
_KEPT = 256

Texts = dict[str, list[str]]  # By field.


class SearchTexts:
    """The texts of the searches that were last used."""

    def __init__(self) -> None:
        self._kept = Recent[Texts](_KEPT)
        self._secret = secrets.token_bytes(32)  # Or a guess at the text could be checked against its key.

    def keep(self, texts: Texts) -> str:
        """The same texts get the same key, since a form's draft is found by its URL."""
        key = hmac.new(self._secret, json.dumps(texts).encode(), "sha256").hexdigest()[:24]
        self._kept.put(key, texts)
        return key

    def find(self, key: str) -> Texts:
        if (texts := self._kept.get(key)) is None:
            raise InputError("The console no longer has the text of this search; search again.")
        return texts
