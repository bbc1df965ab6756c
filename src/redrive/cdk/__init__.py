"""The Triage construct, which deploys Redrive and connects rules and other sources to it."""

import os
import shutil
import sys
from importlib.util import find_spec

from redrive import extras

if "aws_cdk" not in sys.modules:
    if not find_spec("aws_cdk"):
        raise ModuleNotFoundError(extras.missing("The CDK", "cdk"), name="aws_cdk")
    # Importing the CDK starts Node, and without one it fails deep inside jsii.
    if not (os.environ.get("JSII_NODE") or shutil.which("node")):
        raise ImportError(extras.NO_NODE)

from redrive.cdk.triage import Triage, read_settings
from redrive.cdk.triage_base import TriageBase

__all__ = ["Triage", "TriageBase", "read_settings"]
