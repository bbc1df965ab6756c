"""The redrive.toml that a deployment runs with."""

from io import BytesIO
from urllib.request import urlopen
from zipfile import BadZipFile, ZipFile

from redrive import config_file
from redrive.aws.operator.deployment import Deployment
from redrive.core.errors import RedriveError
from redrive.deploy import stacks


def read(deployment: Deployment) -> bytes | None:
    """None if they cannot be read."""
    try:
        return deployment.settings_file
    except RedriveError:
        # A dispatch that is broken, throttled or of 0.1.0 cannot answer, which is just when one deploys.
        return _from_code(deployment)


def _from_code(deployment: Deployment) -> bytes | None:
    try:
        url = stacks.dispatch_function(deployment)["Code"]["Location"]
        with urlopen(url, timeout=60) as reply, ZipFile(BytesIO(reply.read())) as code:
            return code.read(config_file.DEFAULT_PATH.name)
    except (OSError, BadZipFile, KeyError):
        return None
