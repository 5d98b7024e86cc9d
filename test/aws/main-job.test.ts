import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { DynamoDBClient, paginateScan } from '@aws-sdk/client-dynamodb';
import { GetSecretValueCommand } from '@aws-sdk/client-secrets-manager';
import { ReceiveMessageCommand, SendMessageCommand } from '@aws-sdk/client-sqs';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { DynamoTable } from '../../lib/aws/dynamodb.ts';
import { unmarshalItem } from '../../lib/aws/expressions.ts';
import { ensureTable } from '../../lib/aws/loopback.ts';
import { S3Bucket, s3Client } from '../../lib/aws/s3.ts';
import { keysFromSecret, secretReader } from '../../lib/aws/secrets.ts';
import { ApiClient } from '../../lib/cli/api-client.ts';
import { collect } from '../../lib/common/streams.ts';
import { rfc3339 } from '../../lib/common/time.ts';
import { TOPICS } from '../../lib/contract/notify.ts';
import { headKey, readHead } from '../../lib/history/model/head.ts';
import { streamName } from '../../lib/history/model/keys.ts';
import { startChild, type Child } from '../../lib/local/sandbox/child.ts';
import { setReceiver } from '../../lib/service/receivers.ts';
import { Keyring } from '../../lib/store/keyring.ts';
import { hashOf } from '../../lib/wire/blob.ts';
import { envelopeOf } from '../audit/envelope.ts';
import { cert } from '../cli/support.ts';
import { ask } from '../format/export.ts';
import { startCluster, type PrivateCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { startReceiver } from '../support/receiver.ts';
import { testServices } from '../support/store.ts';
import { CLI, cliEnv, runCli } from '../support/tidemark.ts';
import { startUi } from '../support/ui.ts';
import { unpacked } from '../support/unpacked.ts';
import { button, openTab, startBrowser } from '../web/browser.ts';
import { allows } from './support/iam.ts';
import { startLambda } from './support/lambda.ts';
import { startStack } from './support/stack.ts';
import { FUNCTIONS, ROOT, STACK, type FunctionName, type Json } from './support/template.ts';

const DEPLOYMENTS = '/apis/apps/v1/namespaces/shop/deployments';
const WEB = `${DEPLOYMENTS}/web`;
const CONFIG_MAPS = '/api/v1/namespaces/shop/configmaps';
const SECRETS = '/api/v1/namespaces/shop/secrets';
const RECORDED = ['namespaces', 'deployments', 'configmaps', 'secrets', 'services'];

const stack = await startStack('MainJob');
const { dir, config, cloud, lambdas, functionUrl, logs, tick, tidemark, onSchedule } = stack;
const hook = await startReceiver();
let cluster: PrivateCluster;
let forwarder: Child | undefined;

const patient = <T>(check: () => T | Promise<T>) => eventually(check, { everyMs: 300 });
const image = (deployment) => deployment.spec.template.spec.containers[0].image;
const exactly = (path: string, version: string) => `${path}?resourceVersion=${version}&resourceVersionMatch=Exact`;
const recorded = async (path: string) => JSON.parse(await tidemark(['kubectl', '--', 'get', '--raw', path]));
const configMap = (name: string, content = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, namespace: 'shop' },
  ...content,
});

async function script(name: string, argument: string) {
  const options = { env: { ...process.env, ...stack.env } };
  return (await promisify(execFile)(process.execPath, [join(ROOT, `scripts/${name}.ts`), argument], options)).stdout;
}

/** Runs the schedule until it publishes a value past the threshold of this metric's alarm, and gives that value. */
async function alarming(metric: string) {
  const alarms = cloud.template.ofType('AWS::CloudWatch::Alarm').map(([, { Properties }]) => Properties);
  const { Threshold } = alarms.find(({ MetricName }) => MetricName === metric);
  const since = Date.now();
  const values = () => logs().flatMap((line) => (line['_aws']?.Timestamp >= since ? (line[metric] ?? []) : []));
  await onSchedule(() => expect(Math.max(...values())).toBeGreaterThan(Threshold));
  return Math.max(...values());
}

beforeAll(async () => {
  cluster = await startCluster({ audit: true });
});

afterAll(async () => {
  await forwarder?.stop('SIGKILL');
  await Promise.all([stack.stop(), hook.stop(), cluster?.stop()]);
});

describe('the packaged functions', () => {
  let broken: string;

  test('refuse a stranger, and let in the owner of the AWS account', async () => {
    const guess = ['cluster', 'list', '--endpoint', functionUrl.url, '--token', 'guess'];
    expect(await runCli(config, guess, { env: stack.env })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('token'),
    });
    await tidemark(['login', '--with-aws']);
    expect(JSON.parse(await tidemark(['cluster', 'list', '-o', 'json'])).clusters).toEqual([]);
  });

  test('serve the page', async () => {
    const ui = await startUi(config, ['--no-open'], stack.env);
    onTestFinished(async () => expect(await ui.stop()).toBe(0));
    const script = /src="(.*?)"/.exec(await (await fetch(ui.link)).text())![1]!;
    expect(await (await fetch(new URL(script, ui.link))).text()).toContain('Copy link');
  });

  test('record what a forwarder puts on the bus', async () => {
    await tidemark(['cluster', 'add', 'prod', '--kubeconfig', cluster.kubeconfig]);
    const grant = ['token', 'create', 'forwarder', '--role', 'forwarder', '--cluster', 'prod', '-o', 'json'];
    const args = [CLI, 'forward', '--cluster', 'prod', '--kubeconfig', cluster.kubeconfig, '--heartbeat', '1s'];
    const log = join(dir, 'forwarder.log');
    forwarder = startChild(process.execPath, [...args, ...RECORDED.flatMap((one) => ['--include', one])], log, {
      ...cliEnv(join(dir, 'no-config.json')),
      ...stack.env,
      TIDEMARK_BUS: cloud.template.values['Bus.Arn'],
      TIDEMARK_ENDPOINT: functionUrl.url,
      TIDEMARK_TOKEN: JSON.parse(await tidemark(grant)).secret,
    });
    await forwarder.waitUntil(async () => readFileSync(log, 'utf8').includes('"message":"ready"'));
    await patient(async () =>
      expect(await tidemark(['kubectl', '--', 'get', 'namespaces', '-o', 'name'])).toContain('namespace/kube-system'),
    );
  });

  test('apply a bundle, with credentials from Secrets Manager', async () => {
    await tidemark(['apply', 'shop', '-f', join(ROOT, 'examples/shop.yaml'), '--wait']);
    expect(image(await cluster.ok('GET', WEB))).toBe('nginx:1.27');
  });

  test('pass every check of doctor', async () => {
    const { checks } = JSON.parse(await tidemark(['doctor', '-o', 'json']));
    const links =
      'url token names table bucket sync reconcile compact notify bus ingest repair forwarder cluster rights';
    expect(checks.map(({ link, state }) => [link, state])).toEqual(links.split(' ').map((link) => [link, 'OK']));
  });

  test('tell doctor which of them may not read the bucket', async () => {
    cloud.deniedTheBucket.add('sync');
    onTestFinished(() => cloud.deniedTheBucket.clear());
    const { checks } = JSON.parse((await runCli(config, ['doctor', '-o', 'json'], { env: stack.env })).stdout);
    expect(checks.filter(({ state }) => state !== 'OK')).toMatchObject([
      { link: 'bucket', detail: 'sync cannot read it: Access Denied', remedy: expect.stringContaining('route to S3') },
    ]);
  });

  test('refuse a receiver that is not public', async () => {
    const set = ['notify', 'set', 'ops', '--url', hook.url.replace('http:', 'https:')];
    expect((await runCli(config, set, { env: stack.env })).stderr).toContain('its address is not public');
    // No test may reach a public address. So this one is stored by local mode's rule, and the functions will refuse it.
    const { endpoint, template, secrets } = cloud;
    const bucket = new S3Bucket(s3Client({ endpoint }), template.values['Bucket']!);
    const table = new DynamoTable(new DynamoDBClient({ endpoint }), 'MainJob', bucket);
    const keyring = new Keyring(keysFromSecret(secretReader(secrets), template.values['Keys']!));
    const admin = { services: { ...testServices(table), keyring }, token: { name: 'test', role: 'admin' } };
    await setReceiver(admin as never, 'ops', { url: hook.url, format: 'json', on: [...TOPICS] });
  });

  test('undo a hand edit with one patch', async () => {
    const mark = cluster.auditLog().length;
    const edit = [{ op: 'replace', path: '/spec/template/spec/containers/0/image', value: 'nginx:oops' }];
    broken = (await cluster.ok('PATCH', WEB, edit)).metadata.resourceVersion;
    await patient(async () => expect(image(await cluster.ok('GET', WEB))).toBe('nginx:1.27'));
    const ours = () => cluster.auditLog().filter((event, i) => i >= mark && event.userAgent === 'tidemark');
    await patient(() => expect(ours().filter(({ verb }) => verb === 'patch')).toHaveLength(1));
  });

  test('put its notification on the bus, and dial nothing that is not public', async () => {
    const entries = () =>
      cloud.calls
        .filter(({ caller, target }) => caller === 'notify' && target.endsWith('.PutEvents'))
        .flatMap(({ body }) => JSON.parse(body).Entries);
    await patient(() => expect(entries()[0]).toMatchObject({ Source: 'tidemark.notifications', DetailType: 'drift' }));
    expect(JSON.parse(entries()[0].Detail).events).toMatchObject([
      { object: { name: 'web' }, fields: [expect.stringMatching(/image$/)], managers: [expect.any(String)] },
    ]);
    await patient(async () => expect(await tidemark(['notify', 'list'])).toContain('failed: it must be https://'));
    expect((await runCli(config, ['notify', 'test', 'ops'], { env: stack.env })).code).toBe(1);
  });

  test("name who made that edit, from EKS's log, and take a batch from the webhook", async () => {
    const audit = await startLambda(cloud, dir, 'audit' as FunctionName);
    onTestFinished(() => audit.stop());
    const edit = cluster.auditLog().findLast(({ verb, userAgent }) => verb === 'patch' && userAgent === 'test');
    const withReply = { ...edit, responseObject: { metadata: { resourceVersion: broken } } };
    await audit.invoke(envelopeOf('prod', [JSON.stringify(withReply)]));
    const history = JSON.parse(await tidemark(['history', 'deploy/web', '-n', 'shop', '-o', 'json']));
    expect(history.items.find(({ version }) => version === broken).user.name).toBe('admin');
    const [accesses, statements] = [await stack.accessesBy('audit'), cloud.template.roleStatements('AuditRole')];
    expect(accesses.map((access) => allows(statements, access))).toEqual([true, true]);

    const { kubeconfig } = JSON.parse(await tidemark(['cluster', 'audit', 'prod', '-o', 'json']));
    const webhook = new ApiClient({ endpoint: functionUrl.url, token: /token: (\S+)/.exec(kubeconfig)![1]!, ca: cert });
    const batch = { apiVersion: 'audit.k8s.io/v1', kind: 'EventList', items: [edit] };
    expect(await webhook.send('POST', '/v1/clusters/prod/audit', batch)).toEqual({ writes: 1 });
  });

  test('serve the page to a browser, where a copied link shows a change to another viewer', async () => {
    const browser = await startBrowser();
    onTestFinished(() => browser.close());
    const signIn = async (url: string, name: string) => {
      const { secret } = JSON.parse(await tidemark(['token', 'create', name, '--role', 'viewer', '-o', 'json']));
      const page = await openTab(browser, url, { ignoreHTTPSErrors: true });
      await page.getByLabel('Token').fill(secret);
      await page.keyboard.press('Enter');
      return page;
    };
    const page = await signIn(functionUrl.url, 'first');
    await page.getByRole('rowheader', { name: /^shop/ }).waitFor();
    await page.getByRole('link', { name: 'prod', exact: true }).click();
    await page.getByRole('gridcell', { name: /^Drift/ }).click();
    await page.locator('.panel', { hasText: 'nginx:oops' }).waitFor();
    await button(page, 'Copy link').click();
    await button(page, 'Copied').waitFor();
    const link = await page.evaluate<string>('navigator.clipboard.readText()');
    expect(new URL(link).origin).toBe(new URL(functionUrl.url).origin);
    expect(link).not.toContain('tmk_');
    const other = await signIn(link, 'second');
    await other.locator('.panel', { hasText: 'nginx:oops' }).waitFor();
  });

  test("give kubectl the broken state, equal to the server's own exact answer", async () => {
    const list = await recorded(exactly(DEPLOYMENTS, broken));
    expect(list).toEqual(await cluster.ok('GET', exactly(DEPLOYMENTS, broken)));
    expect(image(list.items[0])).toBe('nginx:oops');
  });

  test('stream a watch', async () => {
    const watch = `${DEPLOYMENTS}?watch=true&resourceVersion=${broken}&timeoutSeconds=1`;
    await patient(async () => {
      const [first] = (await tidemark(['kubectl', '--', 'get', '--raw', watch])).trim().split('\n');
      expect(image(JSON.parse(first!).object)).toBe('nginx:1.27');
    });
  });

  test('apply, record, compact and prune an object that travels in parts', async () => {
    const bytes = randomBytes(600_000).toString('base64');
    const items = [configMap('small'), configMap('big', { binaryData: { bytes } })];
    await tidemark(['apply', 'big', '-f', '-', '--wait'], { apiVersion: 'v1', kind: 'List', items });
    const at = exactly(CONFIG_MAPS, (await cluster.ok('GET', `${CONFIG_MAPS}/big`)).metadata.resourceVersion);
    expect(await recorded(at)).toEqual(await cluster.ok('GET', at));
    await tidemark(['apply', 'big', '-f', '-', '--wait', '--prune'], configMap('small'));
    expect((await cluster.request('GET', `${CONFIG_MAPS}/big`)).status).toBe(404);
    await tick();
    await patient(() =>
      expect(lambdas.compact.log()).toContainEqual(expect.objectContaining({ name: 'SnapshotsWritten', value: 1 })),
    );
  });

  test('stamp on the schedule', async () => {
    await tidemark(['stamp', 'set', 'wake', '--resource', 'deploy', '-n', 'shop', '--every', '1s']);
    const stamp = async () => (await cluster.ok('GET', WEB)).metadata.annotations?.['tidemark.dev/last-sync'];
    const first = await onSchedule(async () => (await stamp()) ?? Promise.reject(new Error('no stamp yet')));
    await onSchedule(async () => expect(await stamp()).not.toBe(first));
    await tidemark(['stamp', 'remove', 'wake']);
  });

  test('run a job, pause and resume', async () => {
    expect(await tidemark(['verify'])).toContain('history equals the cluster');
    await tidemark(['pause', 'shop']);
    await tidemark(['resume', 'shop']);
  });

  test('accept a token that was made with AWS credentials, within its role', async () => {
    const token = (await tidemark(['token', 'create', 'reader', '--with-aws'])).trim();
    const asReader = (...args: string[]) => runCli(config, [...args, '--token', token], { env: stack.env });
    expect(await asReader('cluster', 'list')).toMatchObject({ code: 0, stdout: expect.stringContaining('prod') });
    expect((await asReader('pause', 'shop')).stderr).toContain("the token's is viewer");
    await tidemark(['token', 'revoke', 'reader']);
  });

  test('open what a new key sealed while they are warm, and what the old key sealed when cold', async () => {
    const SecretId = cloud.template.values['Keys'];
    const keys = async () =>
      JSON.parse((await cloud.secrets.send(new GetSecretValueCommand({ SecretId }))).SecretString!);
    const before = await keys();
    expect(await tidemark(['key', 'rotate'])).toContain('k2');
    expect(await keys()).toEqual({ ...before, k2: expect.any(String) });

    await lambdas.api.coldStart();
    const reads = () => cloud.calls.filter(({ caller, body }) => caller === 'reconcile' && body.includes(SecretId!));
    const readsBefore = reads().length;
    const secret = { ...configMap('rotated'), kind: 'Secret', stringData: { key: 'not-a-real-key' } };
    await tidemark(['apply', 'rotated', '-f', '-', '--wait'], secret);
    expect((await cluster.ok('GET', `${SECRETS}/rotated`)).data).toEqual({ key: btoa('not-a-real-key') });
    expect(reads().length).toBeGreaterThan(readsBefore);

    await lambdas.reconcile.coldStart();
    await cluster.ok('DELETE', `${SECRETS}/payments`);
    await patient(() => cluster.ok('GET', `${SECRETS}/payments`));
  });

  test('set off the alarm for an object that the cluster refuses', async () => {
    await tidemark(['apply', 'bad', '-f', '-'], configMap('bad', { data: { 'a b': '' } }));
    expect(await alarming('FailedObjects')).toBe(1);
  });

  test('hold that failure for the receiver, which has got nothing', async () => {
    const isTold = ({ caller, target, body }) =>
      caller === 'notify' && target.endsWith('.BatchWriteItem') && body.includes('Failed');
    await onSchedule(() => expect(cloud.calls.some(isTold)).toBe(true));
    await tidemark(['notify', 'remove', 'ops']);
    expect(hook.requests).toEqual([]);
  });

  test('time a rollout out on the schedule, roll it back, and set off the alarm', async () => {
    const flag = (value: string) => configMap('flag', { data: { value } });
    const rollout = [
      '--rollback-on-failure',
      '--health-timeout',
      '2s',
      '--healthy-when',
      'ConfigMap:data.value == "on"',
    ];
    await tidemark(['apply', 'flag', '-f', '-', '--wait'], flag('on'));
    await tidemark(['apply', 'flag', '-f', '-', ...rollout], flag('off'));
    expect(await alarming('FailedRollouts')).toBe(1);
    await patient(async () => {
      const { revisions } = JSON.parse(await tidemark(['revisions', 'flag', '-o', 'json']));
      expect(revisions).toMatchObject([{ undoes: 2 }, { rollout: { failure: { timedOut: true } } }, { number: 1 }]);
      expect((await cluster.ok('GET', `${CONFIG_MAPS}/flag`)).data.value).toBe('on');
    });
  });

  // On a slow machine the rival does not count as answering at once, and the fight takes 40 repairs instead of 10.
  test('set off the alarm for an object that another writer keeps changing', { timeout: 300_000 }, async () => {
    await tidemark(['apply', 'fought', '-f', '-', '--wait'], configMap('fought', { data: { a: 'ours' } }));
    await eventually(
      async () => {
        await cluster.ok('PATCH', `${CONFIG_MAPS}/fought?fieldManager=rival`, { data: { a: 'theirs' } });
        expect(lambdas.reconcile.log().map(({ outcome }) => outcome)).toContain('Contested');
      },
      { everyMs: 100, timeoutMs: 240_000 },
    );
    expect(await alarming('ContestedObjects')).toBe(1);
  });

  describe('with the bucket', { timeout: 300_000 }, () => {
    const SERVICES = '/api/v1/namespaces/shop/services';
    const stream = { cluster: 'prod', epoch: 1, resource: 'services' };
    const { endpoint } = cloud;
    const dynamo = new DynamoDBClient({ endpoint });
    const bucket = new S3Bucket(s3Client({ endpoint }), cloud.template.values['Bucket']!);
    const table = new DynamoTable(dynamo, 'MainJob', bucket);
    const folder = hashOf(Buffer.from(streamName(stream)));
    const stored = () => Promise.all(['batches', 'packs'].map((kind) => collect(bucket.list(`${kind}/${folder}`))));
    const truths = new Map<string, unknown>();

    /** Makes a batch that is large enough for the bucket, and too small to travel in parts. */
    async function write() {
      const metadata = { name: `s${truths.size}`, annotations: { noise: randomBytes(20_000).toString('base64') } };
      const spec = { type: 'ExternalName', externalName: 'a.example' };
      const at = exactly(SERVICES, (await cluster.ok('POST', SERVICES, { metadata, spec })).metadata.resourceVersion);
      truths.set(at, await cluster.ok('GET', at));
      await patient(async () => expect(await recorded(at)).toEqual(truths.get(at)));
      return at;
    }

    /** Makes the periodic maintenance due, and a sweep too, which would otherwise wait for an hour. */
    async function maintain() {
      const { sweep } = (await readHead(table, stream))!;
      await table.update(headKey(stream), { set: { maintainedAt: 0, ...(sweep && { sweepAt: 1 }) } });
      await onSchedule(async () => expect((await readHead(table, stream))!.maintainedAt).toBeGreaterThan(0));
    }

    test('write batches and packs, and read them when cold', async () => {
      await write();
      await write();
      await maintain();
      await write();
      expect((await stored()).map((names) => names.length)).toEqual([3, 1]);
      await lambdas.api.coldStart();
      const mark = cloud.calls.length;
      for (const [at, truth] of truths) expect(await recorded(at)).toEqual(truth);
      const reads = cloud.calls
        .slice(mark)
        .filter(({ caller, target }) => caller === 'api' && target === 's3.GetObject');
      expect(reads.map(({ body }) => JSON.parse(body))).toEqual(
        expect.arrayContaining([
          expect.objectContaining({ Keys: [expect.stringMatching(/^batches/)] }),
          expect.objectContaining({ Keys: [expect.stringMatching(/^packs/)], Range: expect.stringMatching(/^bytes=/) }),
        ]),
      );
    });

    test('sweep them after their retention, and a table from before that has them again after undelete', async () => {
      const [time, old, oldTruths] = [rfc3339(Date.now()), (await stored()).flat(), [...truths]];
      // DynamoDB Local has no point-in-time recovery, so the test copies the table.
      await ensureTable(dynamo, 'MainJobRestored');
      const copy = new DynamoTable(dynamo, 'MainJobRestored', bucket);
      for await (const { Items = [] } of paginateScan({ client: dynamo }, { TableName: 'MainJob' })) {
        await copy.putMany(Items.map(unmarshalItem));
      }
      const tokens = { admin: JSON.parse(readFileSync(config, 'utf8')).token };
      const restored = testServices(copy, { now: Date.now() });
      const askRestored = (at: string) => ask(restored, { tokens }, 'admin', `/clusters/prod${at}`);

      const last = await write();
      await tidemark(['cluster', 'set', 'prod', '--retention', '1s', '--yes']);
      await patient(async () => {
        await maintain();
        expect((await stored()).map((names) => names.filter((name) => old.includes(name)))).toEqual([[], []]);
      });
      await tidemark(['cluster', 'set', 'prod', '--retention', '30d']);
      await lambdas.api.coldStart();
      expect(await recorded(last)).toEqual(truths.get(last));

      for (const [at] of oldTruths) expect((await askRestored(at)).status).toBe(500);
      expect(JSON.stringify(restored.log.lines)).toContain(`the bucket has no packs/${folder}/`);
      expect(await script('undelete', time)).toMatch(/^undid \d+ deletions\n$/);
      for (const [at, truth] of oldTruths) expect((await askRestored(at)).body).toEqual(truth);
    });

    test('erase a purged value from them, and hide it from a warm function', async () => {
      const at = await write();
      await maintain();
      const name = `s${truths.size - 1}`;
      const noiseNow = async () =>
        (await recorded(at)).items.find(({ metadata }) => metadata.name === name).metadata.annotations.noise;
      const noise = await noiseNow();
      const holding = async () => {
        const keys = (await stored()).flatMap((names, i) =>
          names.map((one) => `${i ? 'packs' : 'batches'}/${folder}/${one}`),
        );
        const objects = await Promise.all(keys.map((key) => bucket.get(key)));
        return objects.filter((bytes) => unpacked(bytes!).includes(noise)).length;
      };
      expect(await holding()).toBe(2);
      const field = ['--field', 'metadata.annotations.noise'];
      expect(await tidemark(['purge', `svc/${name}`, '-n', 'shop', ...field, '--yes', '--wait'])).toContain('35 days');
      expect(await noiseNow()).toBe('redacted:hidden');
      expect(await holding()).toBe(0);
    });
  });

  test('set off the alarm for a cluster that they cannot reach', async () => {
    await tidemark(['cluster', 'add', 'prod', '--record-only']);
    await cluster.ok('DELETE', `${CONFIG_MAPS}/small`);
    expect(await alarming('UnreachableClusters')).toBe(1);
  });

  test('set off the alarm for a forwarder that has stopped', async () => {
    await forwarder?.stop('SIGTERM');
    expect(await alarming('SilentForwarders')).toBe(1);
  });

  test('log JSON with the request id and no error, and publish exactly the metrics that the alarms read', () => {
    const lines = logs();
    const messages = lines.filter(({ level }) => level !== undefined);
    expect(messages.filter(({ level }) => level === 'ERROR')).toEqual([]);
    expect(messages).not.toEqual([]);
    for (const line of messages)
      expect(line).toMatchObject({ service: STACK, function_request_id: expect.any(String) });

    const published = lines.flatMap(({ _aws, service }) =>
      (_aws?.CloudWatchMetrics ?? []).map(({ Namespace, Dimensions, Metrics }) => ({
        Namespace,
        MetricName: Metrics[0].Name,
        Dimensions: Dimensions.flat().map((Name) => ({ Name, Value: service })),
      })),
    );
    const read = cloud.template.ofType('AWS::CloudWatch::Alarm').map(([, { Properties }]) => {
      const { Namespace, MetricName, Dimensions } = Properties;
      return { Namespace, MetricName, Dimensions: cloud.template.resolve(Dimensions) };
    });
    const distinct = (metrics: object[]) => new Set(metrics.map((metric) => JSON.stringify(metric)));
    expect(distinct(published)).toEqual(distinct(read.filter(({ Namespace }) => !Namespace.startsWith('AWS/'))));
  });

  test("keep a Secret's value out of every log and every call to AWS", () => {
    const everything = JSON.stringify([cloud.calls, logs()]);
    expect(everything).toContain('payments');
    for (const value of ['not-a-real-key', btoa('not-a-real-key')]) expect(everything).not.toContain(value);
  });

  test('fail only the bad message of a batch', async () => {
    const heartbeat = { source: 'tidemark.cluster/gone', detail: lastEvent() };
    const Records = ['{"source": 1}', JSON.stringify(heartbeat)].map((body, i) => ({
      messageId: `m${i}`,
      body,
      attributes: {},
    }));
    expect(await (await lambdas.ingest.invoke({ Records })).json()).toEqual({
      batchItemFailures: [{ itemIdentifier: 'm0' }],
    });
  });

  test("take back the rule's and a FIFO queue's dead letters", async () => {
    const letters = [
      ['rule', 'RuleDeadLetters', { source: 'tidemark.cluster/redriven', detail: lastEvent() }, {}],
      [
        'sync',
        'SyncDeadLetters',
        { cluster: 'redriven', tick: '1' },
        { MessageGroupId: 'g', MessageDeduplicationId: '1' },
      ],
    ] as const;
    for (const [which, queue, body, fifo] of letters) {
      const QueueUrl = cloud.template.values[queue];
      await cloud.sqs.send(new SendMessageCommand({ QueueUrl, MessageBody: JSON.stringify(body), ...fifo }));
      expect(await script('redrive', which)).toBe('moved 1\n');
      expect((await cloud.sqs.send(new ReceiveMessageCommand({ QueueUrl }))).Messages ?? []).toEqual([]);
    }
    const readers = () => cloud.calls.filter(({ body }) => body.includes('redriven')).map(({ caller }) => caller);
    await patient(() => expect(readers()).toEqual(expect.arrayContaining(['ingest', 'sync'])));
  });

  test('leave the workloads of a cluster that is removed', async () => {
    await tidemark(['cluster', 'remove', 'prod', '--yes']);
    const mark = cloud.calls.length;
    const isUpkeep = ({ caller, body }) => caller === 'sync' && body.includes('epochs#prod');
    await onSchedule(() => expect(cloud.calls.slice(mark).some(isUpkeep)).toBe(true));
    expect(image(await cluster.ok('GET', WEB))).toBe('nginx:1.27');
  });

  test.each(FUNCTIONS)('%s made no call that its role denies, and a missing grant would show', async (name) => {
    const accesses = await stack.accessesBy(name);
    const denied = (statements: Json[]) => accesses.filter((access) => !allows(statements, access));
    const statements = cloud.template.statements(name);
    expect(denied(statements)).toEqual([]);

    // Lambda itself uses the grants for logs and for reading the queue.
    const actions = [...new Set(statements.flatMap(({ Action }) => Action))];
    for (const action of actions.filter((one) =>
      /PutItem|Query|SendMessage|GetSecretValue|^events:|^s3:.*Object/.test(one),
    )) {
      const without = statements.map((one) => ({ ...one, Action: [one.Action].flat().filter((a) => a !== action) }));
      expect(new Set(denied(without).map((access) => access.action))).toEqual(new Set([action]));
    }
  });
});

function lastEvent() {
  const { body } = cloud.calls.findLast(
    ({ caller, target }) => !['api', 'notify'].includes(caller) && target.endsWith('.PutEvents'),
  )!;
  return JSON.parse(JSON.parse(body).Entries[0].Detail);
}
