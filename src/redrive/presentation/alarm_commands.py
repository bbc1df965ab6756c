"""The commands that the descriptions of alarms advise."""

from redrive.core.deployment.names import FunctionName, Names


def aws(words: str, region: str) -> str:
    return f"aws {words} --region {region}"


def tail_logs(names: Names, function: FunctionName, region: str) -> str:
    return aws(f"logs tail /aws/lambda/{names.function(function)} --since 1h", region)


def list_targets(bus: str, rule: str, region: str) -> str:
    return aws(f"events list-targets-by-rule --event-bus-name {bus} --rule {rule}", region)


def describe_function(name: str, region: str, *, by_destination: bool = True) -> str:
    verb = "list-function-event-invoke-configs" if by_destination else "get-function-configuration"
    return aws(f"lambda {verb} --function-name {name}", region)
