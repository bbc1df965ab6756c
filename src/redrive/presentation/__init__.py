"""What people read: alerts, diagnoses, commands to copy, and JSON views. No I/O."""
