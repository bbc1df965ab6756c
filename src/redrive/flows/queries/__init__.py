"""Read-only questions to the ledger, for the CLI and the console."""
