"""`redrive peek` and `redrive drain`."""
