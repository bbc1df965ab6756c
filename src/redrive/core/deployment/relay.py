"""The state machine through which dispatch reaches API destinations.

EventBridge has no call that invokes one. An HTTP Task can use the same connection, so the
credentials stay with AWS, and a synchronous execution returns the endpoint's own status.
"""

from typing import Any

SERVICE = "states.amazonaws.com"
TYPE = "EXPRESS"
ROLE_DESCRIPTION = "Redrive calls the API destinations of one dead-letter queue under this role"

# What its role needs. The secrets go by name, since authorizing a connection again gives it a new one.
USE_CONNECTION = ("events:RetrieveConnectionCredentials",)
READ_SECRET = ("secretsmanager:GetSecretValue", "secretsmanager:DescribeSecret")
SECRETS = "secret:events!connection/"
CALL_ENDPOINT = ("states:InvokeHTTPEndpoint",)
ENDPOINT_KEY = "states:HTTPEndpoint"
# Describing a connection decrypts it as the caller, who still may not read its secret.
CALLER_KEY_SERVICES = ("events", "secretsmanager")


def _call(**body: str) -> dict[str, Any]:
    # No Retry and no Catch: the lane's pacer decides when to try again, from the task's own error.
    return {
        "Type": "Task",
        "Resource": "arn:${partition}:states:::http:invoke",
        "Parameters": {
            "ApiEndpoint.$": "$.url",
            "Method.$": "$.method",
            "InvocationConfig": {"ConnectionArn.$": "$.connection"},
            "Headers.$": "$.headers",
            "QueryParameters.$": "$.query",
            **body,
        },
        "TimeoutSecondsPath": "$.timeout",
        "ResultSelector": {"status.$": "$.StatusCode"},
        "End": True,
    }


# Its input is built in aws/delivery/targets/api_destination.py.
DEFINITION = {
    "Comment": "Redrive sends one letter to an API destination",
    "StartAt": "Has a body?",
    "States": {
        "Has a body?": {
            "Type": "Choice",
            "Choices": [{"Variable": "$.body", "IsPresent": True, "Next": "Call with it"}],
            "Default": "Call without",
        },
        "Call with it": _call(**{"RequestBody.$": "$.body"}),
        "Call without": _call(),
    },
}
