"""The files with which a team connects its own rules, written from the tables in `core/deployment`."""
