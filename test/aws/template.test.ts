import { execFile } from 'node:child_process';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { SYNC_EVERY } from '../../lib/aws/deployed.ts';
import { REDRIVES } from '../../lib/aws/redrive.ts';
import { relayQueueName } from '../../lib/aws/relay-names.ts';
import { KEPT_DAYS } from '../../lib/aws/undelete.ts';
import { NOTIFICATION_SOURCE } from '../../lib/notify/bus.ts';
import { MAX_RECEIVERS } from '../../lib/service/receivers.ts';
import { PROBE_SOURCE } from '../../lib/work/probes.ts';
import { tempFile } from '../cli/clusters/support.ts';
import { fromRunner } from './support/cloud.ts';
import { allows } from './support/iam.ts';
import {
  ACCOUNT,
  arn,
  FUNCTIONS,
  PACKAGE,
  ROOT,
  STACK,
  Template,
  TEMPLATE_FILE,
  type FunctionName,
  type Json,
} from './support/template.ts';

const template = new Template();
const { Resources } = template.raw;
const all = (type: string) => template.ofType(type).map(([, { Properties }]) => Properties);
const may = (name: FunctionName, action: string, resource: string, pk?: string) =>
  allows(template.statements(name), { action, resource, leadingKeys: pk === undefined ? [] : [pk] });
const whoMay = (action: string, resource: string, pk?: string) =>
  FUNCTIONS.filter((name) => may(name, action, resource, pk));

test('cfn-lint finds nothing, but does in a copy with a misspelled property', async () => {
  const packaged = join(PACKAGE, TEMPLATE_FILE);
  const broken = tempFile(readFileSync(packaged, 'utf8').replace('"VisibilityTimeout"', '"VisibilityTimeOut"'));
  // conda-forge's launcher for it is broken.
  const args = ['-c', 'from cfnlint.runner import main; main()', '--format=json', '--template', packaged, broken];
  const output = await new Promise<string>((resolve) =>
    execFile(fromRunner('TIDEMARK_TEST_PYTHON'), args, (_, stdout, stderr) => resolve(stdout || stderr)),
  );
  expect(JSON.parse(output)).toMatchObject([{ Filename: broken, Rule: { Id: 'E3002' } }]);
});

describe.each(FUNCTIONS)('%s', (name) => {
  test('is a small bundle for Node 24 on arm64', () => {
    expect(template.lambda(name)).toMatchObject({ Runtime: 'nodejs24.x', Architectures: ['arm64'] });
    expect(statSync(join(PACKAGE, `${name}.zip`)).size).toBeLessThan(2 ** 20);
  });

  test("reads S3's client only when it needs the bucket", () => {
    const read = (file: string) => readFileSync(join(ROOT, 'build', name, file), 'utf8');
    const atStart = new Set(['index.mjs']);
    for (const file of atStart) {
      for (const [, next] of read(file).matchAll(/(?:from|import)"\.\/([^"]+)"/g)) atStart.add(next!);
    }
    const withS3 = readdirSync(join(ROOT, 'build', name)).filter((file) => read(file).includes('"AmazonS3"'));
    expect([atStart.size > 1, withS3.length > 0]).toEqual([true, true]);
    expect(withS3.filter((file) => atStart.has(file))).toEqual([]);
  });

  // The bundler drops code that a function cannot reach, so this holds on paths that no test takes, too.
  test('is given exactly the queues and the keys that its code uses', () => {
    const folder = join(ROOT, 'build', name);
    const files = readdirSync(folder).filter((file) => file.endsWith('.mjs'));
    const code = files.map((file) => readFileSync(join(folder, file), 'utf8')).join('\n');
    const env = template.resolve(template.lambda(name).Environment.Variables);
    const given = (variable: string, action: string, resource: string) => [
      variable in env,
      may(name, action, resource),
    ];

    const seals = /keyring\.(open|seal)\(/.test(code);
    expect(given('TIDEMARK_KEYS', 'secretsmanager:GetSecretValue', template.values['Keys']!)).toEqual([seals, seals]);
    for (const queue of ['compact', 'reconcile', 'repair', 'sync', 'notify']) {
      const sends = code.includes(`queues.send("${queue}"`);
      const found = given(
        `TIDEMARK_${queue.toUpperCase()}_QUEUE`,
        'sqs:SendMessage',
        arn('sqs', `${STACK}-${queue}.fifo`),
      );
      expect(found, `the queue ${queue}`).toEqual([sends, sends]);
    }
  });
});

const QUEUES = [
  ['ingest', 'ingest'],
  ['compact', 'compact'],
  ['reconcile', 'reconcile'],
  ['repair', 'reconcile'],
  ['sync', 'sync'],
  ['notify', 'notify'],
] as const;

test.each(QUEUES)('the %s queue fits %s, and loses nothing', (id, name) => {
  const mapping = template.mappings(name).find(({ queue }) => queue.toLowerCase() === `${id}queue`);
  const queue = Resources[mapping.queue].Properties;
  const dead = Resources[queue.RedrivePolicy.deadLetterTargetArn['Fn::GetAtt'][0]].Properties;
  expect(queue.VisibilityTimeout).toBeGreaterThanOrEqual(6 * template.lambda(name).Timeout);
  expect(queue.RedrivePolicy.maxReceiveCount).toBeGreaterThanOrEqual(5);
  expect(dead.MessageRetentionPeriod).toBeGreaterThan(queue.MessageRetentionPeriod);
  expect(dead.FifoQueue).toBe(queue.FifoQueue);
  expect(template.resolve([dead.QueueName, queue.QueueName])).toEqual(REDRIVES[id].map((one) => `${STACK}-${one}`));

  expect(mapping.FunctionResponseTypes).toEqual(['ReportBatchItemFailures']);
  expect(mapping.ScalingConfig.MaximumConcurrency).toBeGreaterThanOrEqual(2);
  expect(mapping.MaximumBatchingWindowInSeconds).toBeUndefined();
  for (const action of ['ReceiveMessage', 'DeleteMessage', 'GetQueueAttributes']) {
    expect(whoMay(`sqs:${action}`, template.resolve(mapping.EventSourceArn))).toEqual([name]);
  }
});

test('the rule alone may send to its queue and to its dead letters', () => {
  const [{ Arn, DeadLetterConfig }] = Resources.ForwardedRule.Properties.Targets;
  expect(all('AWS::SQS::QueuePolicy').flatMap(({ PolicyDocument }) => PolicyDocument.Statement)).toEqual(
    [Arn, DeadLetterConfig.Arn].map((Resource) => ({
      Effect: 'Allow',
      Principal: { Service: 'events.amazonaws.com' },
      Action: 'sqs:SendMessage',
      Resource,
      Condition: { ArnEquals: { 'aws:SourceArn': { 'Fn::GetAtt': ['ForwardedRule', 'Arn'] } } },
    })),
  );
  expect(whoMay('sqs:SendMessage', template.resolve(Arn))).toEqual([]);
});

test("api may put only doctor's probes on the bus, and notify only notifications", () => {
  const access = { action: 'events:PutEvents', resource: template.values['Bus.Arn']! };
  const senders = (source: string) =>
    FUNCTIONS.filter((name) => allows(template.statements(name), { ...access, source }));
  expect([senders(PROBE_SOURCE), senders('tidemark.cluster/prod')]).toEqual([['api'], []]);
  expect(senders(NOTIFICATION_SOURCE)).toEqual(['notify']);
  expect(allows(template.roleStatements('ForwarderRole'), { ...access, source: NOTIFICATION_SOURCE })).toBe(false);
  const [{ prefix }] = Resources.ForwardedRule.Properties.EventPattern.source;
  expect([PROBE_SOURCE, NOTIFICATION_SOURCE].map((source) => source.startsWith(prefix))).toEqual([true, false]);
});

test('notify has a worker left when every receiver hangs', () => {
  expect(template.mappings('notify')[0].ScalingConfig.MaximumConcurrency).toBeGreaterThan(MAX_RECEIVERS);
});

test('each queue has an alarm on its age, each dead-letter queue has one, and each alarm tells the topic', () => {
  const alarms = all('AWS::CloudWatch::Alarm');
  const watched = (metric: string) =>
    alarms.filter(({ MetricName }) => MetricName === metric).map((one) => template.resolve(one.Dimensions[0].Value));
  expect(watched('ApproximateAgeOfOldestMessage')).toEqual(QUEUES.map(([id]) => `${STACK}-${REDRIVES[id][1]}`));
  expect(watched('ApproximateNumberOfMessagesVisible')).toEqual(
    Object.values(REDRIVES).map(([dead]) => `${STACK}-${dead}`),
  );
  for (const { AlarmActions } of alarms) expect(AlarmActions).toEqual([{ Ref: 'AlarmTopic' }]);
});

test('the schedule has the period that status counts on', () => {
  const schedules = all('AWS::Events::Rule').flatMap(({ ScheduleExpression }) => ScheduleExpression ?? []);
  expect(schedules).toEqual([`rate(${SYNC_EVERY / 60_000} minute)`]);
});

test("the dashboard is JSON, and shows each of Tidemark's metrics", () => {
  const { widgets } = JSON.parse(template.resolve(Resources.Dashboard.Properties.DashboardBody));
  const shown = widgets.flatMap(({ properties }) => properties.metrics);
  const ours = all('AWS::CloudWatch::Alarm').filter(({ Namespace }) => Namespace === 'Tidemark');
  expect(shown).toEqual(expect.arrayContaining(ours.map((one) => ['Tidemark', one.MetricName, 'service', STACK])));
});

test('only reconcile and sync can read cluster credentials, and only they go into a VPC', () => {
  const prefix = template.resolve(template.raw.Outputs.ClusterSecretPrefix.Value);
  const readers = (name: string) => whoMay('secretsmanager:GetSecretValue', arn('secretsmanager', `secret:${name}`));
  expect(readers(`${prefix}prod-abcdef`)).toEqual(['reconcile', 'sync']);
  expect(readers('another-stack/clusters/prod-abcdef')).toEqual([]);
  expect(FUNCTIONS.filter((name) => template.lambda(name).VpcConfig)).toEqual(['reconcile', 'sync']);
});

test.each([
  ['tokens', ['api']],
  ['trust', ['api']],
  ['receivers', ['api']],
  ['notices#1', ['notify', 'api']],
  ['told#prod', ['notify']],
  ['bundles', ['reconcile', 'api']],
  ['revisions#shop', ['reconcile', 'api']],
  ['blob#bundle#shop', ['api']],
  ['log#prod#000001#pods', ['ingest', 'compact']],
  ['blob#prod#000001#pods', ['ingest', 'compact']],
  // A purge takes its values out of the object's record.
  ['objects#prod', ['reconcile', 'api']],
  ['purges#prod', ['api']],
  ['relay#prod', ['reconcile', 'sync', 'api']],
])('%s is put only by %j', (pk, writers) => {
  expect(whoMay('dynamodb:PutItem', template.values['Table.Arn']!, pk)).toEqual(writers);
});

test('sync may remove an old revision with its blobs, and never the current one', () => {
  const syncMay = (action: string, pk: string) =>
    whoMay(`dynamodb:${action}`, template.values['Table.Arn']!, pk).includes('sync');
  expect([syncMay('DeleteItem', 'revisions#shop'), syncMay('BatchWriteItem', 'blob#bundle#shop')]).toEqual([
    true,
    true,
  ]);
  expect([syncMay('DeleteItem', 'bundles'), syncMay('BatchWriteItem', 'bundles')]).toEqual([false, false]);
});

test("api may write one attribute of a stream's head, and no other part of history", () => {
  const apiMay = (action: string, pk: string, attributes?: string[]) =>
    allows(template.statements('api'), {
      action: `dynamodb:${action}`,
      resource: template.values['Table.Arn']!,
      leadingKeys: [pk],
      attributes,
    });
  expect(apiMay('UpdateItem', 'heads#c#000001', ['pk', 'purged'])).toBe(true);
  expect(apiMay('UpdateItem', 'heads#c#000001', ['pk', 'logEnd'])).toBe(false);
  for (const pk of ['heads#c#000001', 'log#c#000001#pods', 'blob#c#000001#pods#erased'])
    expect([apiMay('PutItem', pk), apiMay('BatchWriteItem', pk)]).toEqual([false, false]);
  // It may not take a purge off the record either.
  expect(whoMay('dynamodb:BatchWriteItem', template.values['Table.Arn']!, 'purges#c')).toEqual(['compact']);
});

test("the relay's secret, queues and items are for the functions that need them", () => {
  const three = ['reconcile', 'sync', 'api'];
  expect(whoMay('secretsmanager:GetSecretValue', template.values['RelaySecret']!)).toEqual(three);
  expect(FUNCTIONS.filter((name) => template.lambda(name).Environment.Variables.TIDEMARK_RELAY_SECRET)).toEqual(three);

  const onQueue = (name: string) =>
    ['CreateQueue', 'DeleteQueue', 'SendMessage', 'ReceiveMessage'].map((one) =>
      whoMay(`sqs:${one}`, arn('sqs', name)),
    );
  expect(onQueue(relayQueueName(STACK, 'prod'))).toEqual([['api'], ['api'], ['reconcile', 'sync'], []]);
  for (const name of [`${STACK}-ingest`, `${STACK}-relay-ingest`, relayQueueName(`${STACK}-2`, 'prod')]) {
    expect(onQueue(name).slice(0, 3)).toEqual([[], [], []]);
  }

  const onItems = (action: string) => whoMay(`dynamodb:${action}`, template.values['Table.Arn']!, 'relay#prod');
  expect(['UpdateItem', 'DeleteItem', 'BatchWriteItem'].map(onItems)).toEqual([
    ['api'],
    ['reconcile', 'sync'],
    ['compact', ...three],
  ]);
});

test("only api may assume the forwarders' role, which reaches the bus and the relay's queues alone", () => {
  expect(whoMay('sts:AssumeRole', template.values['ForwarderRole.Arn']!)).toEqual(['api']);
  expect(template.resolve(Resources.ForwarderRole.Properties.AssumeRolePolicyDocument.Statement)).toEqual([
    { Effect: 'Allow', Principal: { AWS: template.values['ApiRole.Arn'] }, Action: 'sts:AssumeRole' },
  ]);
  expect(template.roleStatements('ForwarderRole').map(({ Action, Resource }) => [Action, Resource])).toEqual([
    ['events:PutEvents', template.values['Bus.Arn']],
    [['sqs:ReceiveMessage', 'sqs:DeleteMessage'], arn('sqs', `${STACK}_relay_*`)],
  ]);
});

test('the public may invoke api, through its streaming URL alone, and no other function', () => {
  const FunctionName = { 'Fn::GetAtt': ['ApiLambdaFunction', 'Arn'] };
  expect(all('AWS::Lambda::Url')).toEqual([
    { AuthType: 'NONE', InvokeMode: 'RESPONSE_STREAM', TargetFunctionArn: FunctionName },
  ]);
  // A URL needs both grants.
  expect(all('AWS::Lambda::Permission').filter(({ SourceArn }) => SourceArn === undefined)).toEqual([
    { FunctionName, Principal: '*', Action: 'lambda:InvokeFunctionUrl', FunctionUrlAuthType: 'NONE' },
    { FunctionName, Principal: '*', Action: 'lambda:InvokeFunction', InvokedViaFunctionUrl: true },
  ]);
});

test("the audit function is opt-in, is invoked only by this account's EKS logs, and writes only audit events", () => {
  const own = Object.entries<Json>(Resources).filter(([id]) => id.startsWith('Audit'));
  expect(own.map(([, { Condition }]) => Condition)).toEqual(Array(4).fill('HasEksAudit'));
  expect(template.raw.Parameters.EksAudit.Default).toBe('false');
  expect(template.resolve(Resources.AuditPermission.Properties)).toMatchObject({
    Principal: 'logs.amazonaws.com',
    SourceAccount: ACCOUNT,
    SourceArn: arn('logs', 'log-group:/aws/eks/*/cluster:*'),
  });
  const statements = template.roleStatements('AuditRole');
  const actions = ['Query', 'GetItem', 'PutItem', 'BatchWriteItem'];
  const resource = template.values['Table.Arn']!;
  const allowedOn = (pk: string) =>
    actions.filter((one) => allows(statements, { action: `dynamodb:${one}`, resource, leadingKeys: [pk] }));
  expect(['clusters', 'audit#prod', 'tokens', 'log#prod'].map(allowedOn)).toEqual([
    ['Query'],
    ['BatchWriteItem'],
    [],
    [],
  ]);
  expect(whoMay('dynamodb:BatchWriteItem', resource, 'audit#prod')).toEqual(['compact', 'sync', 'api']);
});

test('the table and its keys outlive the stack, and no upgrade generates the keys again', () => {
  const kept = { DeletionPolicy: 'Retain', UpdateReplacePolicy: 'Retain' };
  const Properties = {
    BillingMode: 'PAY_PER_REQUEST',
    PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true },
  };
  expect(Resources).toMatchObject({ Table: { ...kept, Properties }, Keys: kept });
  expect(Resources.Keys.Properties.GenerateSecretString).toEqual({
    SecretStringTemplate: '{}',
    GenerateStringKey: 'k1',
    PasswordLength: 64,
    ExcludePunctuation: true,
  });
});

test('the bucket is private and encrypted, outlives the stack, and expires only what was deleted 35 days ago', () => {
  const kept = { DeletionPolicy: 'Retain', UpdateReplacePolicy: 'Retain' };
  expect(Resources).toMatchObject({ Bucket: kept, BucketPolicy: kept });
  const expiry = { NoncurrentVersionExpiration: { NoncurrentDays: KEPT_DAYS }, ExpiredObjectDeleteMarker: true };
  expect(Resources.Bucket.Properties).toEqual({
    BucketEncryption: {
      ServerSideEncryptionConfiguration: [{ ServerSideEncryptionByDefault: { SSEAlgorithm: 'AES256' } }],
    },
    OwnershipControls: { Rules: [{ ObjectOwnership: 'BucketOwnerEnforced' }] },
    PublicAccessBlockConfiguration: {
      BlockPublicAcls: true,
      BlockPublicPolicy: true,
      IgnorePublicAcls: true,
      RestrictPublicBuckets: true,
    },
    VersioningConfiguration: { Status: 'Enabled' },
    LifecycleConfiguration: { Rules: [{ Id: expect.any(String), Status: 'Enabled', ...expiry }] },
  });
  const bucket = template.values['Bucket.Arn'];
  expect(template.resolve(Resources.BucketPolicy.Properties.PolicyDocument.Statement)).toMatchObject([
    {
      Effect: 'Deny',
      Action: 's3:*',
      Resource: [bucket, `${bucket}/*`],
      Condition: { Bool: { 'aws:SecureTransport': 'false' } },
    },
  ]);
});

test.each([
  ['batches/a/1', [FUNCTIONS, ['ingest'], ['compact'], []]],
  ['packs/a/1', [FUNCTIONS, ['compact'], ['compact'], []]],
  ['other/a/1', [[], [], [], []]],
])("the bucket's %s is read, put, deleted and destroyed only by %j", (key, functions) => {
  const actions = ['GetObject', 'PutObject', 'DeleteObject', 'DeleteObjectVersion'];
  expect(actions.map((one) => whoMay(`s3:${one}`, `${template.values['Bucket.Arn']}/${key}`))).toEqual(functions);
});

// S3 tells only those who may list that an object is missing.
test('every function may list the bucket', () => {
  expect(whoMay('s3:ListBucket', template.values['Bucket.Arn']!)).toEqual(FUNCTIONS);
});
