"""The example at the end of each command's --help."""

import click

EXAMPLES = {
    "status": "--team payments",
    "list": "--contains 8812",
    "show": "i-3f9a",
    "replay": '--incident i-3f9a --exec "python handler.py"',
    "settings": "--config redrive.toml",
    "residency": "show",
    "residency show": "--allow-narrower",
    "residency sync": "--config redrive.toml",
    "residency move": '--reason "new policy"',
    "ui": "--read-only",
    "retry": '--incident i-3f9a --limit 10 --reason "policy fixed"',
    "discard": '--incident i-3f9a --reason "test orders"',
    "restore": "--incident i-3f9a",
    "erase": '--contains ada@example.com --reason "request 4711"',
    "cancel": "j-52c8",
    "pause": 'sqs:orders --reason "migration"',
    "resume": "sqs:orders",
    "limit": "sqs:orders --rate 5 --for 2h",
    "mute": 'i-3f9a --for 2h --reason "migration"',
    "export": "--state parked parked.jsonl",
    "import": "parked.jsonl",
    "drill": "--timeout 5m",
    "deploy": "--region eu-west-1",
    "destroy": "--region eu-west-1",
    "connect": "--format terraform --out redrive",
    "init": "--update",
    "doctor": "--fixes",
    "peek": "orders-dlq --payloads",
    "drain": "orders-dlq --cause denied --max-age 72h",
    "explain": "messages.json",
    "policy": "check",
    "policy check": "redrive.toml",
    "policy test": "new.toml messages.json",
    "policy budget": "arn:aws:sqs:eu-west-1:111122223333:orders",
    "demo": "--ui",
    "local": "--config redrive.toml",
}


def of(path: str) -> str:
    """`path` is the words after `redrive`, such as `policy check`."""
    return f"redrive {path} {EXAMPLES[path]}"


def add_to(command: click.Command, path: str) -> None:
    command.epilog = f"\b\nExample:\n  {of(path)}"  # The \b keeps click from wrapping it.
    if isinstance(command, click.Group):
        for name, subcommand in command.commands.items():
            add_to(subcommand, f"{path} {name}")
