"""What the commands `peek` and `drain` are built from."""
