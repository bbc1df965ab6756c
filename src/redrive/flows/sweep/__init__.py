"""The sweep function: what is done every minute."""
