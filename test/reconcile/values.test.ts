import { beforeEach, expect, it } from 'vitest';
import { putCluster } from '../../lib/clusters/clusters.ts';
import { settingsOf } from '../../lib/cli/clusters/settings.ts';
import { validate } from '../../lib/common/validate.ts';
import { sleep } from '../../lib/common/wait.ts';
import { ClusterUpdateSchema } from '../../lib/contract/clusters.ts';
import { desiredHashOf } from '../../lib/inventory/records.ts';
import { digest } from '../../lib/kube/digest.ts';
import { setCluster } from '../../lib/service/clusters/manage.ts';
import { listClusterReports } from '../../lib/service/clusters/report.ts';
import { reconcile } from '../../lib/workers/reconcile.ts';
import { ADMIN } from './rig.ts';
import { configMap, deployment, secret } from './samples.ts';
import { cluster, configMaps, liveNames, namespace, rig, useRig, writes } from './setup.ts';

useRig();
beforeEach(() => set('region=eu', 'n=2'));

/** `cluster set one` with these flags. Its sync is dropped, so a check that follows was queued for the values. */
async function setWith(flags: object) {
  const { queues } = rig.services;
  const send = async (queue, messages) => (queue === 'sync' ? undefined : queues.send(queue, messages));
  const asked = validate(ClusterUpdateSchema, JSON.parse(JSON.stringify(settingsOf(flags))), 'the request');
  await setCluster({ services: { ...rig.services, queues: { send } }, token: ADMIN }, 'one', asked, Date.now() + 9000);
}
const set = (...value: string[]) => setWith({ value });

const substituting = (options = {}, rest = {}) => ({ namespace, options: { substitute: true, ...options }, ...rest });
const regional = (name = 'regional') => configMap(name, { region: '${cluster.values.region}' });
const web = deployment('web', 'app:${cluster.values.region}', '${cluster.values.n:int}' as never);
const dataOf = async (name: string) => (await cluster.ok('GET', `${configMaps()}/${name}`)).data;
const statesOf = async () => Object.fromEntries((await rig.status('app')).objects.map((o) => [o.name, o.lastKnown]));
const written = () => writes().map(({ path }) => path.split('?')[0].split('/').at(-1));
const shown = async (query = '') =>
  (await rig.call('GET', `/v1/bundles/app/manifests${query}`)).manifests.map(({ object }) => object);

it('gives a cluster its own values in apply, diff and show, and stores the manifests as given', async () => {
  const objects = [
    web,
    secret('db', { url: 'hunter2@${cluster.name}' }),
    configMap('literal', { a: '$${cluster.name} ${HOME}' }),
    configMap('test', { a: '${cluster.values.absent}' }, { annotations: { 'helm.sh/hook': 'test' } }),
  ];
  const { jobs } = await rig.call('POST', '/v1/bundles/app/diffs', await rig.propose('app', objects, substituting()));
  const { differences } = (await rig.call('GET', `/v1/clusters/one/jobs/${jobs[0].id}`)).result;
  expect(differences.find(({ object }) => object.name === 'web').after.spec.replicas).toBe(2);

  expect(await rig.apply('app', objects, substituting())).toMatchObject({ warnings: [] });
  const live = await cluster.ok('GET', `/apis/apps/v1/namespaces/${namespace}/deployments/web`);
  expect(live.spec).toMatchObject({ replicas: 2, template: { spec: { containers: [{ image: 'app:eu' }] } } });
  expect(atob((await cluster.ok('GET', `/api/v1/namespaces/${namespace}/secrets/db`)).data.url)).toBe('hunter2@one');
  expect(await dataOf('literal')).toEqual({ a: '${cluster.name} ${HOME}' });
  expect((await shown())[0].spec).toEqual(web.spec);
  expect((await shown('?cluster=one'))[0].spec).toEqual(deployment('web', 'app:eu', 2).spec);
  expect(rig.said.join()).not.toContain('hunter2');
});

it('refuses a missing or ill-typed value in any cluster before it stores a revision', async () => {
  await putCluster(rig.services, 'two', { access: { type: 'local' }, values: { region: 'us', n: 'many' } });
  const both = substituting({}, { target: { clusters: ['one', 'two'] } });
  for (const route of ['revisions', 'diffs']) {
    const send = async (object) =>
      rig.call('POST', `/v1/bundles/app/${route}`, await rig.propose('app', [regional(), object], both));
    await expect(send(web)).rejects.toThrow(/^app.yaml:2: Deployment \S+: the value "n" of the cluster "two" must/);
    await expect(send(configMap('a', { a: '${cluster.labels.tier}' }))).rejects.toThrow(
      /^app.yaml:2: .*the cluster "one" has no label "tier".* also fail in two$/,
    );
    await expect(send(configMap('a', { two: '', '${cluster.name}': '' }))).rejects.toThrow(
      /^app.yaml:2: .*"two".*twice/,
    );
    await expect(send(configMap('${cluster.name}'))).rejects.toThrow(/^app.yaml:2: .*metadata.name cannot vary/);
  }
  const header = { apiVersion: 'v1', kind: 'ConfigMap', name: 'a', variables: ['values.zone'], source: 'a.yaml:7' };
  await expect(rig.call('POST', '/v1/bundles/app/plans', { ...both, objects: [header] })).rejects.toThrow(
    /^a.yaml:7: .*has no value "zone"/,
  );
  await expect(rig.status('app')).rejects.toThrow('there is no bundle');
});

it('writes a new value or label in order, to the objects that use it, and is Pending until then', async () => {
  await setWith({ label: ['example.com/tier=web'] });
  const tiered = configMap('tiered', { tier: '${cluster.labels.example.com/tier}' });
  await rig.apply('app', [web, regional(), tiered, configMap('plain')], substituting());
  rig.proxy.requests.length = 0;
  await set('region=us', 'unused=1');
  expect(await statesOf()).toEqual({ web: 'Pending', regional: 'Pending', tiered: 'InSync', plain: 'InSync' });
  await rig.drain();
  expect(written()).toEqual(['regional', 'web']);
  await setWith({ label: ['example.com/tier=db'] });
  await rig.drain();
  expect(written()).toEqual(['regional', 'web', 'tiered']);
  expect([await dataOf('regional'), await dataOf('tiered')]).toEqual([{ region: 'us' }, { tier: 'db' }]);
  expect(new Set(Object.values(await statesOf()))).toEqual(new Set(['InSync']));
});

it('fails only the objects that lack a value, prunes nothing meanwhile, and recovers', async () => {
  await rig.apply('app', [regional(), configMap('old')], substituting({ prune: true }));
  await rig.commit('app', [regional(), regional('new'), configMap('plain')], substituting({ prune: true }));
  await set('region-');
  await rig.drain();
  const failed = { lastKnown: 'Failed', reason: expect.stringContaining('"one" has no value "region"') };
  expect((await rig.status('app')).objects).toMatchObject([failed, failed, { lastKnown: 'InSync' }]);
  expect(await liveNames()).toEqual(['old', 'plain', 'regional']);
  expect(await dataOf('regional')).toEqual({ region: 'eu' });
  await expect(shown('?cluster=one')).rejects.toThrow(/regional: the cluster "one" has no value "region"/);
  await set('region=us');
  await rig.drain();
  expect(await liveNames()).toEqual(['new', 'plain', 'regional']);

  await set('region-');
  expect((await rig.call('POST', '/v1/bundles/app/rollback')).warnings).toEqual([failed.reason]);
});

it('fails a cluster that joins by selector without the value', async () => {
  await rig.apply(
    'app',
    [configMap('a', { a: '${cluster.values.zone}' })],
    substituting({}, { target: { selector: 'x' } }),
  );
  await setWith({ label: ['x=1'] });
  await rig.drain();
  expect(await statesOf()).toEqual({ a: 'Failed' });
  expect(writes()).toEqual([]);
});

const repair = (name: string) => ({
  type: 'changed',
  cluster: 'one',
  bundle: 'app',
  resource: { group: '', version: 'v1', plural: 'configmaps', kind: 'ConfigMap', namespaced: true },
  changes: [{ key: `${namespace}/${name}`, version: '1' }],
});

it('leaves a new value to the check, and never repairs back to the old one', async () => {
  await rig.apply('app', [regional()], substituting());
  const overtake = async () => {
    await set('region=us');
    await rig.drain();
  };
  const fault = rig.proxy.inject(({ path }) => path.includes('/regional'), { before: overtake }, 1);
  await rig.work(repair('regional'));
  expect([fault.hits, await dataOf('regional')]).toEqual([1, { region: 'us' }]);

  await set('region=ap');
  await rig.work(repair('regional'));
  expect(await dataOf('regional')).toEqual({ region: 'us' });
});

it('stops a second worker whose check began with the old value', async () => {
  await rig.apply('app', [regional()], substituting());
  const connect = async (which) => {
    await set('region=us');
    await rig.drain();
    // A worker reads the revision and the values again at most every 200 ms.
    await sleep(201);
    return rig.services.connect(which);
  };
  await reconcile({ ...rig.services, connect }, { type: 'check', cluster: 'one', bundle: 'app' }, Date.now() + 60_000);
  expect(await dataOf('regional')).toEqual({ region: 'us' });
});

it('starts an interrupted check again if a value has changed', async () => {
  await rig.apply('app', [regional(), web], substituting());
  await rig.work({ type: 'check', cluster: 'one', bundle: 'app' }, 0);
  const rest = rig.queue.shift();
  expect(rest).toMatchObject({ resume: { position: 1 } });
  await set('region=us');
  rig.proxy.requests.length = 0;
  await rig.work(rest);
  expect(written()).toEqual(['regional', 'web']);
});

it('says when a variable will be written as it stands', async () => {
  const encoded = { ...secret('s', {}), data: { a: btoa('${cluster.name}') } };
  const keyed = configMap('keyed', { '${cluster.name}': 'x' });
  const first = await rig.apply('app', [regional(), encoded, keyed], substituting({ ignore: ['ConfigMap:data.one'] }));
  expect(first.warnings).toEqual([expect.stringMatching(/Secret \S+ \(app.yaml:2\).*stringData/)]);
  expect(await rig.apply('app', [regional()], { namespace })).toMatchObject({
    ends: expect.arrayContaining([expect.objectContaining({ what: 'substitute' })]),
    warnings: [expect.stringMatching(/regional \(app.yaml:1\).*--substitute is not given/)],
  });
  expect(await dataOf('regional')).toEqual(regional().data);
  await rig.call('POST', '/v1/bundles/app/rollback');
  await rig.drain();
  expect(await dataOf('regional')).toEqual({ region: 'eu' });
});

it('keeps the desired hash of an object that has no variable', () => {
  const options = { observe: false, takeOver: false, ignore: [], substitute: true };
  expect(desiredHashOf({ digest: 'd' }, options)).toBe(digest(['d', false, false, []]));
});

it('merges values of any key and text, within the limits', async () => {
  const listed = async () => Object.entries((await listClusterReports({ ...rig, token: ADMIN }))[0].values);
  await set('n-', '__proto__=a=b-', 'constructor=x\ny', 'empty=');
  await putCluster(rig.services, 'one', { labels: { a: 'b' } });
  const kept = [
    ['region', 'eu'],
    ['__proto__', 'a=b-'],
    ['constructor', 'x\ny'],
    ['empty', ''],
  ];
  expect(await listed()).toEqual(kept);
  await expect(set('region')).rejects.toThrow('--value takes KEY=VALUE or KEY-');
  await expect(set('a b=1')).rejects.toThrow('"a b" is not a key');
  await expect(set(`big=${'é'.repeat(16_384)}`)).rejects.toThrow('may take 32768 bytes');
  await expect(set(...Array.from({ length: 97 }, (_, i) => `k${i}=`))).rejects.toThrow('may have 100 values');
  expect(await listed()).toEqual(kept);
});

it('recreates an object for a new value only when a user applies again', async () => {
  // With no forwarder the Deployment is never healthy, so the user's command is still being carried out.
  const objects = [{ ...regional(), immutable: true }, deployment('web', 'app:1')];
  const args = ['app', objects, substituting({ recreate: ['ConfigMap'], rollout: {} })] as const;
  await rig.apply(...args);
  await set('region=us');
  await rig.drain();
  expect(await dataOf('regional')).toEqual({ region: 'eu' });
  await rig.apply(...args);
  expect(await dataOf('regional')).toEqual({ region: 'us' });
});
