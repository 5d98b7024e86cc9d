import { expect, test } from 'vitest';
import { diffOf, statusOf } from '../../lib/reconcile/status.ts';
import { configMap, deployment, secret } from './manifests.ts';
import { created, QUIET, subject } from './subject.ts';
import { admitting } from './webhook.ts';

const DIFF = { mode: 'dry-run' } as const;
const OBSERVE = { mode: 'dry-run', observe: true } as const;

test("the server's warnings are in the diff, and in status for as long as the manifest stands", async () => {
  const old = deployment({ pod: { nodeSelector: { 'beta.kubernetes.io/os': 'linux' } } });
  const warnings = [expect.stringMatching(/beta.kubernetes.io\/os.*deprecated.*use "kubernetes.io\/os" instead$/)];
  const it = await subject(old);
  expect(diffOf(await it.apply(old, DIFF))).toMatchObject({ action: 'create', warnings });
  expect(statusOf(await it.again())).toMatchObject({ state: 'InSync', warnings });
  expect(statusOf(await it.again())).toMatchObject({ state: 'InSync', warnings });
  expect(await it.recheck()).toEqual(QUIET);
  expect(diffOf(await it.apply(deployment(), DIFF))).toMatchObject({ warnings: undefined });
  expect(statusOf(await it.apply(deployment())).warnings).toBeUndefined();
});

test('warnings are bounded, come with a failure too, and never quote a Secret', async () => {
  const it = await subject(configMap({}));
  await admitting(it, ({ data }) => ({
    allowed: data?.a !== 'bad',
    warnings: [`saw "${data?.a}", café \\`, 'x'.repeat(2000), ...Array.from({ length: 30 }, (_, n) => `number ${n}`)],
  }));
  for (const requests of [1, 0]) {
    const { state, warnings = [] } = statusOf(await it.apply(configMap({ a: 'bad' })));
    expect([state, warnings[0], it.requests.length]).toEqual(['Failed', 'saw "bad", café \\', requests]);
    expect([warnings.length, warnings[1]?.length]).toEqual([10, 1000]);
  }

  const hidden = await subject(secret({}, { metadata: { namespace: it.namespace } }));
  for (const options of [DIFF, {}]) {
    const outcome = await hidden.apply(secret({ a: 'hunter2' }), options);
    expect(outcome.warnings).toEqual([expect.stringContaining('withheld')]);
    expect(JSON.stringify([outcome, hidden.lastApplied])).not.toContain(btoa('hunter2'));
  }
});

test.each([configMap({ a: '1' }), secret({ a: '1' })])(
  "a diff names the write that adopts kubectl's $kind, which is no drift to an observer",
  async (manifest) => {
    const it = await subject(manifest);
    await it.kubectlApply(manifest);
    expect(statusOf(await it.apply(manifest, OBSERVE))).toEqual({ state: 'InSync' });
    const effect = diffOf(await it.again(DIFF));
    expect(effect).toMatchObject({ action: 'patch', fields: ['metadata.annotations'] });
    expect((await it.again()).patch).toEqual(effect?.patch);
    expect(diffOf(await it.again(DIFF)).action).toBe('none');
  },
);

test.each([
  ['Helm', { annotations: { 'meta.helm.sh/release-name': 'web' } }],
  ['Argo CD', { annotations: { 'argocd.argoproj.io/tracking-id': 'web' } }],
  ['Flux', { labels: { 'kustomize.toolkit.fluxcd.io/name': 'web' } }],
])('an object of %s can be observed, is said to be theirs, and is not written', async (managedBy, metadata) => {
  const it = await subject(configMap({}));
  await it.kubectlApply(configMap({ a: '1' }, metadata));
  const before = await it.get();
  const reason = expect.stringContaining(`${managedBy} manages it`);
  const same = await it.apply(configMap({ a: '1' }), OBSERVE);
  expect([statusOf(same), it.requests]).toMatchObject([{ state: 'InSync', managedBy, reason }, []]);
  expect(diffOf(same)).toMatchObject({ action: 'none', managedBy: expect.any(String) });
  const other = await it.apply(configMap({ a: '2' }), OBSERVE);
  expect(statusOf(other)).toMatchObject({ state: 'Drifted', managedBy, reason });
  expect(diffOf(other)).toMatchObject({ action: 'patch', fields: ['data.a'], reason });
  expect([await it.get(), it.lastApplied?.uid]).toEqual([before, undefined]);
  for (const options of [DIFF, {}]) expect((await it.again(options)).kind).toBe('refused');
});

test('an object that keeps being deleted says so', async () => {
  const it = await created(configMap({ a: 'ours' }));
  const contest = { path: '(the object)', manager: 'an unknown manager', echoes: 1, level: 60, trips: 1 };
  it.lastApplied = { ...it.lastApplied, repairCounters: [{ ...contest, repairedAt: 0, retryAt: 1 }] };
  await it.cluster.ok('DELETE', it.path);
  const { state, reason } = statusOf(await it.again({ now: 0 }));
  expect([state, reason]).toEqual(['Contested', expect.stringContaining('keeps being deleted')]);
  expect(reason).not.toContain('--ignore');
});
