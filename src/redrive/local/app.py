"""The CDK app of a local deployment: `python -m redrive.local.app OUTDIR CONFIG`."""

import importlib.util
import sys

import aws_cdk as cdk

from redrive.core.errors import RedriveError
from redrive.deploy.tools import PROJECT


def main(outdir: str, config: str) -> None:
    # Loaded by path: infra/ is not installed under that name, and the user may have one of their own.
    spec = importlib.util.spec_from_file_location("infra", PROJECT / "infra" / "__init__.py")
    assert spec is not None
    assert spec.loader is not None
    infra = sys.modules["infra"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(infra)

    # With IAM enforced, the emulator does not let the CLI work through the bootstrap roles.
    app = cdk.App(outdir=outdir, default_stack_synthesizer=cdk.CliCredentialsStackSynthesizer())
    try:
        infra.build(app, config)
        app.synth()
    except RedriveError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
