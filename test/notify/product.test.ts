import assert from 'node:assert/strict';
import { Webhook } from 'standardwebhooks';
import { afterAll, beforeAll, expect, test as base, vi } from 'vitest';
import { collect } from '../../lib/common/streams.ts';
import { MINUTE } from '../../lib/common/time.ts';
import { forgetCluster } from '../../lib/service/cleanup.ts';
import { reconcile } from '../../lib/workers/reconcile.ts';
import { sharedCluster, type TestCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { proxyCluster, type ClusterProxy } from '../support/fault-proxy.ts';
import { startReceiver, type TestReceiver } from '../support/receiver.ts';
import { startTidemark, type TestTidemark } from '../support/tidemark.ts';

vi.setConfig({ maxConcurrency: 7 });

const CANARY = 'canary-of-notify';
let cluster: TestCluster;
let proxy: ClusterProxy;
let tidemark: TestTidemark;
let dead: TestReceiver;

beforeAll(async () => {
  cluster = await sharedCluster();
  proxy = await proxyCluster(cluster);
  tidemark = await startTidemark({ clusters: { c: proxy }, selection: { include: ['cm', 'secrets', 'deploy'] } });
  dead = await startReceiver('hang');
  await tidemark.request('PUT', '/v1/receivers/dead', { url: dead.url });
});
afterAll(async () => {
  proxy.liftAll();
  await dead.stop();
  await tidemark.stop();
  await proxy.stop();
});

const configMap = (data: object = { a: '1', b: '1' }, called = 'flags') => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: called },
  data,
});

/** A test's namespace is also the name of its bundle and of its receiver, so tests can run at once. */
function ownOf(name: string, hook: TestReceiver) {
  const listen = (...on: string[]) =>
    tidemark.request('PUT', `/v1/receivers/${name}`, { url: hook.url, on, bundles: [name] });
  const apply = (objects: object[], ...flags: string[]) =>
    tidemark.cli(['apply', name, '-n', name, '-f', '-', ...flags], {
      input: objects.map((one) => JSON.stringify(one)).join('\n---\n'),
    });
  const pathOf = (object = 'configmaps/flags') => `/api/v1/namespaces/${name}/${object}`;
  const edit = (data: object, manager = 'kubectl-edit', object?: string) =>
    cluster.ok('PATCH', `${pathOf(object)}?fieldManager=${manager}`, { data });
  const told = (events: object[]) =>
    eventually(() => expect(hook.events()).toMatchObject(events), { timeoutMs: 45_000 });

  /** Two more periods tell nothing new. */
  async function expectNoRepeat() {
    const before = hook.events().length;
    for (const _ of [1, 2]) await tidemark.sync();
    await eventually(async () => {
      const { receivers } = (await tidemark.request('GET', '/v1/receivers')).body;
      expect(tidemark.local.runtime.queues.notify.size).toBeLessThanOrEqual(2);
      expect(receivers.find((one) => one.name === name).waiting).toBe(0);
    });
    expect(hook.events()).toHaveLength(before);
  }

  return { name, hook, listen, apply, pathOf, edit, told, expectNoRepeat };
}

const test = base.extend<{ own: ReturnType<typeof ownOf> }>({
  own: async ({ task: _task }, use) => {
    const [name, hook] = await Promise.all([cluster.namespace(), startReceiver()]);
    await use(ownOf(name, hook));
    await tidemark.request('DELETE', `/v1/receivers/${name}`);
    await hook.stop();
    assert.doesNotMatch(hook.requests.map(({ text }) => text).join(), new RegExp(`${CANARY}|${btoa(CANARY)}`));
  },
});

test.concurrent(
  'a repair is told, signed, with its object, field and manager, while another receiver hangs',
  async ({ own }) => {
    const { name, hook, apply, pathOf, edit, told, expectNoRepeat } = own;
    const set = ['notify', 'set', name, '--url', `${hook.url}/hidden`, '--on', 'drift,failed', '--cluster', 'c'];
    const saved = await tidemark.cli([...set, '--bundle', name, '-o', 'json']);
    expect(saved.stderr).toContain(`warning: there is no bundle "${name}" so far`);
    const { secret } = JSON.parse(saved.stdout);
    const password = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'db' }, stringData: { password: CANARY } };
    await apply([configMap(), password], '--wait');
    await edit({ a: CANARY });
    const drift = { type: 'drift', state: 'Repaired', cluster: 'c', bundle: name };
    const first = { ...drift, object: { name: 'flags' }, fields: ['data.a'], managers: ['kubectl-edit'] };
    await told([first]);
    await edit({ password: btoa('other') }, 'vault', 'secrets/db');
    const second = { ...drift, fields: ['data.password'], managers: ['vault'] };
    await told([first, second]);
    await cluster.ok('DELETE', pathOf());
    await told([first, second, { ...drift, deleted: true }]);
    await expectNoRepeat();
    expect(dead.requests.length).toBeGreaterThan(0);

    const [{ text, headers, body }] = hook.requests as [TestReceiver['requests'][0]];
    expect(new Webhook(secret).verify(text, headers)).toEqual(body);
    expect(() => new Webhook(secret).verify(text.replace('flags', 'other'), headers)).toThrow();
    expect(body.summary).toBe(
      `${name} in c: ConfigMap ${name}/flags drifted in data.a by kubectl-edit, and was repaired`,
    );
    expect((await tidemark.cli(body.command.split(' ').slice(1))).stdout).toContain(CANARY);

    hook.answers.push({ status: 503 });
    expect(await tidemark.cli(['notify', 'test', name])).toMatchObject({
      code: 1,
      stdout: `${name}: failed: it answered 503\n`,
    });
    const { stdout } = await tidemark.cli(['notify', 'list']);
    expect(stdout).toMatch(
      new RegExp(`${name} +http://127.0.0.1:\\d+/… +json +drift,failed .* 0 +0 .* failed: it answered 503`),
    );
    expect(stdout + JSON.stringify(tidemark.log.lines)).not.toMatch(/hidden|whsec/);
    expect((await tidemark.cli(['notify', 'remove', name])).code).toBe(0);
  },
);

test.concurrent.for(['observe', 'pause', 'annotation'])(
  'drift that is only seen (%s) is told once, and again after a recovery',
  async (how, { own }) => {
    const { name, listen, apply, pathOf, edit, told, expectNoRepeat } = own;
    await cluster.ok('POST', pathOf('configmaps'), configMap());
    await apply([configMap()], '--wait', ...(how === 'observe' ? ['--observe'] : []));
    if (how === 'pause') expect((await tidemark.cli(['pause', name, '--reason', 'test'])).code).toBe(0);
    if (how === 'annotation')
      await cluster.ok('PATCH', pathOf(), { metadata: { annotations: { 'tidemark.dev/paused': 'true' } } });
    await listen('drift');
    await edit({ a: CANARY }, 'ann');
    const event = { type: 'drift', state: 'Drifted', fields: ['data.a'], managers: ['ann'] };
    await told([event]);
    await expectNoRepeat();
    await edit({ a: '1' }, 'ann');
    const marks = () => collect(tidemark.services.table.query({ pk: 'told#c', prefix: `${name}#` }));
    await eventually(async () => expect(await marks()).toEqual([]));
    await edit({ a: CANARY }, 'bob');
    await told([event, { ...event, managers: ['bob'] }]);
  },
);

test.concurrent('a contested field is told, with the manager that keeps changing it', async ({ own }) => {
  const { name, hook, listen, apply, edit } = own;
  await apply([configMap()], '--wait');
  await listen('drift');
  const isContested = async () => (await tidemark.request('GET', `/v1/bundles/${name}`)).body.state === 'Contested';
  await eventually(async () => expect(await edit({ a: CANARY }, 'operator').then(isContested)).toBe(true), {
    everyMs: 30,
  });
  const contested = () => hook.events().filter(({ state }) => state === 'Contested');
  await eventually(() => expect(contested()).toMatchObject([{ fields: ['data.a'], managers: ['operator'] }]));
});

test.concurrent('a failure is told once, without its reason, which quotes a value', async ({ own }) => {
  const { name, listen, apply, told, expectNoRepeat } = own;
  await listen('failed');
  const invalid = { ...configMap(), metadata: { name: 'flags', labels: { a: `${CANARY}!` } } };
  expect((await apply([invalid], '--wait')).stdout).toContain(CANARY);
  await told([{ type: 'failed', object: { name: 'flags' }, command: `tidemark status ${name}` }]);
  await expectNoRepeat();
});

test.concurrent(
  'a rollout that finishes, an object that degrades, and a rollout that fails and is rolled back',
  async ({ own }) => {
    const { name, hook, listen, apply, edit, told, expectNoRepeat } = own;
    await listen('rollout', 'degraded');
    const flags = ['--wait-healthy', '--rollback-on-failure', '--degraded-when', 'ConfigMap:"bad" in data'];
    const first = await apply([configMap()], ...flags);
    expect(first.code, first.stderr).toBe(0);
    const events: object[] = [{ type: 'rollout', state: 'Finished', revision: 1 }];
    await told(events);
    await edit({ bad: CANARY });
    events.push({ type: 'degraded', state: 'Degraded', object: { name: 'flags' } });
    await told(events);
    await expectNoRepeat();
    await edit({ bad: null });
    await tidemark.request('PUT', `/v1/receivers/${name}`, { url: hook.url, on: ['rollout'], bundles: [name] });
    await apply([configMap({ bad: CANARY })], ...flags);
    const failed = { state: 'Failed', revision: 2, cluster: 'c', object: { name: 'flags' } };
    await told([...events, failed, { state: 'RolledBack', revision: 3 }]);
    await expectNoRepeat();
  },
);

test('a check that runs out of time is followed by a survey only when it has ended', async ({ own }) => {
  const { name, listen, apply } = own;
  await apply([configMap(), configMap({}, 'other')], '--wait');
  const queuedBy = async (deadline: number) => {
    const queued: string[] = [];
    const queues = { send: async (queue: string) => void queued.push(queue) };
    await reconcile({ ...tidemark.services, queues } as never, { type: 'check', cluster: 'c', bundle: name }, deadline);
    return queued;
  };
  await listen('failed');
  expect(await queuedBy(Date.now())).toEqual(['reconcile']);
  expect(await queuedBy(Date.now() + 5 * MINUTE)).toEqual(['notify']);
});

test('a frozen API server is told as silent, once, and then as heard again', async ({ own }) => {
  const { listen, apply, told, expectNoRepeat } = own;
  await apply([configMap()], '--wait');
  await listen('silent', 'failed');
  const frozen = proxy.inject(() => true, { silent: true });
  await eventually(() => expect(own.hook.events()).toMatchObject([{ type: 'silent', cluster: 'c' }]), {
    timeoutMs: 90_000,
  });
  frozen.lift();
  proxy.cutAll();
  await told([{ type: 'silent' }, { type: 'heard', cluster: 'c' }]);
  await expectNoRepeat();
});

test('a receiver that turns from Slack to JSON is shown its secret, and then keeps it', async ({ own }) => {
  const set = async (format: string) =>
    (await tidemark.cli(['notify', 'set', own.name, '--url', own.hook.url, '--format', format])).stdout.includes(
      'whsec_',
    );
  expect([await set('slack'), await set('json'), await set('json')]).toEqual([false, true, false]);
});

test('bad settings are refused without quoting the URL, and a removed cluster leaves nothing told', async ({ own }) => {
  const { name, hook } = own;
  for (const flags of [
    ['--url', 'ftp://hidden'],
    ['--url', hook.url, '--on', 'all'],
    ['--url', hook.url, '--cluster', 'x'],
  ]) {
    const { code, stderr } = await tidemark.cli(['notify', 'set', name, ...flags]);
    expect([code, stderr]).toEqual([
      2,
      expect.stringMatching(/url: must be|--on takes drift, .* not "all"|no cluster "x"/),
    ]);
    expect(stderr).not.toContain('hidden');
  }
  await tidemark.request('DELETE', '/v1/receivers/dead');
  const marks = () => collect(tidemark.services.table.query({ pk: 'told#c' }));
  expect(await marks()).not.toEqual([]);
  await forgetCluster(tidemark.services, 'c');
  expect(await marks()).toEqual([]);
});
