"""Deploying and removing Redrive's own stacks, with no checkout and no CDK app of the user's."""
