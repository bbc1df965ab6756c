"""redrive.toml: its sections, their validators, and the loader."""
