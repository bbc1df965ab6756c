"""Reads what add_override() was given. CDK has no getter for it, but a matcher can capture any field."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

import jsii
from aws_cdk import (
    CfnResource,
    ITokenResolver,
    Stack,
    StringConcat,
    Token,
    Tokenization,
    TokenizedStringFragments,
)
from aws_cdk.assertions import Capture, Match, Matcher

from redrive.core.errors import InputError

# Private to CDK, which is why _require_readable() tries them first.
_OVERRIDES, _CAPTURED = "rawOverrides", "_captured"
_ANYTHING = Match.any_value()
_NONE = Match.object_like({_OVERRIDES: Match.object_equals({})})


def of(resource: CfnResource) -> dict[str, Any]:
    _require_readable()
    return _read(resource)


@cache
def _require_readable() -> None:
    """An override that went unseen could leave a target without the DLQ, and nothing would say so."""
    sample = CfnResource(Stack(), "Sample", type="Sample::Sample::Sample")
    sample.add_property_override("Set", "value")
    sample.add_property_deletion_override("Deleted")
    try:
        found = _read(sample), deleted(sample, ("Properties",), {"Deleted": 1, "Kept": 1}, ["Set"])
    except (LookupError, TypeError, RuntimeError):
        found = None
    if found != ({"Properties": {"Set": "value"}}, ["Deleted"]):
        raise InputError(
            f"Redrive cannot read a resource's overrides in aws-cdk-lib {version('aws-cdk-lib')}, so it "
            "cannot tell whether a source is covered. Upgrade Redrive, or go back to an earlier aws-cdk-lib."
        )


def _read(resource: CfnResource) -> dict[str, Any]:
    if not _NONE.test(resource).has_failed():  # The usual case, in far fewer round trips to Node.
        return {}
    capture = Capture()
    Match.object_like({_OVERRIDES: capture}).test(resource).finished()
    # Resolving the capture gives plain data.
    data = Tokenization.resolve(capture, scope=resource, resolver=_KEEP_TOKENS, remove_empty=False)
    return dict(data[_CAPTURED][0])


def has_deletions(resource: CfnResource, overrides: dict[str, Any]) -> bool:
    """Python is never shown a deletion override, but a matcher objects to its key."""

    def keys_of(value: Any) -> Any:
        return {key: keys_of(each) for key, each in value.items()} if isinstance(value, dict) else _ANYTHING

    return Match.object_like({_OVERRIDES: Match.exact(keys_of(overrides))}).test(resource).has_failed()


def deleted(resource: CfnResource, path: tuple[str, ...], holder: Any, visible: list[str]) -> list[str]:
    """The keys of `holder` that deletion overrides remove."""

    def keys_but(*names: str) -> float:
        matcher: Matcher = Match.object_equals({name: Match.absent() for name in names})
        for key in reversed((_OVERRIDES, *path)):
            matcher = Match.object_like({key: matcher})
        return matcher.test(resource).fail_count

    if (total := keys_but()) <= len(visible):
        return []
    keys = map(str, range(len(holder)) if isinstance(holder, list) else holder)
    spellings = ((key, key[:1].swapcase() + key[1:]) for key in keys)
    return [both[0] for both in spellings if not set(both) & set(visible) and keys_but(*both) < total]


@jsii.implements(ITokenResolver)
class _KeepTokens:
    """Resolves each token to itself."""

    def resolve_token(self, t: Any, context: Any, post_processor: Any) -> Any:
        return t

    def resolve_string(self, s: TokenizedStringFragments, context: Any) -> str:
        return Token.as_string(s.join(StringConcat()))

    def resolve_list(self, l: Sequence[str], context: Any) -> Any:  # noqa: E741
        return l


_KEEP_TOKENS = _KeepTokens()
