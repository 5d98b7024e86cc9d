import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { MINUTE } from '../../lib/common/time.ts';
import { openRig, type Rig } from '../api/kube/rig.ts';
import { containers } from '../api/kube/samples.ts';
import { startCluster, type PrivateCluster } from '../support/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { fetchClients } from './programs.ts';
import { newUser } from './user.ts';

const PODS = '/api/v1/namespaces/shop/pods';

let programs: string;
let cluster: PrivateCluster;
let rig: Rig;

beforeAll(async () => {
  [programs, cluster] = [await fetchClients(), await startCluster()];
  await cluster.ok('POST', '/api/v1/namespaces', { metadata: { name: 'shop' } });
  const flux = ['source', 'kustomize'].map((name) => `${name}.toolkit.fluxcd.io/*`);
  rig = await openRig(cluster, ['pods', 'secrets', 'namespaces', 'nodes', 'crds', ...flux]);
}, 10 * MINUTE);

afterAll(async () => {
  await rig?.stop();
  await cluster?.stop();
});

const onCluster = () => newUser(programs, readFileSync(cluster.kubeconfig, 'utf8'));

/** With what `tidemark kubeconfig` prints. */
async function onHistory({ at, token }: { at?: string; token?: string } = {}) {
  const { code, stdout, stderr } = await rig.tidemark.cli(['kubeconfig', ...(at ? ['--at', at] : [])]);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  return newUser(programs, stdout.replace(rig.tidemark.token, token ?? rig.tidemark.token));
}

const addPod = (name: string) => cluster.ok('POST', PODS, { metadata: { name }, spec: { containers } });

describe('k9s', () => {
  it('lists recorded objects, and follows the present', async () => {
    await addPod('listed-pod');
    const k9s = (await onHistory()).startK9s('--all-namespaces');
    await eventually(() => expect(k9s.drawn()).toContain('listed-pod'));
    await addPod('watched-pod');
    await eventually(() => expect(k9s.drawn()).toContain('watched-pod'));
  });

  it('lists the past, with a token for one namespace', async () => {
    const at = (await addPod('deleted-pod')).metadata.resourceVersion;
    await cluster.ok('DELETE', `${PODS}/deleted-pod`);
    await rig.reach(PODS, (await addPod('later-pod')).metadata.resourceVersion);
    const token = await rig.tidemark.newToken({ role: 'viewer', namespaces: ['shop'] });
    const k9s = (await onHistory({ at, token })).startK9s('--namespace shop');
    await eventually(() => expect(k9s.drawn()).toContain('deleted-pod'));
    expect(k9s.drawn()).not.toContain('later-pod');
  });
});

describe('helm', () => {
  it('is told why it finds no release', async () => {
    const live = await onCluster();
    await live.run(`helm create ${live.home}/web`);
    expect(await live.run(`helm install web ${live.home}/web -n shop`)).toMatchObject({ code: 0 });
    expect(await live.run('helm list -A -q')).toMatchObject({ stdout: 'web\n' });
    const secrets = '/api/v1/namespaces/shop/secrets';
    await rig.reach(
      secrets,
      (await cluster.ok('GET', `${secrets}/sh.helm.release.v1.web.v1`)).metadata.resourceVersion,
    );

    const user = await onHistory();
    const why = expect.stringContaining('Helm finds no releases in history');
    expect(await user.run('helm list -A -q')).toEqual({ code: 0, stdout: '', stderr: why });
    expect(await user.run('helm status web -n shop')).toEqual({ code: 1, stdout: '', stderr: why });
    expect(await rig.kubectl('get secrets -A -l owner=helm --show-labels'.split(' '))).toEqual({
      code: 0,
      stdout: expect.stringContaining('name=web,owner=helm,status=deployed,version=1'),
      stderr: '',
    });
  });
});

describe('flux get', () => {
  it('prints what it prints against the cluster, now and in the past', async () => {
    const live = await onCluster();
    const exported = await live.run('flux install --export --components source-controller,kustomize-controller');
    expect(exported).toMatchObject({ code: 0 });
    // No controller runs here, so nothing acts on these objects.
    expect(await cluster.kubectl(['create', '-f', '-'], { input: exported.stdout })).toMatchObject({ code: 0 });
    const path = '/apis/kustomize.toolkit.fluxcd.io/v1/namespaces/shop/kustomizations';
    await eventually(async () => expect((await rig.get(path)).status).toBe(200));
    await eventually(async () => expect((await live.run('flux get sources git')).stderr).toContain('no GitRepository'));
    await cluster.ok('POST', path, {
      apiVersion: 'kustomize.toolkit.fluxcd.io/v1',
      kind: 'Kustomization',
      metadata: { name: 'apps' },
      spec: { interval: '1m', prune: true, sourceRef: { kind: 'GitRepository', name: 'apps' } },
    });
    async function report(status: string, message: string) {
      const ready = { type: 'Ready', status, message, reason: 'Test', lastTransitionTime: '2026-01-01T00:00:00Z' };
      const { metadata } = await cluster.ok('PATCH', `${path}/apps/status`, { status: { conditions: [ready] } });
      await rig.reach(path, metadata.resourceVersion);
      const printed = await live.run('flux get kustomizations -A');
      expect(printed.stdout).toContain(message);
      return { at: metadata.resourceVersion, printed };
    }
    const before = await report('False', 'the build failed');
    const now = await report('True', 'applied at last');

    const [present, past] = [await onHistory(), await onHistory({ at: before.at })];
    expect(await present.run('flux get kustomizations -A')).toEqual(now.printed);
    expect(await past.run('flux get kustomizations -A')).toEqual(before.printed);
    const all = await live.run('flux get all -n shop');
    await eventually(async () => expect(await present.run('flux get all -n shop')).toEqual(all));
  });
});
