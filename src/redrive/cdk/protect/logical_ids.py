"""Remembers the logical ids of things that exist only once, such as a function's asynchronous settings.

Such a thing is made by one construct or another, depending on the app, and under a new logical id
CloudFormation may refuse it. One fixed id will not do, since deployed stacks have each of them already.
"""

import json
import os
from pathlib import Path
from typing import Self, cast

import jsii
from aws_cdk import Annotations, CfnResource, Stack
from constructs import Construct, IValidation

from redrive.cdk import tokens
from redrive.core.errors import InputError

FILE = Path("redrive.ids.json")
_ID = "RedriveLogicalIds"


@jsii.implements(IValidation)
class LogicalIds(Construct):
    """The app's file of logical ids, by stack and thing. Only a run of the CDK CLI writes it."""

    def __init__(self, root: Construct) -> None:
        super().__init__(root, _ID)
        self._may_write = "CDK_OUTDIR" in os.environ
        self._known = _read()
        self._new: dict[tuple[str, str], CfnResource] = {}
        self.node.add_validation(self)

    @classmethod
    def of(cls, construct: Construct) -> Self:
        root = cast(Construct, construct.node.root)
        return cast(Self, root.node.try_find_child(_ID)) or cls(root)

    def restore(self, resource: CfnResource, thing: str) -> bool:
        """Give the resource the id that this thing has had, if any. Returns whether there was one."""
        if id := self._known.get(tokens.stack_name(resource.stack), {}).get(thing):
            resource.override_logical_id(id)
        return bool(id)

    def keep(self, resource: CfnResource, thing: str) -> None:
        """The same, and if the thing is new, remember its id."""
        if not self.restore(resource, thing) and self._may_write:
            self._new[tokens.stack_name(resource.stack), thing] = resource

    def validate(self) -> list[str]:
        """Write the file. Only now are the ids final."""
        for (stack, thing), resource in self._new.items():
            self._known.setdefault(stack, {})[thing] = Stack.of(resource).resolve(resource.logical_id)
        if self._new:
            try:
                partial = FILE.with_suffix(f".{os.getpid()}")
                partial.write_text(json.dumps(self._known, indent=2, sort_keys=True) + "\n")
                partial.replace(FILE)
            except OSError as error:
                Annotations.of(next(iter(self._new.values()))).add_warning_v2(
                    "redrive:logicalIds",
                    f"{FILE} could not be written ({error.strerror}), so CloudFormation may refuse a later "
                    "change. Run `cdk synth` where it can be, and commit it.",
                )
        return []


def _read() -> dict[str, dict[str, str]]:
    try:
        stacks = json.loads(FILE.read_bytes())
        return {stack: {thing: str(id) for thing, id in ids.items()} for stack, ids in stacks.items()}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, AttributeError) as error:
        raise InputError(
            f"{FILE} is not as Redrive wrote it ({error}). Restore it from version control. "
            "After a merge conflict, keep the lines of both sides."
        ) from None
