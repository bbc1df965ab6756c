"""The dispatch function: works one lane under a lease."""
