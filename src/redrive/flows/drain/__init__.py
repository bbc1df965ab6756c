"""`peek` and `drain`, which work on a DLQ with nothing deployed."""
