"""A letter beside its target's live parameters: all that a request is built from."""

import re
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from redrive.core.delivery.request import Unsendable
from redrive.core.origins import ParsedLetter
from redrive.core.util import json_path
from redrive.core.util.values import immutable

TRANSFORMS = ("Input", "InputPath", "InputTransformer")

_HEADER_VALUE = re.compile(r"[\t -~]*")


class HttpParameters(NamedTuple):
    """A target's HTTP parameters for one event, as plain text that is not yet encoded for a URL."""

    path_values: list[str]
    query: dict[str, str]
    headers: dict[str, str]

    def fill_path(self, pieces: Sequence[str], noun: str) -> str:
        """Join the pieces of a path or URL that was split at each *, with a path value in each gap."""
        first, *rest = pieces
        if len(rest) != len(self.path_values):
            raise Unsendable(f"the target does not give one path parameter for each * in its {noun}")
        filled = first
        for value, piece in zip(self.path_values, rest, strict=True):
            filled += quote(value, safe="") + piece
        return filled


def transforms(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The settings by which a target gets something other than the event."""
    return {key: parameters[key] for key in TRANSFORMS if parameters.get(key, "$") != "$"}


@immutable
class RequestInput:
    """One letter and its target's live parameters, from which a `Target` builds a request."""

    token: str  # The same on every try of one letter, until a reply has spent it.
    parsed: ParsedLetter
    parameters: Mapping[str, Any]  # The live target, as ListTargetsByRule gives it.
    redirected: bool = False  # The payload was made for another target.

    @property
    def event(self) -> dict[str, Any] | None:
        """The original event. What a transformer made is not it, however alike they look."""
        return None if transforms(self.parameters) else self.parsed.event

    def event_for(self, path: str) -> str:
        """The text of the event, for reading a JSON path from."""
        if self.event is None:
            raise Unsendable(f"the target reads {path} from the event, and this payload is transformed")
        return self.parsed.payload

    def resolve(self, value: Any) -> Any:
        """A parameter, with each JSON path in it replaced by the event's value."""
        if isinstance(value, dict):
            return {key: self.resolve(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.resolve(each) for each in value]
        if isinstance(value, str) and json_path.is_path(value):
            return json_path.text_at(self.event_for(value), value)
        return value

    def http(self) -> HttpParameters:
        given = self.resolve(self.parameters.get("HttpParameters", {}))
        query = {self.resolve(name): value for name, value in given.get("QueryStringParameters", {}).items()}
        http = HttpParameters(given.get("PathParameterValues", []), query, given.get("HeaderParameters", {}))
        # No encoding keeps these from changing which resource a URL names.
        if not {"", ".", ".."}.isdisjoint(http.path_values):
            raise Unsendable("a path parameter is empty or only dots, and would name another resource")
        for name, value in http.headers.items():
            if not _HEADER_VALUE.fullmatch(value):
                raise Unsendable(f"the value of the header {name} is not printable ASCII")
        return http

    def fields(self, allowed: Container[str], *, ignore_others: bool = False) -> dict[str, Any]:
        """What the payload adds to a request that starts work. An untransformed event adds nothing."""
        if self.event is not None:
            return {}
        if self.redirected or not transforms(self.parameters):
            raise Unsendable("the payload is not an event, and was not transformed for this target")
        document = self.parsed.document
        if ignore_others and isinstance(document, dict):
            document = {key: value for key, value in document.items() if key in allowed}
        if not isinstance(document, dict) or not all(key in allowed for key in document):
            raise Unsendable("the payload has more than the request fields that EventBridge would pass on")
        template = self.parameters.get("InputTransformer", {}).get("InputTemplate", "")
        template = self.parameters.get("Input", template).lstrip()
        if template.startswith("{") and not all(key in template for key in document):
            raise Unsendable("the payload sets a request field that the target's own input does not")
        return document
