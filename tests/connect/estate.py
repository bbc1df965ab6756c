"""Two rules with a target of every type, as each form is told of them."""

from tests.cdk.deployed import arn

RULES = [arn("events", "rule/shop/orders"), arn("events", "rule/work")]
FUNCTION = arn("lambda", "function:charge")
KEY = arn("kms", "key/0a1b")
ROLES = [arn("iam", "role/task"), arn("iam", "role/execution")]
TASK = {"arn": arn("ecs", "cluster/work"), "definition": arn("ecs", "task-definition/ship:3"), "roles": ROLES}
JOB = {"arn": arn("batch", "job-queue/work"), "definition": arn("batch", "job-definition/ship")}
DESTINATION = {
    "arn": arn("events", "api-destination/crm/0a1b"),
    "connection": arn("events", "connection/crm/0a1b"),
    "endpoint": "https://crm.example.com/orders/*?v=2",
}
IMPORTED = [
    arn("sqs", "orders"),
    arn("sns", "news"),
    arn("states", "stateMachine:ship"),
    arn("kinesis", "stream/orders"),
    arn("firehose", "deliverystream/lake"),
    arn("logs", "log-group:/aws/events/orders"),
    arn("execute-api", "a1b2/prod/POST/orders/*"),
    arn("events", "event-bus/central", account="222222222222", region="us-east-1"),
    arn("codebuild", "project/build"),
    arn("codepipeline", "release"),
    DESTINATION["arn"],
]
TARGETS = [FUNCTION, *IMPORTED, TASK["arn"], JOB["arn"]]

LEAST_PARAMETERS = {"Deployment": "prod", "RuleArns": RULES[1], "TargetArns": IMPORTED[0]}
PARAMETERS = {
    "Deployment": "prod",
    "RuleArns": ", ".join(RULES),
    "TargetArns": ", ".join(TARGETS),
    "Team": "payments",
    "KeyArn": KEY,
    "ApiDestinationArns": arn("events", "api-destination/crm"),
    "ConnectionArns": arn("events", "connection/crm"),
    "Endpoints": "https://crm.example.com/orders/*?v=2,https://crm.example.com/orders/*",
    "DefinitionArns": f"{TASK['definition']},{JOB['definition']}",
    "TaskRoleArns": ",".join(ROLES),
}
LEAST_VARIABLES = {"deployment": "prod", "rule_arns": RULES[1:], "target_arns": IMPORTED[:1]}
VARIABLES = {
    "deployment": "prod",
    "rule_arns": RULES,
    "target_arns": TARGETS,
    "function_names": ["charge"],
    "team": "payments",
    "key_arn": KEY,
    "api_destinations": [DESTINATION],
    "ecs_tasks": [TASK],
    "batch_jobs": [JOB],
}
