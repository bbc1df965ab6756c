import cfnlint
import pytest

from redrive.connect import formats
from redrive.connect.formats import TemplateOptions
from redrive.connect.inputs import DEFAULT_MAX_RULES, LONGEST_RULES, LONGEST_TARGETS, MOST_RULES
from tests.cdk.deployed import arn, size
from tests.connect import estate
from tests.connect.cloudformation import STACK, STACK_ID, Stack, load

TEXT = formats.render("cloudformation")
TEMPLATE = load(TEXT)
PARTNER = "aws.partner/example.com/123/orders"


def connected(template=TEMPLATE, **changes):
    return Stack(template, **estate.LEAST_PARAMETERS | changes)


def several(count, service, resource):
    return ",".join(arn(service, resource.format(n)) for n in range(count))


def watched(stack, metric):
    alarms = (each for each in stack.all(STACK, "AWS::CloudWatch::Alarm") if each["MetricName"] == metric)
    return [{each["Name"]: each["Value"] for each in alarm["Dimensions"]} for alarm in alarms]


def test_it_passes_cfn_lint_and_can_be_deployed_without_s3():
    assert [str(each) for each in cfnlint.lint(TEXT)] == []
    assert len(TEXT.encode()) < 51_000


def test_three_parameters_are_required_and_it_needs_no_transform():
    required = [name for name, each in TEMPLATE["Parameters"].items() if "Default" not in each]
    assert required == ["Deployment", "RuleArns", "TargetArns"]
    assert "Transform" not in TEMPLATE
    stack = connected()
    assert stack.outputs(STACK)["DeadLetterQueueArn"] == stack.dlq(STACK)


@pytest.mark.parametrize("count", [1, 2, DEFAULT_MAX_RULES])
def test_each_rule_and_function_has_its_alarms(count):
    functions = several(count, "lambda", "function:f{}:live").replace(",", f",{arn('sqs', 'q')},")
    stack = connected(RuleArns=several(count, "events", "rule/shop/r{}"), TargetArns=functions)

    rules = [{"EventBusName": "shop", "RuleName": f"r{n}"} for n in range(count)]
    assert (
        watched(stack, "InvocationsFailedToBeSentToDlq") == watched(stack, "RetryInvocationAttempts") == rules
    )
    assert watched(stack, "DestinationDeliveryFailures") == [{"FunctionName": f"f{n}"} for n in range(count)]
    assert len({each["AlarmName"] for each in stack.all(STACK, "AWS::CloudWatch::Alarm")}) == 3 * count + 1


def test_so_does_a_rule_on_a_partner_bus():
    template = load(formats.render("cloudformation", TemplateOptions(2, PARTNER)))
    stack = connected(template, RuleArns=arn("events", f"rule/{PARTNER}/paid"))
    assert watched(stack, "RetryInvocationAttempts") == [{"EventBusName": PARTNER, "RuleName": "paid"}]
    with pytest.raises(ValueError, match=f"rules on {PARTNER}"):
        connected(template)


def test_the_longest_inputs_fit_aws_limits():
    rules = several(MOST_RULES, "events", "rule/orders/{:027}")
    assert LONGEST_RULES - 40 < len(rules) <= LONGEST_RULES
    targets = several(200, "sqs", "{:03}*")[:LONGEST_TARGETS].rpartition(",")[0]
    template = load(formats.render("cloudformation", TemplateOptions(MOST_RULES)))
    stack = connected(template, Deployment="d" * 16, Name="n" * 27, RuleArns=rules, TargetArns=targets)

    assert len(stack.one(STACK, "AWS::SQS::Queue")["QueueName"]) <= 80
    assert size(stack.one(STACK, "AWS::SQS::QueuePolicy")["PolicyDocument"]) < 8192
    assert size(stack.delivery_policy(STACK)) < 10_240


def test_two_stacks_with_the_same_inputs_share_no_name():
    def names(stack):
        alarms = {each["AlarmName"] for each in stack.all(STACK, "AWS::CloudWatch::Alarm")}
        return {stack.dlq(STACK), stack.one(STACK, "AWS::SSM::Parameter")["Name"], *alarms}

    assert not names(connected()) & names(connected(stack_id=STACK_ID.replace("1c2f", "2d3e")))


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"Deployment": "Prod"}, "lower-case"),
        ({"RuleArns": ""}, "ARNs of 1 to 7 rules"),
        ({"RuleArns": "orders"}, "ARNs of 1 to 7 rules"),
        ({"RuleArns": arn("events", "rule/*")}, "no wildcard"),
        ({"RuleArns": several(8, "events", "rule/r{}")}, "--max-rules"),
        ({"RuleArns": arn("events", f"rule/{PARTNER}/paid")}, "--partner-bus"),
        ({"TargetArns": "*"}, "written out"),
        ({"TargetArns": arn("sqs", "a") + ","}, "written out"),
        ({"TargetArns": arn("sqs", "orders", account="*")}, "written out"),
        ({"TargetArns": arn("*", "orders")}, "written out"),
        ({"TargetArns": arn("sqs", "${aws:username}")}, "written out"),
        ({"TargetArns": several(8, "lambda", "function:f{}")}, "--max-rules"),
        ({"TargetArns": arn("states", "stateMachine:ship:live")}, "without its version or alias"),
        ({"Team": 'a","role":"b'}, "lower-case"),
        ({"KeyArn": "alias/aws/sqs"}, "customer managed key"),
        ({"ConnectionArns": estate.DESTINATION["connection"]}, "without the id"),
        ({"Endpoints": "https://*"}, "with its host"),
        ({"Endpoints": "https://crm.example.com"}, "together"),
        ({"TaskRoleArns": arn("iam", "role/*")}, "no wildcard"),
    ],
)
def test_bad_input_is_refused_before_anything_is_made(changes, says):
    with pytest.raises(ValueError, match=says):
        connected(**changes)
