"""A CDK app to time: python -m benchmarks.support.app OUTDIR RULES STACKS"""

import sys

import aws_cdk as cdk
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_sqs as sqs

from redrive.cdk import Triage

app = cdk.App(outdir=sys.argv[1])
triage = Triage(cdk.Stack(app, "Redrive"), "Triage", config=None)
stacks = [cdk.Stack(app, f"Team{n}") for n in range(int(sys.argv[3]))]
for number in range(int(sys.argv[2])):
    stack = stacks[number % len(stacks)]
    rule = events.Rule(stack, f"Rule{number}", event_pattern=events.EventPattern(source=["shop"]))
    rule.add_target(targets.SqsQueue(sqs.Queue(stack, f"Queue{number}")))
    triage.protect(rule)
app.synth()
