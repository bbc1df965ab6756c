"""A resource's properties as its template will have them: with overrides, and with tokens intact."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, cast

import jsii
from aws_cdk import (
    Aws,
    CfnDynamicReference,
    CfnDynamicReferenceService,
    CfnElement,
    CfnParameter,
    CfnResource,
    Fn,
    IResolveContext,
    Reference,
    SecretValue,
    Stack,
    Token,
    Tokenization,
)
from constructs import Construct

from redrive.cdk import tokens
from redrive.cdk.protect import overrides
from redrive.cdk.protect.conditions import When

Path = tuple[str | int, ...]

_DYNAMIC_REFERENCE = re.compile(r"\{\{resolve:(ssm|secretsmanager):(.+)\}\}")
_DYNAMIC_SERVICES = {
    "ssm": CfnDynamicReferenceService.SSM,
    "secretsmanager": CfnDynamicReferenceService.SECRETS_MANAGER,
}
_VARIABLE = re.compile(r"\$\{(?:(?P<name>[\w:.]+)|Token\[[^\]]+\])\}")
# Searching a stack takes several round trips to Node for each of its resources.
_ELEMENTS: dict[Stack, dict[str, CfnElement]] = defaultdict(dict)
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
        self._given = overrides.of(resource)
        self._overrides = self._given.get("Properties", {})
        self._resolved: dict[int, tuple[object, Any]] = {}

    # Each of these costs round trips to Node, and most callers want only one.
    @cached_property
    def when(self) -> When:
        condition = self._resource.cfn_options.condition
        name = self._given.get("Condition") or (condition and condition.logical_id)
        return ((name, True),) if name else ()

    @cached_property
    def _value(self) -> Any:
        value = self._resource._cfn_properties
        return self._merged(value, self._overrides, ("Properties",)) if "Properties" in self._given else value

    @cached_property
    def _has_deletions(self) -> bool:
        return overrides.has_deletions(self._resource, self._given)

    @cached_property
    def _context(self) -> IResolveContext:
        return cast(IResolveContext, _Context(self._resource))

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
        given = self._overrides
        for depth, key in enumerate(path[:-1], 1):
            given, present = given.get(str(key), {}), self.get(*path[:depth])
            if not isinstance(given, dict) or is_intrinsic(given) or is_intrinsic(present):
                path, value = path[:depth], present
                break
        self._resource.add_property_override(".".join(map(str, path)), value)

    def _unwrapped(self, value: Any) -> Any:
        """One level only. Stack.resolve would go on, and fix references to other stacks too early."""
        token = tokens.whole(value) if isinstance(value, str) else value
        if token is None or isinstance(token, dict | list | int | float):
            return value
        if isinstance(token, Reference | CfnDynamicReference | SecretValue):
            return value if isinstance(value, str) else Token.as_string(token)
        if id(token) not in self._resolved:
            is_lazy = Tokenization.is_resolvable(token)
            result = self._unwrapped(Token.as_any(token).resolve(self._context)) if is_lazy else value
            self._resolved[id(token)] = token, result  # The token is kept, so that no other gets its id.
        return self._resolved[id(token)][1]

    def _merged(self, base: Any, override: Any, path: tuple[str, ...]) -> Any:
        if not isinstance(override, dict) or is_intrinsic(override):
            return override
        merged = self._unwrapped(base)
        if is_intrinsic(merged) or not isinstance(merged, dict | list):
            merged = {}
        for key, value in override.items():
            merged = self._with(merged, (key,), self._merged(_child(merged, key), value, (*path, key)))
        if self._has_deletions:
            for key in overrides.deleted(self._resource, path, merged, list(override)):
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
            case {"Fn::Sub": str(body)}:
                return self._substituted(body, {})
            case {"Fn::Sub": [str(body), dict(variables)]}:
                return self._substituted(body, variables)
        return value if isinstance(value, str) else Token.as_string(value)

    def _substituted(self, body: str, variables: dict[str, Any]) -> str:
        def value_of(found: re.Match[str]) -> str:
            if name := found["name"]:
                return self._as_text(variables[name]) if name in variables else self._reference(name)
            # An included template has a token for each variable, which is valid only inside the Fn::Sub.
            token = tokens.whole(found[0])
            if isinstance(token, Reference) and isinstance(token.target, CfnElement):
                return _attribute_of(token.target, "" if token.display_name == "Ref" else token.display_name)
            return found[0]

        return _VARIABLE.sub(value_of, body)

    def _reference(self, name: str, id: str = "") -> str:
        """A token for `LogicalId` or `LogicalId.Attribute`. `id` is the first part, if that is a token."""
        if name in _PSEUDO_PARAMETERS:
            return _PSEUDO_PARAMETERS[name]
        id = id or (name if Token.is_unresolved(name) else name.partition(".")[0])
        attribute = name[len(id) + 1 :]
        if element := None if id.startswith("AWS::") else _element(self._resource.stack, id):
            return _attribute_of(element, attribute)
        return Fn.get_att(id, attribute).to_string() if attribute else Fn.ref(id)


def _attribute_of(element: CfnElement, attribute: str) -> str:
    if isinstance(element, CfnResource):
        return element.get_att(attribute).to_string() if attribute else element.ref
    return Fn.ref(element.logical_id)


def _element(stack: Stack, id: str) -> CfnElement | None:
    """The resource or parameter with this logical id, which may be a token."""
    known = _ELEMENTS[stack]
    if id not in known:
        for each in stack.node.find_all():
            if isinstance(each, CfnResource | CfnParameter) and each.stack is stack:
                token = each.logical_id
                known[token] = known[stack.resolve(token)] = each
    return known.get(id)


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
