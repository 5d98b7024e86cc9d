// What stops a deletion that is about to be sent, and who can let one go ahead.
import { describe, expect, it } from 'vitest';
import { HOUR } from '../../lib/common/time.ts';
import { sleep } from '../../lib/common/wait.ts';
import { ADMIN } from './rig.ts';
import { claim, configMap, deployment, namespaceNamed } from './samples.ts';
import { cluster, configMaps, namespace, rig, useRig, writes } from './setup.ts';

useRig();

const [a, b] = [configMap('a'), configMap('b')];
const PAUSED = { metadata: { annotations: { 'tidemark.dev/paused': 'true' } } };
const DENIED = { fail: { status: 403, body: { message: 'denied' } } };
const pruning = (...allowDelete: string[]) => ({ namespace, options: { prune: true, allowDelete } });
const scoped = () => ({ ...ADMIN, id: 't', role: 'operator' as const, namespaces: [namespace] });
const deletions = () => writes().filter(({ method }) => method === 'DELETE');
const deleted = () => deletions().flatMap(({ path, status }) => (status === 200 ? path.split('/').at(-1)! : []));
const reasons = async (token = ADMIN) =>
  Object.fromEntries((await rig.status('app', token)).dropped.map(({ name, reason }) => [name, reason]));

it.each([
  ['a pause', () => rig.call('PUT', '/v1/pauses')],
  ['a revision without --prune', () => rig.commit('app', [a], { namespace })],
])('%s stops a deletion that is still being decided', async (_, cutIn) => {
  await rig.apply('app', [a, b], pruning());
  // A worker goes by what it read for up to 200 ms.
  const before = () => cutIn().then(() => sleep(250));
  const listing = rig.proxy.inject(({ path }) => path.includes('/secrets?'), { before }, 1);
  await rig.apply('app', [a], pruning());
  expect([listing.hits, deletions()]).toEqual([1, []]);
});

it('does not delete a Namespace while the discovery of what is in it fails', async () => {
  await rig.apply('app', [a, namespaceNamed(`${namespace}-x`)], pruning());
  rig.proxy.inject(({ path }) => path === '/apis/apps/v1', { fail: { status: 503 } });
  await rig.apply('app', [a], pruning('Namespace'));
  expect(Object.values(await reasons())).toEqual([expect.stringContaining('discovery of apps failed')]);
  expect(deletions()).toEqual([]);
});

describe('a dropped workload that stays', () => {
  async function applyWeb() {
    const web = deployment('web', 'app:1');
    Object.assign(web.spec.template.spec.containers[0]!, { envFrom: [{ configMapRef: { name: 'used' } }] });
    await rig.apply('app', [a, configMap('used'), configMap('web'), web], pruning());
  }

  it('keeps the ConfigMap that it uses, and no other, while it is paused', async () => {
    await applyWeb();
    await cluster.ok('PATCH', `/apis/apps/v1/namespaces/${namespace}/deployments/web`, PAUSED);
    await rig.apply('app', [a], pruning());
    expect(deleted()).toEqual(['web']);
    expect((await reasons())['used']).toBe(`Deployment ${namespace}/web is left running, and uses it`);
  });

  it('keeps it while its deletion is refused, which is tried less and less often', async () => {
    await applyWeb();
    const refusing = rig.proxy.inject(({ method, path }) => method === 'DELETE' && path.includes('/apps/'), DENIED);
    await rig.apply('app', [a], pruning());
    await rig.sync();
    rig.clock.ahead = -10_000;
    await rig.sync();
    expect([refusing.hits, deleted()]).toEqual([2, ['web']]);
    refusing.lift();
    rig.clock.ahead = HOUR;
    await rig.sync();
    expect(deleted()).toEqual(['web', 'web', 'used']);
  });
});

it('prunes beside a paused object whose manifest has a null, and did not change', async () => {
  const withNull = configMap('n', { a: '1' }, { annotations: null });
  await rig.apply('app', [withNull, b], pruning());
  await cluster.ok('PATCH', `${configMaps()}/n`, PAUSED);
  await rig.apply('app', [withNull], pruning());
  expect(deleted()).toEqual(['b']);
});

it('carries out consent that was given during a pause, when that ends', async () => {
  await rig.apply('app', [a, b], pruning());
  const { uid } = (await cluster.ok('GET', `${configMaps()}/b`)).metadata;
  const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'b', uid }];
  await cluster.ok('POST', `/api/v1/namespaces/${namespace}/persistentvolumeclaims`, claim('c', { ownerReferences }));
  await rig.apply('app', [a], pruning());
  await rig.call('PUT', '/v1/pauses');
  await rig.apply('app', [a], pruning('PersistentVolumeClaim'));
  expect(deleted()).toEqual([]);
  await rig.call('DELETE', '/v1/pauses', {});
  await rig.drain();
  expect(deleted()).toEqual(['b']);
});

describe('a token for one namespace', () => {
  it('cannot let a held deletion outside it go ahead', async () => {
    const other = `${namespace}-y`;
    await rig.apply('app', [a, namespaceNamed(other)], pruning());
    await rig.apply('tenant', [b], { namespace: other });
    await rig.apply('app', [a], pruning('Namespace'));
    await rig.call('DELETE', '/v1/bundles/tenant', { prune: false });
    await rig.drain();
    const { askedAt } = await rig.call('POST', '/v1/bundles/app/rollback', { to: 2 }, scoped());
    await rig.drain();
    expect(deleted()).toEqual([]);
    expect((await rig.call('GET', `/v1/bundles/app?askedAt=${askedAt}`)).clusters[0].atRest).toBe(true);
  });

  it("learns no other namespace's names from a preview, from what was pruned, or from a reason", async () => {
    const elsewhere = { namespace: await cluster.namespace() };
    await rig.apply('app', [a, b, configMap('hidden-name', { a: '1' }, elsewhere)], { namespace });
    await rig.apply('app', [a, b], { namespace });
    const { jobs } = await rig.call('POST', '/v1/bundles/app/rollback/diffs', { to: 2 }, scoped());
    const seen = [await rig.call('GET', `/v1/clusters/one/jobs/${jobs[0].id}`, {}, scoped())];
    await rig.apply('app', [a, b], pruning());
    seen.push(await rig.call('GET', '/v1/bundles/app?askedAt=1', {}, scoped()));
    await rig.apply('app', [a, configMap('hidden-name', { 'bad key': '1' }, elsewhere)], pruning());
    seen.push(await reasons(scoped()));
    expect(deleted()).toEqual(['hidden-name']);
    expect(seen).toMatchObject([
      { state: 'done' },
      { revision: 3 },
      { b: expect.stringContaining('the whole revision') },
    ]);
    expect(JSON.stringify(seen)).not.toContain('hidden-name');
  });
});
