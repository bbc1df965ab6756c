"""The ledger on DynamoDB and S3."""
