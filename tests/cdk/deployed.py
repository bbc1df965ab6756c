"""Synthesizes an app and works out its templates' intrinsics, so that tests read names and ARNs."""

import json
import re

import aws_cdk as cdk
import cfnlint
from aws_cdk import aws_events as events
from aws_cdk import aws_lambda as lambda_

ACCOUNT, REGION = "111111111111", "ap-southeast-2"
HERE = cdk.Environment(account=ACCOUNT, region=REGION)

_PSEUDO = {"AWS::AccountId": ACCOUNT, "AWS::Region": REGION, "AWS::URLSuffix": "amazonaws.com"}
# For each type: the property that names it, the longest name, and its ARN's service and resource.
_TYPES = {
    "AWS::SQS::Queue": ("QueueName", 80, "sqs", ""),
    "AWS::Lambda::Function": ("FunctionName", 64, "lambda", "function:"),
    "AWS::Events::Rule": ("Name", 64, "events", "rule/"),
    "AWS::Events::EventBus": ("Name", 256, "events", "event-bus/"),
    "AWS::IAM::ManagedPolicy": ("ManagedPolicyName", 128, "iam", "policy/"),
    "AWS::CloudWatch::Dashboard": ("DashboardName", 255, "cloudwatch", "dashboard/"),
    "AWS::IAM::Role": ("RoleName", 64, "iam", "role/"),
    "AWS::DynamoDB::Table": ("TableName", 255, "dynamodb", "table/"),
    "AWS::S3::Bucket": ("BucketName", 63, "s3", ""),
    "AWS::Logs::LogGroup": ("LogGroupName", 512, "logs", "log-group:"),
    "AWS::KMS::Key": (None, 36, "kms", "key/"),
    "AWS::SNS::Topic": ("TopicName", 256, "sns", ""),
    "AWS::Kinesis::Stream": ("Name", 128, "kinesis", "stream/"),
    "AWS::KinesisFirehose::DeliveryStream": ("DeliveryStreamName", 64, "firehose", "deliverystream/"),
    "AWS::StepFunctions::StateMachine": ("StateMachineName", 80, "states", "stateMachine:"),
    "AWS::ECS::Cluster": ("ClusterName", 255, "ecs", "cluster/"),
    "AWS::ECS::TaskDefinition": ("Family", 255, "ecs", "task-definition/"),
    "AWS::CodeBuild::Project": ("Name", 150, "codebuild", "project/"),
    "AWS::Scheduler::Schedule": ("Name", 64, "scheduler", "schedule/default/"),
    "AWS::Events::Connection": ("Name", 64, "events", "connection/"),
    "AWS::Events::ApiDestination": ("Name", 64, "events", "api-destination/"),
}
_REF_IS_ARN = (
    "AWS::IAM::ManagedPolicy",
    "AWS::SNS::Topic",
    "AWS::StepFunctions::StateMachine",
    "AWS::ECS::TaskDefinition",
)


def arn(service, resource, account=ACCOUNT, region=REGION):
    return f"arn:aws:{service}:{'' if service == 'iam' else region}:{account}:{resource}"


def rule(stack, id, *targets, **props):
    pattern = events.EventPattern(source=["shop"])
    return events.Rule(stack, id, event_pattern=pattern, targets=list(targets), **props)


def function(stack, name, **props):
    code = lambda_.Code.from_inline("def handler(event, context): pass")
    runtime = lambda_.Runtime.PYTHON_3_13
    return lambda_.Function(
        stack, name, function_name=name, runtime=runtime, handler="index.handler", code=code, **props
    )


def listed(value):
    return value if isinstance(value, list) else [value]


def grants(document):
    """Every (action, resource) that a policy document allows."""
    return {
        (action, resource)
        for statement in document["Statement"]
        if statement["Effect"] == "Allow"
        for action in listed(statement["Action"])
        for resource in listed(statement["Resource"])
    }


def size(document):
    return len(json.dumps(document, separators=(",", ":")))


class Templates:
    """Some stacks' templates, by the stack's name."""

    def __init__(self, templates, partition="aws"):
        self._pseudo = _PSEUDO | {"AWS::Partition": partition}
        self.templates = templates
        self._exports = {
            output["Export"]["Name"]: (name, output["Value"])
            for name, template in self.templates.items()
            for output in template.get("Outputs", {}).values()
            if "Export" in output
        }

    def resources(self, stack, type):
        return [each for each in self.templates[stack].get("Resources", {}).values() if each["Type"] == type]

    def all(self, stack, type):
        return [self.value(stack, each.get("Properties", {})) for each in self.resources(stack, type)]

    def one(self, stack, type, **where):
        (found,) = (each for each in self.all(stack, type) if where.items() <= each.items())
        return found

    def outputs(self, stack):
        outputs = self.templates[stack]["Outputs"]
        return {name: self.value(stack, output["Value"]) for name, output in outputs.items()}

    def dlq(self, stack):
        """The ARN of the queue that the stack connects to triage."""
        return self.one(stack, "AWS::Lambda::EventSourceMapping")["EventSourceArn"]

    def admission(self, stack, sid="RedriveDeadLetters"):
        """The statement that lets a service write to the stack's DLQ."""
        policies = self.all(stack, "AWS::SQS::QueuePolicy")
        statements = (each for policy in policies for each in policy["PolicyDocument"]["Statement"])
        found, *copies = (each for each in statements if each.get("Sid") == sid)
        assert copies in ([], [found])  # A reattached queue has its policy twice.
        return found

    def role_policy(self, stack, role):
        policies = self.all(stack, "AWS::IAM::Policy") + self.all(stack, "AWS::IAM::ManagedPolicy")
        attached = [each for each in policies if role in each.get("Roles", ())]
        statements = [statement for each in attached for statement in each["PolicyDocument"]["Statement"]]
        return {"Version": "2012-10-17", "Statement": statements}

    def delivery(self, stack):
        """What dispatch reads of the stack's DLQ: the ARNs of its role and any relay."""
        return json.loads(self.one(stack, "AWS::SSM::Parameter")["Value"])

    def delivery_policy(self, stack):
        return self.role_policy(stack, self.delivery(stack)["role"].rpartition("/")[2])

    def value(self, stack, value):
        match value:
            case {"Ref": str(id)} if id in self.templates[stack].get("Parameters", {}):
                parameter = self.templates[stack]["Parameters"][id]
                return ("ssm:" if "SSM" in parameter["Type"] else "") + parameter["Default"]
            case {"Ref": str(id)}:
                return self._pseudo.get(id) or self._attribute(stack, id, "Ref")
            case {"Fn::GetAtt": [id, attribute]}:
                return self._attribute(stack, id, attribute)
            case {"Fn::Join": [separator, parts]}:
                return separator.join(self.value(stack, parts))
            case {"Fn::Select": [index, {"Fn::Split": [separator, text]}]}:
                return self.value(stack, text).split(separator)[index]
            case {"Fn::ImportValue": name}:
                return self.value(*self._exports[name]) if name in self._exports else f"import:{name}"
            case dict():
                return {key: self.value(stack, each) for key, each in value.items()}
            case list():
                return [self.value(stack, each) for each in value]
        return value

    def _attribute(self, stack, id, attribute):
        resource = self.templates[stack]["Resources"][id]
        type, properties = resource["Type"], resource.get("Properties", {})
        if type == "AWS::Lambda::Alias":
            name = self.value(stack, properties["FunctionName"])
            return arn("lambda", f"function:{name}:{properties['Name']}")
        if type == "AWS::StepFunctions::StateMachineAlias":
            return arn("states", f"stateMachine:aliased:{properties['Name']}")
        key, longest, service, prefix = _TYPES.get(type, (None, 64, type.split("::")[1].lower(), ""))
        # A generated name is as long as it can be, so that the sizes measured are the worst case.
        name = self.value(stack, properties.get(key)) or re.sub(r"\W", "", f"{stack}{id}").ljust(longest, "X")
        if (type, attribute) == ("AWS::Events::Rule", "Ref") and "EventBusName" in properties:
            return f"{self.value(stack, properties['EventBusName'])}|{name}"
        if attribute != "Arn" and type not in _REF_IS_ARN:
            return name
        if bus := properties.get("EventBusName"):
            prefix += f"{self.value(stack, bus)}/"
        return f"arn:aws:s3:::{name}" if service == "s3" else arn(service, prefix + name)


class Deployed(Templates):
    def __init__(self, app, partition="aws"):
        self.assembly = app.synth()
        self.artifacts = {artifact.stack_name: artifact for artifact in self.assembly.stacks}
        super().__init__({name: artifact.template for name, artifact in self.artifacts.items()}, partition)

    def warnings(self, stack):
        texts = (str(message.entry.data) for message in self.artifacts[stack].messages)
        return [text for text in texts if "[ack: redrive:" in text]

    def depends_on(self, stack):
        return {each.id for each in self.artifacts[stack].dependencies} & set(self.artifacts)


def lint(template):
    """cfn-lint's findings, but for the redundant DependsOn that CDK writes."""
    return [str(each) for each in cfnlint.lint(json.dumps(template)) if each.rule.id != "W3005"]
