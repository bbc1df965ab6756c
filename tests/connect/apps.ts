// The twins of the apps in test_contract.py, and some that are wrong. It prints what became of each.

import * as cdk from 'aws-cdk-lib';
import { aws_ecs as ecs, aws_events as events, aws_events_targets as targets, aws_kms as kms } from 'aws-cdk-lib';
import { aws_lambda as lambda, aws_logs as logs, aws_sqs as sqs, aws_stepfunctions as sfn } from 'aws-cdk-lib';
import { Redrive } from './redrive';

declare const console: { log(text: string): void };
declare const process: { argv: string[] };

const given = JSON.parse(process.argv[2]);
const eventPattern = { source: ['shop'] };

function fn(stack: cdk.Stack, functionName: string, props: Partial<lambda.FunctionProps> = {}) {
  const code = lambda.Code.fromInline('def handler(event, context): pass');
  return new lambda.Function(stack, functionName, { functionName, code, runtime: lambda.Runtime.PYTHON_3_13, handler: 'index.handler', ...props });
}

function connect(stack: cdk.Stack) {
  return new Redrive(stack, 'Redrive', { deployment: 'prod' });
}

function ruleFor(stack: cdk.Stack, arn: string) {
  return new events.CfnRule(stack, 'Rule', { eventPattern, targets: [{ id: 'only', arn }] });
}

function overridden(path: string, value: unknown) {
  return (stack: cdk.Stack) => {
    const rule = ruleFor(stack, given.targets[0]);
    rule.name = 'work';
    rule.addPropertyOverride(path, value);
    connect(stack).protect(rule);
  };
}

const apps: Record<string, (stack: cdk.Stack) => unknown> = {
  everyType(stack) {
    const encryptionKey = kms.Key.fromKeyArn(stack, 'Key', given.key);
    const redrive = new Redrive(stack, 'Redrive', { deployment: 'prod', team: 'payments', encryptionKey, apiDestinations: [given.destination] });
    const task = new ecs.CfnTaskDefinition(stack, 'Task', { family: 'ship', taskRoleArn: given.roles[0], executionRoleArn: given.roles[1] });
    const [first, second] = [
      new events.CfnRule(stack, 'Orders', { name: 'orders', eventBusName: 'shop', eventPattern }),
      new events.CfnRule(stack, 'Work', { name: 'work', eventPattern }),
    ];
    redrive.protect(first);
    redrive.protect(second);
    first.targets = [fn(stack, 'charge').functionArn, ...given.targets].map((arn, n) => ({ id: `t${n}`, arn }));
    second.targets = [
      { id: 'task', arn: given.cluster, ecsParameters: { taskDefinitionArn: task.ref } },
      { id: 'job', arn: given.job.arn, batchParameters: { jobDefinition: given.job.definition, jobName: 'ship' } },
    ];
  },
  oneQueue: (stack) => connect(stack).protect(new events.CfnRule(stack, 'Work', { name: 'work', eventPattern, targets: [{ id: 'only', arn: given.targets[0] }] })),
  ...Object.fromEntries(given.wildcards.map((arn: string) => [arn, (stack: cdk.Stack) => {
    const redrive = connect(stack);
    redrive.protect(ruleFor(stack, given.targets[0]));
    redrive.allowTarget(arn);
  }])),
  defined(stack) {
    const shared = new cdk.Stack(stack.node.scope, 'Shared', { env: given.env });
    const redrive = new Redrive(stack, 'Redrive', { deployment: 'prod', encryptionKey: new kms.Key(stack, 'Key') });
    const eventBus = new events.EventBus(stack, 'Bus', { eventBusName: 'shop' });
    const [rule, other] = ['Rule', 'Other'].map((id) => new events.Rule(stack, id, { eventBus, eventPattern }));
    redrive.protect(rule, { retryAttempts: 3, maxEventAge: cdk.Duration.hours(2) });
    redrive.protect(other);
    const connection = new events.Connection(stack, 'Connection', { authorization: events.Authorization.apiKey('key', cdk.SecretValue.secretsManager('crm')) });
    const definitionBody = sfn.DefinitionBody.fromChainable(new sfn.Pass(stack, 'Pass'));
    rule.addTarget({ bind: () => ({ arn: new sqs.Queue(shared, 'Plain', { queueName: 'plain' }).queueArn }) });
    rule.addTarget(new targets.LambdaFunction(fn(stack, 'charge', { retryAttempts: 1 })));
    rule.addTarget(new targets.LambdaFunction(fn(stack, 'refund').addAlias('live')));
    rule.addTarget(new targets.EventBus(new events.EventBus(stack, 'Central', { eventBusName: 'central' })));
    other.addTarget(new targets.SfnStateMachine(new sfn.StateMachine(stack, 'Machine', { definitionBody })));
    other.addTarget(new targets.ApiDestination(new events.ApiDestination(stack, 'Crm', { connection, endpoint: 'https://crm.example.com/*?v=2' })));
    other.addTarget({ bind: () => ({ arn: new logs.LogGroup(stack, 'Group', { logGroupName: 'audit' }).logGroupArn }) });
  },
  twice(stack) {
    for (const id of ['First', 'Second']) {
      new Redrive(stack, id, { deployment: 'sixteen-letters1' }).protect(new events.Rule(stack, `${id}Rule`, { eventPattern }));
    }
  },
  ownQueue(stack) {
    const target = new targets.LambdaFunction(fn(stack, 'charge', { deadLetterQueueEnabled: true }), { deadLetterQueue: new sqs.Queue(stack, 'Own', { queueName: 'own' }) });
    connect(stack).protect(new events.Rule(stack, 'Rule', { eventPattern, targets: [target] }));
  },
  lateTarget(stack) {
    const rule = new events.Rule(stack, 'Rule', { eventPattern });
    connect(stack).protect(rule);
    const marker = new sqs.CfnQueue(stack, 'Marker');
    cdk.Aspects.of(marker).add({ visit: () => rule.addTarget({ bind: () => ({ arn: marker.attrArn }) }) });
  },
  lateName(stack) {
    const rule = new events.CfnRule(stack, 'Rule', { name: 'orders', eventPattern });
    connect(stack).protect(rule);
    cdk.Aspects.of(new sqs.CfnQueue(stack, 'Marker')).add({ visit: () => void (rule.name = 'prod-orders') });
  },
  overriddenTargets: overridden('Targets', [{ Id: 'other', Arn: given.targets[0] }]),
  addedTarget: overridden('Targets.1', { Id: 'other', Arn: given.targets[1] }),
  overriddenArn: overridden('Targets.0.Arn', given.targets[1]),
  deletedQueue: overridden('Targets.0.DeadLetterConfig', undefined),
  overriddenName: overridden('Name', 'other'),
  overriddenInput: overridden('Targets.0.InputPath', '$.detail'),
  replacedTargets(stack) {
    const rule = ruleFor(stack, given.targets[0]);
    connect(stack).protect(rule);
    cdk.Aspects.of(new sqs.CfnQueue(stack, 'Marker')).add({ visit: () => void (rule.targets = [{ id: 'only', arn: given.targets[0] }]) });
  },
  overriddenDestination(stack) {
    const charge = fn(stack, 'charge', { retryAttempts: 1 });
    const config = charge.node.findChild('EventInvokeConfig').node.defaultChild as cdk.CfnResource;
    config.addPropertyOverride('DestinationConfig.OnFailure.Destination', given.targets[0]);
    connect(stack).protect(ruleFor(stack, charge.functionArn));
  },
  overriddenKey(stack) {
    const queue = connect(stack).protect(ruleFor(stack, given.targets[0]));
    (queue.node.defaultChild as sqs.CfnQueue).addPropertyOverride('KmsMasterKeyId', 'alias/aws/sqs');
  },
  secondPolicy(stack) {
    const queue = connect(stack).protect(ruleFor(stack, given.targets[0]));
    new sqs.CfnQueuePolicy(stack, 'Second', { queues: [queue.queueUrl], policyDocument: {} });
  },
  aliasByText(stack) {
    connect(stack).protect(ruleFor(stack, `${fn(stack, 'charge').functionArn}:live`));
  },
  foreignBus(stack) {
    const owner = new cdk.CfnParameter(stack, 'Owner', { default: '444455556666' }).valueAsString;
    const eventBusName = stack.formatArn({ service: 'events', account: owner, resource: 'event-bus/central' });
    const redrive = new Redrive(stack, 'Redrive', { deployment: 'prod', encryptionKey: new kms.Key(stack, 'Key') });
    redrive.protect(new events.CfnRule(stack, 'Rule', { name: 'orders', eventBusName, eventPattern }));
  },
  badDeployment: (stack) => new Redrive(stack, 'Redrive', { deployment: 'Prod' }),
  badArn: (stack) => connect(stack).protect(ruleFor(stack, 'orders')),
  anyAccount: (stack) => connect(stack).allowTarget('arn:aws:sqs:eu-west-1:*:orders'),
  importedRule: (stack) => connect(stack).protect(events.Rule.fromEventRuleArn(stack, 'Rule', 'arn:aws:events:eu-west-1:111111111111:rule/a')),
  tooOld: (stack) => connect(stack).protect(ruleFor(stack, given.targets[0]), { maxEventAge: cdk.Duration.days(2) }),
};

function outcome(build: (stack: cdk.Stack) => unknown) {
  try {
    const app = new cdk.App({ outdir: 'cdk.out' });
    build(new cdk.Stack(app, 'Shop', { env: given.env }));
    const { stacks } = app.synth();
    return {
      templates: Object.fromEntries(stacks.map((each) => [each.stackName, each.template])),
      warnings: stacks.flatMap((each) => each.messages.map(({ entry }) => String(entry.data))).filter((text) => text.includes('[ack: redrive:')),
    };
  } catch (error) {
    return { error: String(error) };
  }
}

console.log(JSON.stringify(Object.fromEntries(Object.entries(apps).map(([name, build]) => [name, outcome(build)]))));
