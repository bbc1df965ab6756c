"""What the CLI and the console do with the operator's own credentials."""
