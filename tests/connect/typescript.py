"""Compiles TypeScript apps with the construct, as `cdk init` would set the compiler, and runs them."""

import json
import subprocess
from pathlib import Path

from redrive.connect import formats

PACKAGES = Path(__file__).parent / "node_modules"
_OPTIONS = {
    "target": "ES2022",
    "module": "NodeNext",
    "lib": ["es2022"],
    "types": [],
    "strict": True,
    "noImplicitReturns": True,
    "noUnusedLocals": True,
    "skipLibCheck": True,
}


def run(folder, app, *arguments, **other_files):
    """Returns what the app printed."""
    assert PACKAGES.is_dir(), "`make test` installs the packages that this test needs."
    (folder / "node_modules").symlink_to(PACKAGES)
    for name, text in {"redrive": formats.render("typescript"), "app": app, **other_files}.items():
        (folder / f"{name}.ts").write_text(text)
    (folder / "tsconfig.json").write_text(json.dumps({"compilerOptions": _OPTIONS}))
    node(folder, PACKAGES / "typescript/bin/tsc")
    return node(folder, "app.js", *arguments)


def node(folder, *arguments, environment=None):
    result = subprocess.run(["node", *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
