"""How calls reach AWS: shared connections for every client, and a shorter way for the busiest calls."""
