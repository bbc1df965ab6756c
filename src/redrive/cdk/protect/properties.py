"""A resource's properties as its template will have them: with overrides, and with tokens intact."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, cast

import jsii
from aws_cdk import (
    Aws,
    CfnDynamicReference,
    CfnDynamicReferenceService,
    CfnResource,
    Fn,
    IResolveContext,
    ITokenResolver,
    Reference,
    SecretValue,
    StringConcat,
    Token,
    Tokenization,
    TokenizedStringFragments,
)
from aws_cdk.assertions import Capture, Match, Matcher
from constructs import Construct

from redrive.cdk import tokens
from redrive.cdk.protect.conditions import When

Path = tuple[str | int, ...]

_OVERRIDES = "rawOverrides"
_ANYTHING = Match.any_value()
_DYNAMIC_REFERENCE = re.compile(r"\{\{resolve:(ssm|secretsmanager):(.+)\}\}")
_DYNAMIC_SERVICES = {
    "ssm": CfnDynamicReferenceService.SSM,
    "secretsmanager": CfnDynamicReferenceService.SECRETS_MANAGER,
}
_NO_VALUE = {"Ref": "AWS::NoValue"}
_PSEUDO_PARAMETERS = {
    "AWS::Partition": Aws.PARTITION,
    "AWS::Region": Aws.REGION,
    "AWS::AccountId": Aws.ACCOUNT_ID,
}


class Properties:
    """Reads and sets properties by their CloudFormation names, however the app gave them."""

    def __init__(self, resource: CfnResource) -> None:
        self._resource = resource
        self._context = cast(IResolveContext, _Context(resource))
        overrides = _overrides_of(resource)
        self._overrides = overrides.get("Properties", {})
        self._value = resource._cfn_properties
        if "Properties" in overrides:
            self._has_deletions = _has_deletions(resource, overrides)
            self._value = self._merged(self._value, self._overrides, ("Properties",))
        condition = resource.cfn_options.condition
        name = overrides.get("Condition") or (condition and condition.logical_id)
        self.when: When = ((name, True),) if name else ()

    def get(self, *path: str | int) -> Any:
        """The value at a path, or None. An expression on the way, which may hide one, is returned whole."""
        value = self._value
        for key in path:
            value = self._unwrapped(value)
            if value is None or value == _NO_VALUE:
                return None
            if isinstance(value, str) or (is_intrinsic(value) and key not in value):
                return value
            value = _child(value, key)
        if isinstance(value, str):
            return None if value == Aws.NO_VALUE else value
        value = self._unwrapped(value)
        return None if value == _NO_VALUE else value

    def text(self, *path: str | int) -> str:
        """The value as text, in which each reference is a token that can be followed. Empty if absent."""
        value = self.get(*path)
        return "" if value is None else self._as_text(value)

    def branches(self, path: Path, when: When = ()) -> Iterator[tuple[Path, When]]:
        """The path, or if it holds an Fn::If, the path and conditions of each branch that has a value."""
        match self._unwrapped(self.get(*path)):
            case {"Fn::If": [str(condition), _, _]}:
                yield from self.branches((*path, "Fn::If", 1), (*when, (condition, True)))
                yield from self.branches((*path, "Fn::If", 2), (*when, (condition, False)))
            case None | {"Ref": "AWS::NoValue"}:
                pass
            case _:
                yield path, when

    def set(self, path: Path, value: object) -> None:
        self._value = self._with(self._value, path, value)
        # An override by path would wipe an expression, or a list that is itself an override.
        overrides = self._overrides
        for depth, key in enumerate(path[:-1], 1):
            overrides, present = overrides.get(str(key), {}), self.get(*path[:depth])
            if not isinstance(overrides, dict) or is_intrinsic(overrides) or is_intrinsic(present):
                path, value = path[:depth], present
                break
        self._resource.add_property_override(".".join(map(str, path)), value)

    def _unwrapped(self, value: Any) -> Any:
        """One level only. Stack.resolve would go on, and fix references to other stacks too early."""
        token = tokens.whole(value) if isinstance(value, str) else value
        if token is None or isinstance(token, dict | list | int | float):
            return value
        if isinstance(token, Reference | CfnDynamicReference | SecretValue):
            return Token.as_string(token)
        if not Tokenization.is_resolvable(token):
            return value
        return self._unwrapped(Token.as_any(token).resolve(self._context))

    def _merged(self, base: Any, override: Any, path: tuple[str, ...]) -> Any:
        if not isinstance(override, dict) or is_intrinsic(override):
            return override
        merged = self._unwrapped(base)
        if is_intrinsic(merged) or not isinstance(merged, dict | list):
            merged = {}
        for key, value in override.items():
            merged = self._with(merged, (key,), self._merged(_child(merged, key), value, (*path, key)))
        for key in _deleted(self._resource, path, merged, list(override)) if self._has_deletions else ():
            merged = self._with(merged, (key,), None)
        return merged

    def _with(self, holder: Any, path: Path, value: object) -> Any:
        """A copy of `holder` that has the value at the path."""
        if not path:
            return value
        holder, key = self._unwrapped(holder), path[0]
        child = self._with(_child(holder, key), path[1:], value)
        if isinstance(holder, list) and str(key).isdigit():
            return [*holder[: int(key)], child, *holder[int(key) + 1 :]]
        entries = holder if isinstance(holder, dict) and holder != _NO_VALUE else {}
        return entries | {_spelling(entries, str(key)): child}

    def _as_text(self, value: Any) -> str:
        match self._unwrapped(value):
            case str(text) if found := _DYNAMIC_REFERENCE.fullmatch(text):
                service = _DYNAMIC_SERVICES[found[1]]
                return CfnDynamicReference(service, found[2]).to_string()
            case str(text):
                return text
            case {"Ref": str(name)}:
                return self._reference(name)
            case {"Fn::GetAtt": str(name)}:
                return self._reference(name)
            case {"Fn::GetAtt": [str(name), str(attribute)]}:
                return self._reference(f"{name}.{attribute}", name)
            case {"Fn::Join": [str(separator), list(parts)]} if not Token.is_unresolved(parts):
                return separator.join(map(self._as_text, parts))
            case {"Fn::Sub": str(body)} if not Token.is_unresolved(body):
                return re.sub(r"\$\{([\w:.]+)\}", lambda found: self._reference(found[1]), body)
        return value if isinstance(value, str) else Token.as_string(value)

    def _reference(self, name: str, id: str = "") -> str:
        """A token for `LogicalId` or `LogicalId.Attribute`. `id` is the first part, if that is a token."""
        if name in _PSEUDO_PARAMETERS:
            return _PSEUDO_PARAMETERS[name]
        id = id or (name if Token.is_unresolved(name) else name.partition(".")[0])
        attribute, stack = name[len(id) + 1 :], self._resource.stack
        for each in stack.node.find_all():
            if not isinstance(each, CfnResource) or each.stack is not stack:
                continue
            if id in (each.logical_id, stack.resolve(each.logical_id)):
                return each.get_att(attribute).to_string() if attribute else each.ref
        return Fn.get_att(id, attribute).to_string() if attribute else Fn.ref(id)


def is_intrinsic(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and bool(re.match("Ref$|Fn::", next(iter(value))))


def _spelling(entries: dict[str, Any], key: str) -> str:
    """CDK starts a name in lower case, and CloudFormation mostly in upper case."""
    return next((each for each in (key, key[:1].swapcase() + key[1:]) if each in entries), key)


def _child(holder: Any, key: str | int) -> Any:
    if isinstance(holder, list):
        return holder[int(key)] if str(key).isdigit() and int(key) < len(holder) else None
    if isinstance(holder, dict):
        return holder.get(_spelling(holder, str(key)))
    # jsii gives an object for a struct that Python built.
    return getattr(holder, re.sub(r"(?<!^)(?=[A-Z])", "_", str(key)).lower(), None)


def _overrides_of(resource: CfnResource) -> dict[str, Any]:
    """What add_override() was given.

    CDK has no getter for it. A matcher can capture any field, and resolving that gives plain data.
    """
    capture = Capture()
    Match.object_like({_OVERRIDES: capture}).test(resource).finished()
    data = Tokenization.resolve(capture, scope=resource, resolver=_KEEP_TOKENS, remove_empty=False)
    return dict(data["_captured"][0])


def _has_deletions(resource: CfnResource, overrides: dict[str, Any]) -> bool:
    """Python is never shown a deletion override, but a matcher objects to its key."""

    def keys_of(value: Any) -> Any:
        return {key: keys_of(each) for key, each in value.items()} if isinstance(value, dict) else _ANYTHING

    return Match.object_like({_OVERRIDES: Match.exact(keys_of(overrides))}).test(resource).has_failed()


def _deleted(resource: CfnResource, path: tuple[str, ...], holder: Any, visible: list[str]) -> list[str]:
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


@jsii.implements(IResolveContext)
class _Context:
    """The least that a lazy value needs in order to be resolved."""

    def __init__(self, scope: Construct) -> None:
        self._scope = scope

    @property
    def scope(self) -> Construct:
        return self._scope

    @property
    def preparing(self) -> bool:
        return True

    @property
    def document_path(self) -> list[str]:
        return []

    def resolve(self, x: Any, *options: Any, **named: Any) -> Any:
        return x

    def register_post_processor(self, post_processor: Any) -> None:
        """Nothing that is read here is written to the template in this form."""
