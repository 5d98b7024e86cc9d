import { expect, test } from 'vitest';
import { Unreachable } from '../../lib/kube/client.ts';
import { configMap, containerOf, deployment, env, service } from './manifests.ts';
import { created, QUIET, subject, type Loose } from './subject.ts';

const selecting = (selector: Loose) => service({ selector });
const selectorOf = async (it: Loose) => (await it.get()).spec.selector;

test("a controller's key in a selector outlasts repairs and revisions, and a person's is drift", async () => {
  const it = await created(selecting({ app: 'web', tier: 'a' }));
  await it.edit({ spec: { selector: { track: 'blue' } } }, 'rollouts-controller');
  const extra = [{ path: 'spec.selector.track', manager: 'rollouts-controller' }];
  expect([await it.again(), it.requests]).toMatchObject([{ kind: 'unchanged', extra }, []]);
  for (const person of ['kubectl-edit', 'k9s', 'curl']) {
    await it.edit({ spec: { selector: { app: 'other', hand: 'x' } } }, person);
    await it.again();
    expect(await selectorOf(it)).toEqual({ app: 'web', tier: 'a', track: 'blue' });
  }
  await it.edit({ spec: { selector: { track: 'green' } } }, 'rollouts-controller');
  await it.apply(selecting({ app: 'web' }));
  expect(await selectorOf(it)).toEqual({ app: 'web', track: 'green' });
  expect(await it.recheck()).toEqual(QUIET);

  await it.edit({ spec: { selector: { track: null } } }, 'rollouts-controller');
  await it.again();
  await it.edit({ spec: { selector: { track: 'hand' } } });
  await it.again();
  expect(await selectorOf(it)).toEqual({ app: 'web' });
});

test("a controller's key outlasts a crash in the repair that makes Tidemark the map's owner", async () => {
  const it = await created(selecting({ app: 'web' }));
  await it.edit({ spec: { selector: { app: 'other', track: 'blue' } } }, 'rollouts-controller');
  it.onRequest = (_, send) => send().then(() => Promise.reject(new Unreachable('crashed')));
  await expect(it.again()).rejects.toThrow('crashed');
  it.onRequest = (_, send) => send();
  await it.again();
  expect(await selectorOf(it)).toEqual({ app: 'web', track: 'blue' });
});

test('adoption removes from a selector only what was once applied', async () => {
  const it = await subject(selecting({}));
  await it.kubectlApply(selecting({ app: 'web', old: 'x' }));
  await it.edit({ spec: { selector: { track: 'blue' } } }, 'kubectl-patch');
  await it.apply(selecting({ app: 'web' }));
  expect(await selectorOf(it)).toEqual({ app: 'web', track: 'blue' });
  expect(await it.recheck()).toEqual(QUIET);
});

test('adoption from a server-side apply removes what only kubectl had applied', async () => {
  const it = await subject(configMap({}));
  await it.kubectlApply(configMap({ keep: '1', old: '1', shared: '1' }), '--server-side');
  await it.kubectlApply(configMap({ shared: '1', theirs: '1' }), '--server-side', '--field-manager=operator');
  await it.apply(configMap({ keep: '1' }));
  expect((await it.get()).data).toEqual({ keep: '1', shared: '1', theirs: '1' });

  const web = await subject(deployment());
  const pod = { serviceAccountName: 'old', nodeSelector: { a: '1', old: '1' } };
  await web.kubectlApply(
    deployment({ container: { env: env('A', 'B') }, pod, spec: { replicas: 3 } }),
    '--server-side',
  );
  await web.apply(deployment({ container: { env: env('A') }, pod: { nodeSelector: { a: '1' } } }));
  const live = await web.get();
  const { serviceAccountName, nodeSelector } = live.spec.template.spec;
  expect([containerOf(live).env, serviceAccountName, nodeSelector]).toEqual([env('A'), undefined, { a: '1' }]);
  expect([live.spec.replicas, await web.recheck()]).toEqual([3, QUIET]);
});

test.each([5, 2])(
  'a controller that scaled to %d may scale to 0 and up again, until the manifest changes',
  async (first) => {
    const it = await created(deployment({ spec: { replicas: 2 } }));
    for (const replicas of [4, first, 0, 7, 0]) {
      await it.scale(replicas, 'keda');
      expect((await it.again()).kind).toBe('unchanged');
    }
    expect((await it.again()).yielded).toEqual([{ path: 'spec.replicas', reason: 'scaled by keda' }]);
    expect(await it.recheck()).toEqual(QUIET);
    await it.apply(deployment({ spec: { replicas: 3 } }));
    await it.scale(0, 'kubectl');
    await it.again();
    expect((await it.get()).spec.replicas).toBe(3);
  },
);

test('after a scale that changes nothing, one scale has no manager and is undone, and the next stays', async () => {
  const it = await created(deployment({ spec: { replicas: 2 } }));
  await it.scale(2, 'keda');
  await it.scale(5, 'keda');
  expect(JSON.stringify((await it.get()).metadata.managedFields)).not.toContain('keda');
  expect((await it.again()).kind).toBe('patched');
  await it.scale(5, 'keda');
  expect((await it.again()).yielded).toEqual([{ path: 'spec.replicas', reason: 'scaled by keda' }]);
});

test('a scale by an interactive client is undone', async () => {
  const it = await created(deployment({ spec: { replicas: 2 } }));
  for (const manager of ['k9s', 'Mozilla', 'oc', 'Lens', 'headlamp', 'dashboard', 'kubectl.exe']) {
    await it.scale(5, manager);
    expect([manager, (await it.again()).kind]).toEqual([manager, 'patched']);
  }
  await it.scale(5, 'ocean-controller');
  expect((await it.again()).kind).toBe('unchanged');
});
