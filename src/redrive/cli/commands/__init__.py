"""One module for each command, or group of commands, and named for it."""
