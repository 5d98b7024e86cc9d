// `changes --roots`, `--bundle` and `--all-clusters`, through the built command and beside real controllers.
import { beforeAll, expect, test } from 'vitest';
import { isByController } from '../../lib/changes/by-controller.ts';
import { foldUnderRoots } from '../../lib/cli/investigate/fold.ts';
import { putCluster } from '../../lib/clusters/clusters.ts';
import { canary, configMap, newBundle, prod, tidemark, useFleet, web } from '../rollouts/fleet.ts';
import { eventually } from '../support/eventually.ts';

useFleet(['services', 'endpoints', 'endpointslices', 'namespaces']);

const named = (items) => items.map(({ action, kind, name }) => `${action} ${kind}/${name}`);
const now = () => new Date().toISOString();

async function text(since: string, ...flags: string[]) {
  const result = await tidemark.cli(['changes', '--since', since, ...flags]);
  expect(result.code, result.stderr).toBe(0);
  return result.stdout;
}
const json = async (since: string, ...flags: string[]) => JSON.parse(await text(since, ...flags, '-o', 'json'));

/** Waits until a change is recorded. */
const recorded = (cluster: string, since: string, namespace: string, check: (items) => unknown) =>
  eventually(async () => {
    const path = `/v1/clusters/${cluster}/changes?since=${since}&namespace=${namespace}`;
    check((await tidemark.request('GET', path)).body.items);
  });

const podsDeleted = (since: string, namespace: string, count: number) =>
  recorded('canary', since, namespace, (items) => {
    expect(named(items).filter((one) => one.startsWith('deleted Pod/'))).toHaveLength(count);
  });

let incident: { since: string; name: string; victim: string };

beforeAll(async () => {
  const since = now();
  const { name } = await newBundle();
  const kubectl = (...args: string[]) => canary.kubectl([...args, '-n', name]);
  const pods = async () => (await canary.ok('GET', `/api/v1/namespaces/${name}/pods`)).items;
  const atRest = (image: string, without = '') =>
    eventually(async () => {
      const running = (await pods()).filter((pod) => pod.metadata.name !== without || expect.unreachable());
      expect(running.map((pod) => `${pod.spec.containers[0].image} ${pod.status.phase}`)).toEqual(
        Array(2).fill(`${image} Running`),
      );
      const { status } = await canary.ok('GET', `/apis/apps/v1/namespaces/${name}/deployments/web`);
      expect(status).toMatchObject({ replicas: 2, readyReplicas: 2, updatedReplicas: 2 });
    });
  await canary.ok('POST', `/apis/apps/v1/namespaces/${name}/deployments`, web('app:1', { replicas: 2 }));
  await kubectl('expose', 'deploy/web', '--port=80');
  await atRest('app:1');
  await kubectl('set', 'image', 'deploy/web', 'web=app:2');
  await atRest('app:2');
  const victim = (await pods())[0].metadata.name;
  await kubectl('delete', 'pod', victim);
  await atRest('app:2', victim);
  await kubectl('label', 'pod', (await pods())[0].metadata.name, 'debug=true');
  await kubectl('delete', 'deploy/web');
  await podsDeleted(since, name, 5);
  incident = { since, name, victim };
});

test('--roots shows what people did, and folds the rest under it without losing a change', async () => {
  const { since, name, victim } = incident;
  const asked = ['--cluster', 'canary', '-n', name, '--until', now()];
  const [all, { items }] = await Promise.all([json(since, ...asked), json(since, ...asked, '--roots')]);
  const shown = items.filter(({ root }) => root === undefined);
  expect(named(shown).map((one) => one.replace(/Pod\/.*/, 'Pod'))).toEqual([
    `created Namespace/${name}`,
    'created Deployment/web',
    'created Service/web',
    'modified Deployment/web',
    'modified Pod',
    'modified Pod',
    'deleted Deployment/web',
  ]);
  expect(shown.find((one) => one.name === victim && one.managers.length === 0).fields).toContainEqual(
    expect.objectContaining({ path: 'metadata.deletionTimestamp' }),
  );
  const under = (action: string) =>
    named(shown.find((one) => one.kind === 'Deployment' && one.action === action).folded);
  expect(under('modified').filter((one) => one.startsWith('created ReplicaSet'))).toHaveLength(1);
  expect(named(shown.find((one) => one.name === victim).folded)).toContainEqual(expect.stringMatching(/^created Pod/));
  // These Pods were deleted after their ReplicaSet and their Deployment had gone.
  expect(under('deleted').filter((one) => one.startsWith('deleted Pod'))).toHaveLength(2);

  const versions = (changes) => changes.map(({ resource, version }) => `${resource} ${version}`).sort();
  expect(versions(items.flatMap((one) => [one, ...(one.folded ?? [])]))).toEqual(versions(all.items));
  expect(all.items.length).toBeGreaterThan(4 * items.length);
  expect(await text(since, ...asked, '--roots')).toContain(
    'app:1 → app:2\n    controllers then created 1 ReplicaSet, 2 Pods; modified',
  );
});

test('--roots names the owner when it is not among the changes, also to a token for one namespace', async () => {
  const { since, name } = incident;
  const created = await tidemark.request('POST', '/v1/tokens', { name, role: 'viewer', namespaces: [name] });
  const printed = await text(since, '--cluster=canary', '--kind=rs', '--roots', '--token', created.body.secret);
  expect(printed).toMatch(/ {2}for Deployment roll-\w+\/web, controllers created 2 ReplicaSets; modified 2/);
});

const UPDATING = { status: { currentRevision: 'db-1', updateRevision: 'db-2' } };
test.each([
  ['an update', undefined, UPDATING, true],
  [
    'an update that waits for deletions',
    undefined,
    { ...UPDATING, spec: { updateStrategy: { type: 'OnDelete' } } },
    false,
  ],
  ['a person, during an update', 'ann', UPDATING, false],
  ["a person's token in kube-system", 'system:serviceaccount:kube-system:admin-user', {}, false],
  ['the garbage collector', 'system:serviceaccount:kube-system:generic-garbage-collector', {}, true],
])("whether a Pod's deletion is folded: %s", async (_, name, owner, expected) => {
  const change = { action: 'deleted', fields: [], managers: [], user: name && { name, certainty: 'exact' } };
  expect(await isByController(change, { kind: 'Pod' }, async () => owner)).toBe(expected);
});

test("a controller's change long after its owner's is not put down to it", () => {
  const deployment = { apiVersion: 'apps/v1', kind: 'Deployment', namespace: 'a', name: 'web' };
  const at = (minutes: number, version: number) => ({
    type: 'change',
    epoch: 1,
    time: minutes * 60_000,
    version: String(version),
    beforeVersion: String(version - 1),
  });
  const pod = (name: string) => ({ apiVersion: 'v1', kind: 'Pod', namespace: 'a', name, root: deployment });
  const items = [
    { ...at(0, 11), ...pod('seen-first') },
    { ...at(0, 10), ...deployment },
    { ...at(60, 20), ...pod('later') },
    { ...at(66, 21), ...pod('latest') },
    { ...at(72, 22), ...pod('next') },
  ];
  expect(foldUnderRoots(items).map(({ name, folded }) => [name, ...(folded ?? []).map((one) => one.name)])).toEqual([
    ['web', 'seen-first'],
    ['later', 'latest'],
    ['next'],
  ]);
});

test('--bundle has its objects, pruned ones too, and --all-clusters merges by time', async () => {
  const since = now();
  const bundle = await newBundle();
  const { name } = bundle;
  const apply = async (objects: object[]) => {
    const applied = await tidemark.cli(
      ['apply', name, '-f', '-', '-n', name, '--cluster', 'canary', '--prune', '--wait'],
      {
        input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects }),
      },
    );
    expect(applied.code, applied.stderr).toBe(0);
  };
  const create = (cluster, which: string) =>
    cluster.ok('POST', `/api/v1/namespaces/${name}/configmaps`, configMap(which));
  await apply([configMap('dropped'), web('app:1')]);
  await create(prod, 'dropped');
  await recorded('prod', since, name, (items) => expect(named(items)).toContain('created ConfigMap/dropped'));
  await apply([web('app:1')]);
  await create(canary, 'other');
  await recorded('canary', since, name, (items) => {
    expect(named(items)).toEqual(expect.arrayContaining(['created ConfigMap/other', 'deleted ConfigMap/dropped']));
    expect(items.map(({ kind }) => kind)).toContain('Pod');
  });

  const ofBundle = await json(since, '--all-clusters', '--bundle', name);
  expect(ofBundle.items.map((one) => `${one.cluster} ${named([one])}`).sort()).toEqual([
    'canary created ConfigMap/dropped',
    'canary created Deployment/web',
    'canary deleted ConfigMap/dropped',
  ]);
  const { items: folded } = await json(since, '--cluster=canary', '--bundle', name, '--roots');
  expect(folded.flatMap((one) => one.folded ?? []).map(({ kind }) => kind)).toContain('Pod');

  await putCluster(tidemark.services, 'unheard', () => ({}));
  const asked = ['--all-clusters', '-n', name, '--kind=cm'];
  const merged = await json(since, ...asked);
  const ours = (items) => items.filter((one) => one.name !== 'kube-root-ca.crt');
  expect(ours(merged.items).map((one) => `${one.cluster} ${named([one])}`)).toEqual([
    'canary created ConfigMap/dropped',
    'prod created ConfigMap/dropped',
    'canary deleted ConfigMap/dropped',
    'canary created ConfigMap/other',
  ]);
  expect(merged.warnings).toContainEqual(expect.stringMatching(/^unheard: .*no forwarder has connected/));
  expect(await json(since, ...asked, '--limit=3')).toMatchObject({ items: merged.items.slice(0, 3), truncated: true });
  expect(await text(since, ...asked)).toContain(`  prod  created ConfigMap ${name}/dropped`);

  const outsider = await tidemark.request('POST', '/v1/tokens', { name, role: 'viewer', namespaces: ['default'] });
  const hidden = await tidemark.cli([
    'changes',
    '--since=1m',
    '--cluster=canary',
    '--bundle',
    name,
    '--token',
    outsider.body.secret,
  ]);
  expect(hidden).toMatchObject({ code: 2, stderr: expect.stringContaining(`there is no bundle "${name}"`) });
  const unknown = await tidemark.cli(['changes', '--since=1m', '--all-clusters', '--bundle=absent']);
  expect(unknown).toMatchObject({ code: 2, stderr: expect.stringContaining('there is no bundle "absent"') });
});
