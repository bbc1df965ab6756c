"""Runs the real CDK CLI on a cloud assembly."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from redrive.aws.operator.deployment import Deployment
from redrive.deploy.synthesis import Assembly
from redrive.deploy.template import Template
from redrive.deploy.tools import Tools

_STANDARD_ERROR = 2


@dataclass(frozen=True)
class CdkCli:
    """The CLI, acting as the very identity that the preview was made with."""

    tools: Tools
    assembly: Assembly
    deployment: Deployment

    def diff(self, stack: str, before: Template, after: Template) -> bool:
        """Of two templates. A change set would upload the code before the user has agreed to anything."""
        preview = shutil.copytree(self.assembly.folder, self._project / "preview", dirs_exist_ok=True)
        (preview / f"{stack}.template.json").write_text(json.dumps(after))
        (deployed := preview / "deployed.json").write_text(json.dumps(before))
        return self._run(preview, "diff", stack, f"--template={deployed}", "--fail-on=never")

    def deploy(self, stacks: list[str]) -> bool:
        # The user has seen the changes to IAM in the diff, and has been asked.
        return self._run(self.assembly.folder, "deploy", *stacks, "--require-approval=never")

    @property
    def _project(self) -> Path:
        return self.assembly.folder.parent

    def _run(self, assembly: Path, *arguments: str) -> bool:
        # Away from the user's folder, and overriding ~/.cdk.json: either could name another profile.
        (self._project / "cdk.json").write_text(json.dumps({"app": assembly.name, "profile": ""}))
        finished = subprocess.run(
            [self.tools.node, self.tools.cdk, *arguments, "--exclusively", "--no-notices"],
            cwd=self._project,
            env=self._environment(),
            stdin=subprocess.DEVNULL,
            stdout=_STANDARD_ERROR,
        )
        return finished.returncode == 0

    def _environment(self) -> dict[str, str]:
        """boto3 and the CDK rank sources of credentials differently, and each would ask for an MFA code."""
        credentials = self.deployment.clients.session.get_credentials()
        assert credentials, "The caller's identity has been read."
        frozen = credentials.get_frozen_credentials()
        chosen = {
            "AWS_ACCESS_KEY_ID": frozen.access_key,
            "AWS_SECRET_ACCESS_KEY": frozen.secret_key,
            "AWS_SESSION_TOKEN": frozen.token,
            "AWS_CREDENTIAL_EXPIRATION": None,
            "AWS_REGION": self.deployment.region,
            "AWS_DEFAULT_REGION": self.deployment.region,
            # For its other settings, such as a CA bundle. The CDK puts the keys above first.
            "AWS_PROFILE": self.deployment.profile or os.environ.get("AWS_PROFILE"),
        }
        return {name: value for name, value in (os.environ | chosen).items() if value is not None}
