"""What the stacks and the functions must agree on: names, limits and metrics."""
