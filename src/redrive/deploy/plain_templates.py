"""Writes the stacks as CloudFormation templates that need no CDK, beside the functions' zip."""

import hashlib
import json
import os
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from redrive.core.errors import InputError
from redrive.deploy import template as templates
from redrive.deploy.synthesis import Assembly, SynthesizedStack
from redrive.deploy.template import CODE_BUCKET, Template

_PARAMETERS = {
    CODE_BUCKET: {
        "Type": "String",
        "AllowedPattern": "[a-z0-9][a-z0-9.-]+",
        "ConstraintDescription": "must be the name of a bucket, without s3://",
        "Description": "The bucket that holds the zip. Lambda reads code only from its own region.",
    },
    "CodePrefix": {
        "Type": "String",
        "Default": "",
        "AllowedPattern": "([^/].*/)?",
        "ConstraintDescription": "must be empty, or end with a slash and not start with one",
        "Description": "The zip's folder in that bucket, such as redrive/",
    },
    "AppendRegion": {
        "Type": "String",
        "Default": "false",
        "AllowedValues": ["true", "false"],
        "Description": "For a StackSet: whether the bucket's name is CodeBucket, a hyphen and the region",
    },
}
_APPENDS_REGION = "AppendsRegion"
_OWN_METADATA = "Redrive"


@dataclass(frozen=True)
class Written:
    """One stack's files."""

    stack: SynthesizedStack
    template: Path
    zip: Path | None  # A stack of payloads has no functions.


def previous(folder: Path, stack: str) -> Template:
    """The template that was last written there, if any. One that has been edited is refused."""
    path = _path(folder, stack)
    if not os.path.lexists(path):
        return {}
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        template: Template = json.loads(path.read_bytes())
        if template["Metadata"][_OWN_METADATA].pop("Checksum") == _checksum(template):
            return template
    raise _edited(path)


def checked_files(assembly: Assembly, folder: Path) -> tuple[dict[Path, bytes], list[Written]]:
    """What `write` would put where. It refuses to replace a file that has been edited."""
    (code,) = {path.read_bytes() for path in assembly.folder.glob("asset.*.zip")}
    # The name follows the content, and is no parameter: an update may keep a parameter's previous value.
    zip_path = folder / f"redrive-{hashlib.sha256(code).hexdigest()[:16]}.zip"
    files, written = {zip_path: code}, []
    for stack in assembly.stacks:
        previous(folder, stack.name)
        path = _path(folder, stack.name)
        files[path] = (json.dumps(_plain(stack, zip_path.name), indent=1) + "\n").encode()
        has_functions = templates.resources(stack.template, templates.FUNCTION)
        written.append(Written(stack, path, zip_path if has_functions else None))
    try:
        if os.path.lexists(zip_path) and zip_path.read_bytes() != code:
            raise _edited(zip_path)
    except OSError as error:
        raise InputError(f"Cannot read {zip_path}: {error.strerror}. Name another folder.") from None
    return files, written


def write(assembly: Assembly, folder: Path) -> list[Written]:
    """Nothing is written until every file has been checked."""
    files, written = checked_files(assembly, folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Half a file would pass for an edited one.
        with tempfile.TemporaryDirectory(dir=folder) as unfinished:
            for path, content in files.items():
                Path(unfinished, path.name).write_bytes(content)
            for path in files:
                Path(unfinished, path.name).replace(path)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Name another folder.") from None
    return written


def _plain(stack: SynthesizedStack, zip_name: str) -> Template:
    template: Template = json.loads(json.dumps(stack.template))
    own: dict[str, Any] = {}
    # What the CDK notes for its own tools, some of which names files that are not here.
    template["Resources"] = templates.resources(template)
    template.get("Conditions", {}).pop("CDKMetadataAvailable", None)
    for resource in template["Resources"].values():
        resource.pop("Metadata", None)
    if functions := templates.resources(template, templates.FUNCTION):
        own["Zip"] = zip_name
        template.setdefault("Parameters", {}).update(_PARAMETERS)
        template.setdefault("Conditions", {})[_APPENDS_REGION] = {
            "Fn::Equals": [{"Ref": "AppendRegion"}, "true"]
        }
    for function in functions.values():
        regional = {"Fn::Sub": f"${{{CODE_BUCKET}}}-${{AWS::Region}}"}
        function["Properties"]["Code"] = {
            "S3Bucket": {"Fn::If": [_APPENDS_REGION, regional, {"Ref": CODE_BUCKET}]},
            "S3Key": {"Fn::Sub": f"${{CodePrefix}}{zip_name}"},
        }
    if stack.region:
        # Anywhere else it would deploy, with the wrong names and ARNs, and payloads in the wrong region.
        assertion = {
            "Assert": {"Fn::Equals": [{"Ref": "AWS::Region"}, stack.region]},
            "AssertDescription": f"This template is for {stack.region}. Write another for this region.",
        }
        template.setdefault("Rules", {})["Region"] = {"Assertions": [assertion]}
    template.setdefault("Metadata", {})[_OWN_METADATA] = own
    template = {section: content for section, content in template.items() if content}
    own["Checksum"] = _checksum(template)
    return template


def _checksum(template: Template) -> str:
    """Of what it says, so that a formatter or git's line endings are no edit."""
    return hashlib.sha256(json.dumps(template, sort_keys=True).encode()).hexdigest()


def _path(folder: Path, stack: str) -> Path:
    return folder / f"{stack}.template.json"


def _edited(path: Path) -> InputError:
    return InputError(
        f"{path} is not as Redrive wrote it, so nothing was written. Move it, or name another folder."
    )
