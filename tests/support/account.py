"""A moto account with the ledger, a shop's rule and the real handlers."""

import io
import itertools
import json
import threading
import time
import zipfile
from types import SimpleNamespace

import boto3
from botocore.client import BaseClient
from click.testing import CliRunner

from lambdas import dispatch, runtime, sweep, triage
from redrive.aws.ledger import schema
from redrive.aws.transport.direct import DirectClient
from redrive.cli import main
from redrive.core.deployment.drills import DrillNames
from redrive.core.deployment.names import Names
from redrive.core.incidents.incident import totals
from redrive.core.letters.selectors import Selectors
from redrive.flows.queries import search
from tests.support.messages import ACCOUNT, DLQ, FIFO, FUNCTION, QUEUE, REGION, SIBLING, lambda_record

NAMES = Names()
BUCKET = NAMES.bucket(ACCOUNT, REGION)
_REAL_CALL, _REAL_DIRECT_CALL = BaseClient._make_api_call, DirectClient.call


def create_tables(db, names=NAMES):
    def keys(partition, sort):
        return [{"AttributeName": partition, "KeyType": "HASH"}, {"AttributeName": sort, "KeyType": "RANGE"}]

    for table, indexes in schema.TABLES.items():
        attributes = [schema.PARTITION_KEY, schema.SORT_KEY]
        attributes += [key for index in indexes for key in (index.partition_key, index.sort_key)]
        secondary = [
            {
                "IndexName": index.name,
                "KeySchema": keys(index.partition_key, index.sort_key),
                "Projection": {"ProjectionType": "KEYS_ONLY"},
            }
            for index in indexes
        ]
        db.create_table(
            TableName=names.table(table),
            KeySchema=keys(schema.PARTITION_KEY, schema.SORT_KEY),
            AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in attributes],
            BillingMode="PAY_PER_REQUEST",
            **({"GlobalSecondaryIndexes": secondary} if secondary else {}),
        )


class Account:
    def __init__(self, monkeypatch, folder, clock):
        self.clock, self.calls = clock, []
        self.intercept = lambda operation, request, call: call()
        self.dispatch_answers = dispatch.handler
        self.simulate = lambda request: {"EvalDecision": "allowed"}
        self.destroyed = False  # moto has none of Redrive's functions, since the handlers run here.
        self._config = folder / "redrive.toml"
        lock = threading.RLock()  # moto's conditional writes are not atomic under threads.

        def ask_moto(client, operation, request):
            is_ours = request.get("FunctionName") == NAMES.function("dispatch")
            if operation == "GetFunctionConfiguration" and is_ours and not self.destroyed:
                return {}
            real_call = _REAL_DIRECT_CALL if isinstance(client, DirectClient) else _REAL_CALL
            return real_call(client, operation, request)

        def api_call(client, operation, request):
            if self.dispatch_answers and _waits_for_dispatch(operation, request):
                answer = self.dispatch_answers(json.loads(request["Payload"]), _context(900))
                return {"Payload": io.BytesIO(json.dumps(answer).encode())}
            if operation == "SimulatePrincipalPolicy":  # moto has no simulator.
                return {"EvaluationResults": [self.simulate(request)]}
            with lock:
                self.calls.append((operation, request))
                return self.intercept(operation, request, lambda: ask_moto(client, operation, request))

        monkeypatch.setattr(BaseClient, "_make_api_call", api_call)
        monkeypatch.setattr(DirectClient, "call", api_call)
        monkeypatch.setattr(time, "sleep", clock.shift)
        monkeypatch.chdir(folder)
        self.sqs, self.events, self.sns, self.s3, self.db = map(
            boto3.client, ("sqs", "events", "sns", "s3", "dynamodb")
        )
        create_tables(self.db)
        self.s3.create_bucket(Bucket=BUCKET)
        self.s3.put_bucket_versioning(Bucket=BUCKET, VersioningConfiguration={"Status": "Enabled"})
        self.topic = self.sns.create_topic(Name="alerts")["TopicArn"]
        self._alerts = self.create_queue("alerts")
        self.sns.subscribe(TopicArn=self.topic, Protocol="sqs", Endpoint=self._alerts)
        self.role = boto3.client("iam").create_role(
            RoleName="delivery", AssumeRolePolicyDocument='{"Statement": []}'
        )["Role"]["Arn"]
        boto3.client("ssm").put_parameter(
            Name=NAMES.role_parameter(ACCOUNT, DLQ.rpartition(":")[2]),
            Value=json.dumps({"role": self.role}),
            Type="String",
        )
        self.events.create_event_bus(Name="shop")
        self.events.put_rule(Name="placed", EventBusName="shop", EventPattern='{"source": ["shop.orders"]}')
        for queue in (QUEUE, SIBLING):
            self.add_target(self.create_queue(queue.rpartition(":")[2]))

        monkeypatch.setenv("REDRIVE_DEPLOYMENT", NAMES.deployment)
        monkeypatch.setenv("REDRIVE_BUCKET", BUCKET)
        monkeypatch.setenv("REDRIVE_TOPIC_ARN", self.topic)
        monkeypatch.setenv("REDRIVE_CONFIG", str(self._config))
        runtime.clients.cache_clear()
        dispatch.roles.cache_clear()
        self.configure("")

    def configure(self, toml):
        self._config.write_text(toml)
        for cached in (runtime.settings, runtime.ledger, runtime.services, runtime._claims_of):
            cached.cache_clear()

    def create_queue(self, name):
        attributes = {"FifoQueue": "true"} if name.endswith(".fifo") else {}
        self.sqs.create_queue(QueueName=name, Attributes=attributes)
        return f"arn:aws:sqs:{REGION}:{ACCOUNT}:{name}"

    def add_target(self, arn, id=None, **parameters):
        target = {"Id": id or arn.rpartition(":")[2].replace("/", "-"), "Arn": arn, **parameters}
        self.events.put_targets(Rule="placed", EventBusName="shop", Targets=[target])

    def add_drill(self):
        self.events.create_event_bus(Name=(names := DrillNames(NAMES)).bus)
        for queue in (names.dlq, names.target, names.witness):
            self.create_queue(queue)

    def add_fifo(self):
        self.add_target(
            self.create_queue(FIFO.rpartition(":")[2]), SqsParameters={"MessageGroupId": "orders"}
        )

    def add_function(self, **settings):
        code = io.BytesIO()
        with zipfile.ZipFile(code, "w") as archive:
            archive.writestr("index.py", "def handler(event, context): pass")
        trust = {"Statement": [{"Effect": "Allow", "Principal": {"Service": "lambda.amazonaws.com"}}]}
        role = boto3.client("iam").create_role(RoleName="charge", AssumeRolePolicyDocument=json.dumps(trust))
        boto3.client("lambda").create_function(
            FunctionName=FUNCTION.rpartition(":")[2],
            Runtime="python3.13",
            Role=role["Role"]["Arn"],
            Handler="index.handler",
            Code={"ZipFile": code.getvalue()},
            **settings,
        )
        self.add_target(FUNCTION)

    def triage(self, *messages):
        """Returns the ids of the messages that stay in the DLQ."""
        reply = triage.handler({"Records": [lambda_record(each) for each in messages]}, _context(60))
        return [failure["itemIdentifier"] for failure in reply["batchItemFailures"]]

    def sweep(self):
        """Run the sweep, and then each dispatch that it starts."""
        start = len(self.calls)
        sweep.handler({}, _context(60))
        for event in self.invocations(NAMES.function("dispatch"), start):
            self.dispatch(json.loads(event)["lane"])

    def dispatch(self, lane):
        dispatch.handler({"lane": lane}, _context(900))

    def wipe(self):
        """Empty the ledger. moto slows down as its tables grow."""
        for table in map(NAMES.table, schema.TABLES):
            for item in self.db.scan(TableName=table)["Items"]:
                self.db.delete_item(TableName=table, Key={"pk": item["pk"], "sk": item["sk"]})

    def wait(self, minutes):
        for _ in range(minutes):
            self.clock.shift(60)
            self.sweep()

    def invocations(self, function, start=0):
        calls = self.calls[start:]
        return [
            call["Payload"] for name, call in calls if name == "Invoke" and call["FunctionName"] == function
        ]

    def count(self, operation):
        return sum(name == operation for name, _ in self.calls)

    def take(self, queue):
        """Remove and return every message in a queue."""
        url, taken = self.sqs.get_queue_url(QueueName=queue.rpartition(":")[2])["QueueUrl"], []
        everything = {"AttributeNames": ["All"], "MessageAttributeNames": ["All"], "MaxNumberOfMessages": 10}
        while batch := self.sqs.receive_message(QueueUrl=url, **everything).get("Messages"):
            taken += batch
            for each in batch:
                self.sqs.delete_message(QueueUrl=url, ReceiptHandle=each["ReceiptHandle"])
        return taken

    def bodies(self, queue):
        return [each["Body"] for each in self.take(queue)]

    def alerts(self):
        return [json.loads(body) for body in self.bodies(self._alerts)]

    @property
    def ledger(self):
        return runtime.services().ledger

    def totals(self):
        """The totals that are not zero."""
        return {
            str(name): n for name, n in totals(self.ledger.incidents()).items() if n and name != "received"
        }

    def letters(self, **selectors):
        return [letter for _, letter in search.letters(self.ledger, Selectors(**selectors))]

    def redrive(self, *arguments, input=None):
        return CliRunner().invoke(main, arguments, input=input, prog_name="redrive", catch_exceptions=False)

    def records(self, *arguments):
        result = self.redrive(*arguments, "--json")
        assert result.exit_code == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]


class Killed(BaseException):
    pass


def killed(account, work, at, after_effect, sparing=()):
    """Run `work` until its call number `at`. Returns that call's name, or None if it made fewer."""
    numbers, names, healthy = itertools.count(), [], account.intercept

    def intercept(name, request, call):
        if (name in sparing and not names) or (number := next(numbers)) < at:
            return call()
        if number == at:
            names.append(name)
            if after_effect:
                call()
        raise Killed

    account.intercept = intercept
    try:
        work()
    except BaseException:
        assert names
    account.intercept = healthy
    return names[0] if names else None


def _waits_for_dispatch(operation, request):
    is_dispatch = operation == "Invoke" and request["FunctionName"] == NAMES.function("dispatch")
    return is_dispatch and "InvocationType" not in request


def _context(seconds):
    return SimpleNamespace(
        function_name="redrive",
        memory_limit_in_mb=1024,
        invoked_function_arn=FUNCTION,
        aws_request_id="request",
        get_remaining_time_in_millis=lambda: seconds * 1000,
    )
