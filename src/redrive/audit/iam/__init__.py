"""Evaluates IAM policies without calling AWS."""
