import { expect, test } from 'vitest';
import { HOUR } from '../../lib/common/time.ts';
import { created, QUIET, type Loose } from './subject.ts';

function deployment(container: object, metadata = {}) {
  const labels = { app: 'web' };
  const spec = { containers: [{ name: 'app', image: 'app:1', ...container }] };
  const template = { metadata: { labels }, spec };
  return { apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec: { selector: { matchLabels: labels }, template } };
}

const kept = { name: 'KEPT', value: '1' };
const old = deployment(
  {
    env: [kept, { name: 'OLD', value: '1' }],
    workingDir: '/old',
    imagePullPolicy: 'IfNotPresent',
    resources: { limits: { cpu: '1' } },
  },
  { annotations: { old: '1' } },
);
const current = deployment({ env: [kept] });
const contentOf = ({ metadata, spec }: Loose) => ({ annotations: metadata.annotations, spec });

test('dropped fields that a worker still at the old revision puts back are removed again', async () => {
  const it = await created(old);
  const stale = it.lastApplied;
  await it.apply(current);
  const [wanted, lastApplied] = [contentOf(await it.get()), it.lastApplied];
  expect(await it.recheck()).toEqual(QUIET);

  // Its write lands, and its record loses to the newer one.
  expect(await it.apply(old, { lastApplied: stale })).toMatchObject({ kind: 'patched' });
  it.lastApplied = lastApplied;
  await it.apply(current);
  expect(contentOf(await it.get())).toEqual(wanted);
  expect(await it.recheck()).toEqual(QUIET);
});

test('a dropped field that someone else then sets is theirs, and the memory of it ends', async () => {
  const it = await created(old);
  await it.apply(current);
  await it.edit({ metadata: { annotations: { old: '1' } } }, 'operator');
  expect(await it.again()).toMatchObject({ kind: 'unchanged', extra: [{ manager: 'operator' }] });
  expect(JSON.stringify(it.lastApplied)).toContain('OLD');
  await it.again({ now: Date.now() + HOUR });
  expect(JSON.stringify(it.lastApplied)).not.toContain('OLD');
});

test('a worker whose record has been pruned does not create the object again', async () => {
  const it = await created(current);
  await it.cluster.ok('DELETE', it.path);
  const saveIntent = () => Promise.reject(new Error('the record has changed'));
  await expect(it.again({ saveIntent })).rejects.toThrow('the record has changed');
  expect(it.methods()).toEqual([]);
  expect(await it.again()).toMatchObject({ kind: 'created', cause: 'drift' });
});
