"""One failure to deliver, classified."""

from redrive.core.letters.enums import Cause, Exhausted
from redrive.core.letters.signatures import KnownFailure, Signature
from redrive.core.util.values import immutable


@immutable
class Failure:
    """What went wrong with a delivery, whether AWS was making it or Redrive was."""

    cause: Cause
    signature: str
    code: str = ""  # As AWS gave it. `[[policy]]` matches this.
    text: str = ""  # The error's own message, which counts as payload.
    exhausted: Exhausted = Exhausted.NONE
    retry_after: float = 0  # Seconds for which the target asked to be left alone.
    asked_to_stop: bool = False  # The endpoint told EventBridge not to try this event again.
    token_is_spent: bool = False  # Nothing was started, and the same token would only repeat this reply.

    @classmethod
    def of(cls, known: KnownFailure) -> "Failure":
        return cls(known.cause, known.signature)

    @classmethod
    def of_residency(cls, forbidden_region: str) -> "Failure":
        return cls(Cause.DENIED, str(Signature(forbidden_region=forbidden_region)))
