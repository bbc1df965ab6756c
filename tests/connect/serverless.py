"""Packages a service with the Serverless Framework, whose version 3 needs no login."""

import json

from tests.connect.typescript import PACKAGES, node

# What a reader's serverless.yml has already.
_SERVICE = """
service: shop
configValidationMode: error
provider: {name: aws, runtime: python3.11, deploymentBucket: %s, versionFunctions: false}
package: {patterns: ["!**", index.py]}
"""
# Its SDK ignores the variable, and would ask AWS itself for the account's id.
_USE_THE_EMULATOR = """
const options = {endpoint: process.env.AWS_ENDPOINT_URL, s3ForcePathStyle: true};
require(%s).config.update(options);
"""
_OFFLINE = {"SLS_TELEMETRY_DISABLED": "1", "SLS_NOTIFICATIONS_MODE": "off"}


def package(folder, text, bucket, environment):
    """Returns the template and the zip. `environment` leads to an emulator."""
    (folder / "serverless.yml").write_text(_SERVICE % bucket + text)
    (folder / "emulator.js").write_text(_USE_THE_EMULATOR % json.dumps(str(PACKAGES / "aws-sdk")))
    command = "--require=./emulator.js", PACKAGES / "serverless/bin/serverless.js", "package"
    node(folder, *command, environment=environment | _OFFLINE)
    written = folder / ".serverless"
    template = json.loads((written / "cloudformation-template-update-stack.json").read_bytes())
    return template, (written / "shop.zip").read_bytes()
