"""Sends alerts to SNS, PagerDuty and Slack."""
