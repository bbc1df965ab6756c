"""A moto account built with plain boto3: 60 rules, each healthy or with one planted fault."""

import io
import json
import time
import zipfile

import boto3

ACCOUNT, REGION, OTHER = "123456789012", "us-east-1", "999999999999"
EVENTS = {"Service": "events.amazonaws.com"}
DAY = 86400


def arn(service, resource, region=REGION, account=ACCOUNT):
    return f"arn:aws:{service}:{region}:{account}:{resource}"


def rule_arn(name, bus="shop"):
    return arn("events", f"rule/{name}" if bus == "default" else f"rule/{bus}/{name}")


def allow(action="sqs:SendMessage", **more):
    return {"Effect": "Allow", "Principal": EVENTS, "Action": action, "Resource": "*", **more}


def only(operator, key, value):
    return allow(Condition={operator: {key: value}})


def policy(*statements):
    return json.dumps({"Version": "2012-10-17", "Statement": list(statements)})


TLS_ONLY = allow("sqs:*", Effect="Deny", Principal="*", Condition={"Bool": {"aws:SecureTransport": "false"}})
USE_KEY = allow(["kms:Decrypt", "kms:GenerateDataKey*"])
OWNER = allow("kms:*", Principal={"AWS": f"arn:aws:iam::{ACCOUNT}:root"})


class Estate:
    def __init__(self):
        self.planted = []  # Of check, severity and resource.
        for name in ("events", "sqs", "sns", "kms", "iam", "logs", "ssm", "cloudwatch"):
            setattr(self, name, boto3.client(name))
        self.functions = boto3.client("lambda")
        self.events.create_event_bus(Name="shop")
        self._runs_as = self.role("runs", trusts={"Service": "lambda.amazonaws.com"})
        self.triage = self.function("redrive-prod-eu-triage")
        anything = {"Effect": "Allow", "Action": "*", "Resource": "*"}
        self.delivery_role = self.role("delivers", anything, trusts={"AWS": ACCOUNT})
        self.sink, self.dlq = self.queue("sink"), self.read_queue("shared-dlq")

    def expect(self, check, resource, severity="error"):
        self.planted.append((check, severity, resource))
        return resource

    def queue(self, name, statements=None, **attributes):
        settings = {"MessageRetentionPeriod": 14 * DAY, "VisibilityTimeout": 361, **attributes}
        if statements != []:
            settings["Policy"] = policy(*statements or [allow()])
        self.sqs.create_queue(QueueName=name, Attributes={key: str(value) for key, value in settings.items()})
        return arn("sqs", name)

    def read_queue(self, name, statements=None, reader=None, **attributes):
        return self.read(self.queue(name, statements, **attributes), reader)

    def read(self, queue, reader=None):
        self.functions.create_event_source_mapping(EventSourceArn=queue, FunctionName=reader or self.triage)
        self.announce(queue, json.dumps({"role": self.delivery_role}))
        return queue

    def announce(self, queue, value):
        name = f"/redrive/prod-eu/queues/{ACCOUNT}/{queue.rpartition(':')[2]}"
        self.ssm.put_parameter(Name=name, Value=value, Type="String", Overwrite=True)

    def destination(self, name, endpoint):
        """The ARNs of the destination and of its connection."""
        login = {"BasicAuthParameters": {"Username": "shop", "Password": "hunter2"}}
        made = self.events.create_connection(Name=name, AuthorizationType="BASIC", AuthParameters=login)
        destination = self.events.create_api_destination(
            Name=name, ConnectionArn=made["ConnectionArn"], InvocationEndpoint=endpoint, HttpMethod="POST"
        )
        return destination["ApiDestinationArn"], made["ConnectionArn"]

    def task(self, family, **roles):
        container = {"name": "main", "image": family, "memory": 128}
        made = boto3.client("ecs").register_task_definition(
            family=family, containerDefinitions=[container], **roles
        )
        return {"TaskDefinitionArn": made["taskDefinition"]["taskDefinitionArn"]}

    def key(self, *statements, alias=None):
        key = self.kms.create_key(Policy=policy(OWNER, *statements))["KeyMetadata"]["Arn"]
        if alias:
            self.kms.create_alias(AliasName=alias, TargetKeyId=key)
        return key

    def role(self, name, *statements, trusts=EVENTS, **more):
        trust = policy({"Effect": "Allow", "Principal": trusts, "Action": "sts:AssumeRole"})
        role = self.iam.create_role(RoleName=name, Path="/app/", AssumeRolePolicyDocument=trust, **more)
        if statements:
            self.iam.put_role_policy(RoleName=name, PolicyName="own", PolicyDocument=policy(*statements))
        return role["Role"]["Arn"]

    def managed(self, name, action):
        document = policy({"Effect": "Allow", "Action": action, "Resource": "*"})
        return self.iam.create_policy(PolicyName=name, PolicyDocument=document)["Policy"]["Arn"]

    def function(self, name, admits=None, **settings):
        code = io.BytesIO()
        with zipfile.ZipFile(code, "w") as archive:
            archive.writestr("index.py", "def handler(event, context): pass")
        self.functions.create_function(
            FunctionName=name,
            Runtime="python3.13",
            Role=self._runs_as,
            Handler="index.handler",
            Code={"ZipFile": code.getvalue()},
            **settings,
        )
        if admits:
            self.permit(name, admits)
        return arn("lambda", f"function:{name}")

    def caught(self, function, **more):
        failures = {"OnFailure": {"Destination": self.dlq}}
        self.functions.put_function_event_invoke_config(
            FunctionName=function.rpartition(":")[2], DestinationConfig=failures, **more
        )
        return function

    def permit(self, function, rule, **more):
        self.functions.add_permission(
            FunctionName=function,
            StatementId="events",
            Action="lambda:InvokeFunction",
            Principal=EVENTS["Service"],
            SourceArn=rule,
            **more,
        )

    def rule(self, name, target=None, dlq=None, bus="shop", state="ENABLED", **more):
        self.events.put_rule(Name=name, EventBusName=bus, EventPattern='{"source": ["shop"]}', State=state)
        self.target(name, "main", target, dlq, bus, **more)
        return rule_arn(name, bus)

    def target(self, rule, id, target=None, dlq=None, bus="shop", **more):
        settings = {
            "Id": id,
            "Arn": target or self.sink,
            "RetryPolicy": {"MaximumRetryAttempts": 3},
            "DeadLetterConfig": dlq != "" and {"Arn": dlq or self.dlq},
            **more,
        }
        targets = [{key: value for key, value in settings.items() if value}]
        self.events.put_targets(Rule=rule, EventBusName=bus, Targets=targets)

    def measure(self, queue, metric, value, hours=1):
        self.cloudwatch.put_metric_data(
            Namespace="AWS/SQS",
            MetricData=[
                {
                    "MetricName": metric,
                    "Dimensions": [{"Name": "QueueName", "Value": queue.rpartition(":")[2]}],
                    "Timestamp": time.time() - 600 - 3600 * hour,
                    "Value": value,
                }
                for hour in range(hours)
            ],
        )

    def in_flight(self, name, days):
        queue = self.queue(name)
        self.sqs.send_message(QueueUrl=self.sqs.get_queue_url(QueueName=name)["QueueUrl"], MessageBody="{}")
        self.measure(queue, "ApproximateAgeOfOldestMessage", days * DAY)
        return self.read(queue)

    def topic(self, name, *statements):
        attributes = {"Policy": policy(*statements)} if statements else {}
        return self.sns.create_topic(Name=name, Attributes=attributes)["TopicArn"]

    def alert_topic(self, deployment):
        topic = self.topic(f"alerts-{deployment}")
        self.ssm.put_parameter(Name=f"/redrive/{deployment}/alarm-topic", Value=topic, Type="String")
        return topic


def sixty_rules():
    estate = Estate()
    for plant in (_healthy_dlqs, _healthy_targets, _faulty_dlqs, _faulty_keys, _faulty_targets, _the_rest):
        plant(estate)
    return estate


def _healthy_dlqs(e):
    look_alikes = {
        "exact": [only("ArnEquals", "aws:SourceArn", rule_arn("exact")), TLS_ONLY],
        "anyone": [allow(Principal="*")],
        "any-aws": [allow("*", Principal={"AWS": "*"})],
        "shouting": [allow("SQS:send*", Condition={"ArnEquals": {"AWS:SOURCEARN": rule_arn("shouting")}})],
        "arn-like": [only("ArnLike", "aws:SourceArn", arn("events", "rule/shop/*", region="*"))],
        "string-like": [only("StringLike", "aws:SourceArn", "*/string-lik?")],
        "account": [only("StringEquals", "aws:SourceAccount", [OTHER, ACCOUNT])],
        "if-exists": [only("StringEqualsIfExists", "aws:SourceAccount", ACCOUNT)],
        "lists": [
            allow(["sqs:SendMessage"], Principal={"Service": ["sns.amazonaws.com", EVENTS["Service"]]})
        ],
        "odd-but-spare": [only("IpAddress", "aws:SourceIp", "10.0.0.0/8"), allow()],
    }
    for name, statements in look_alikes.items():
        e.rule(name, dlq=e.read_queue(f"{name}-dlq", statements))
    plain = only("ArnEquals", "aws:SourceArn", rule_arn("plain", "default"))
    e.rule("plain", dlq=e.read_queue("plain-dlq", [plain]), bus="default")
    e.key(USE_KEY, alias="alias/open")
    e.rule("aliased", dlq=e.read_queue("aliased-dlq", KmsMasterKeyId="alias/open"))
    e.rule("young", dlq=e.in_flight("young-dlq", days=2))
    e.rule("polled", dlq=e.queue("polled-dlq"))
    e.measure(arn("sqs", "polled-dlq"), "NumberOfEmptyReceives", 180, hours=24)
    e.rule("consumed", dlq=e.read_queue("consumed-dlq", reader=e.function("legacy-reader")))


def _healthy_targets(e):
    e.rule("function", e.caught(e.function("exact", rule_arn("function"))))
    e.rule("destination", e.caught(e.function("any-rule", rule_arn("*"))))
    e.rule("qualified", e.caught(e.function("versioned", Publish=True), Qualifier="1") + ":1")
    e.permit("versioned", rule_arn("qualified"), Qualifier="1")
    e.rule("topic", e.topic("news", allow("sns:Publish")))
    send = {"Effect": "Allow", "Action": "sqs:SendMessage", "Resource": arn("sqs", "private*")}
    e.rule("by-role", e.queue("private", []), RoleArn=(sender := e.role("sender", send)))
    e.rule("role-aws-key", e.queue("private-sealed", [], KmsMasterKeyId="alias/aws/sqs"), RoleArn=sender)
    named = e.role("named")
    e.rule("role-named", e.queue("names-role", [allow(Principal={"AWS": named})]), RoleArn=named)
    e.events.create_event_bus(Name="sealed-well", KmsKeyIdentifier=e.key(), DeadLetterConfig={"Arn": e.dlq})
    forwarder = e.role("forwarder")
    e.iam.attach_role_policy(RoleName="forwarder", PolicyArn=e.managed("forward", "events:Put*"))
    e.rule("forward", arn("events", "event-bus/sealed-well"), RoleArn=forwarder, RetryPolicy=None)
    e.logs.create_log_group(logGroupName="/aws/events/all")
    to_logs = allow("logs:PutLogEvents", Resource=arn("logs", "log-group:/aws/events/*:*"))
    e.logs.put_resource_policy(policyName="events", policyDocument=policy(to_logs))
    e.rule("logged", arn("logs", "log-group:/aws/events/all"))
    e.rule("sealed-target", e.queue("sealed-target", KmsMasterKeyId="alias/open"))
    e.rule("short-age", RetryPolicy={"MaximumEventAgeInSeconds": 600})


def _faulty_dlqs(e):
    e.expect("no-dlq", e.rule("bare", dlq="", RetryPolicy=None))
    fifo = e.expect("target-deduplication", e.queue("no-ids.fifo", FifoQueue="true"))
    hashing = e.queue("hashing.fifo", FifoQueue="true", ContentBasedDeduplication="true")
    for id, queue in (("no-ids", fifo), ("hashing", hashing)):
        e.target("exact", id, queue, dlq=arn("sqs", "exact-dlq"), SqsParameters={"MessageGroupId": "g"})
    e.target("bare", "second", e.topic("also", allow("sns:Publish")), dlq="")
    e.expect("no-dlq", e.rule("bare-default", dlq="", bus="default"))
    e.expect("no-dlq", e.rule("switched-off", dlq="", state="DISABLED"), "warning")
    e.rule("gone-1", dlq=e.expect("dlq-missing", arn("sqs", "gone-dlq")))
    e.rule("gone-2", dlq=arn("sqs", "gone-dlq"))
    e.rule("fifo", dlq=e.expect("dlq-fifo", e.queue("ordered.fifo", FifoQueue="true")))
    e.rule("abroad", dlq=e.expect("dlq-region", arn("sqs", "abroad-dlq", region="eu-west-1")))
    refusals = {
        "no-policy": [],
        "classic": [only("ArnEquals", "aws:SourceArn", rule_arn("classic", "default"))],
        "denied": [allow(), allow(Effect="Deny", Principal="*")],
        "wrong-account": [only("StringEquals", "aws:SourceAccount", OTHER)],
    }
    for name, statements in refusals.items():
        e.rule(name, dlq=e.expect("dlq-policy", e.read_queue(f"{name}-dlq", statements)))
    e.rule("no-policy-2", dlq=arn("sqs", "no-policy-dlq"))
    odd = e.read_queue("odd-dlq", [only("StringEquals", "aws:SourceOrgID", "o-1")])
    e.rule("odd", dlq=e.expect("dlq-policy", odd, "cannot tell"))
    brief = e.read_queue("brief-dlq", MessageRetentionPeriod=4 * DAY)
    e.rule("brief", dlq=e.expect("dlq-retention", brief, "warning"))
    hasty = e.read_queue("hasty-dlq", VisibilityTimeout=20)
    e.rule("hasty", dlq=e.expect("dlq-visibility", hasty, "warning"))
    e.rule("old", dlq=e.expect("dlq-expiring", e.in_flight("old-dlq", days=13)))
    e.rule("unread", dlq=e.expect("dlq-unread", e.queue("unread-dlq"), "warning"))
    e.measure(arn("sqs", "unread-dlq"), "NumberOfEmptyReceives", 4)  # Someone's peek.


def _faulty_keys(e):
    managed = e.read_queue("aws-key-dlq", KmsMasterKeyId="alias/aws/sqs")
    e.rule("aws-key", dlq=e.expect("aws-managed-key", managed))
    closed = e.expect("key-policy", e.key(allow("kms:Decrypt"), alias="alias/closed"))
    e.rule("closed-1", dlq=e.read_queue("closed-1-dlq", KmsMasterKeyId="alias/closed"))
    e.rule("closed-2", dlq=e.read_queue("closed-2-dlq", KmsMasterKeyId=closed.rpartition("/")[2]))
    e.kms.disable_key(KeyId=(off := e.expect("key-unusable", e.key(USE_KEY))))
    e.rule("key-off", e.queue("key-off", KmsMasterKeyId=off))
    e.events.create_event_bus(Name="sealed", KmsKeyIdentifier=e.key(), Description="It's sealed")
    e.expect("bus-no-dlq", arn("events", "event-bus/sealed"))


def _faulty_targets(e):
    e.rule("no-function", e.expect("target-missing", arn("lambda", "function:deleted")))
    e.rule("no-machine", e.expect("target-missing", arn("states", "stateMachine:deleted")))
    e.rule("no-queue", e.expect("target-missing", arn("sqs", "deleted")))
    e.rule("locked", e.expect("target-policy", e.caught(e.function("locked", rule_arn("another")))))
    e.rule("default-topic", e.expect("target-policy", e.topic("default-policy")))
    e.logs.create_log_group(logGroupName="elsewhere")
    e.rule("unlogged", e.expect("target-policy", arn("logs", "log-group:elsewhere")))
    e.rule("no-role", RoleArn=e.expect("target-role", f"arn:aws:iam::{ACCOUNT}:role/deleted"))
    send = {"Effect": "Allow", "Action": "sqs:*", "Resource": "*"}
    e.rule("distrust", RoleArn=e.expect("target-role", e.role("distrust", send, trusts={"AWS": ACCOUNT})))
    e.rule("powerless", RoleArn=e.expect("target-role", e.role("powerless")))
    bounded = e.role("bounded", send, PermissionsBoundary=e.managed("bounds", "s3:*"))
    e.rule("bounded", RoleArn=e.expect("target-role", bounded))
    e.rule("throws", e.expect("lambda-no-destination", e.function("throws", rule_arn("throws")), "warning"))
    foreign = arn("sqs", "theirs", account=OTHER)
    e.rule("foreign", e.expect("target-unchecked", foreign, "cannot tell"))


def _the_rest(e):
    patient = e.rule("patient", RetryPolicy=None, InputPath="$.detail")
    e.target("patient", "prompt", e.queue("prompt"))
    e.expect("default-retry", patient, "warning")
    e.target("patient", "unserved", dlq=e.expect("delivery-role", e.read_queue("unserved-dlq")))
    e.announce(arn("sqs", "unserved-dlq"), json.dumps({"role": e.role("idle", trusts={"AWS": ACCOUNT})}))
    e.expect("alerts-unheard", e.alert_topic("quiet"))
    e.sns.subscribe(TopicArn=e.alert_topic("prod-eu"), Protocol="sqs", Endpoint=e.sink)
    # Neither counts among the 60.
    e.rule("EveryMinute1A2B", e.function("redrive-prod-eu-sweep"), dlq="", bus="default")
    e.events.create_event_bus(Name="redrive-prod-eu-drill")
    drilled = e.queue("redrive-prod-eu-drill-target", []), e.read_queue("redrive-prod-eu--drill")
    e.rule("drill", *drilled, bus="redrive-prod-eu-drill")
