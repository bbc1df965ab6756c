"""The rules and adopted queues that redrive.toml names."""
