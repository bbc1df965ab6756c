"""The IAM policies of the functions, the delivery roles and people."""
