import { expect, test } from 'vitest';
import { countRepairs } from '../../lib/apply/contested.ts';
import type { RepairCounter } from '../../lib/apply/last-applied.ts';
import { configMap } from './manifests.ts';
import { created, type Loose } from './subject.ts';

/** Edits and repairs until the breaker opens, and gives the number of repairs. */
async function fight(it: Loose, manager: string, gapMs: number, limit: number) {
  for (let repairs = 0; repairs < limit; repairs++) {
    await it.edit({ data: { a: 'theirs' } }, manager);
    const outcome = await it.again({ now: repairs * gapMs });
    if (outcome.kind !== 'patched') return { repairs, outcome };
  }
  return { repairs: limit };
}

test('a controller that fights back makes the field contested, while other fields are still repaired', async () => {
  const it = await created(configMap({ a: 'ours', b: 'ours' }));
  const { repairs, outcome } = await fight(it, 'rival', 300, 50);
  expect([repairs, outcome]).toMatchObject([10, { kind: 'contested', manager: 'rival', fields: ['data.a'] }]);
  await it.edit({ data: { b: 'hand' } });
  expect((await it.again({ now: outcome.retryAt - 1 })).kind).toBe('contested');
  expect((await it.get()).data).toEqual({ a: 'theirs', b: 'ours' });

  expect((await it.again({ now: outcome.retryAt })).kind).toBe('patched');
  await it.edit({ data: { a: 'theirs' } }, 'rival');
  expect(await it.again({ now: outcome.retryAt })).toMatchObject({
    kind: 'contested',
    retryAt: outcome.retryAt + 60_000,
  });
  expect((await it.apply(configMap({ a: 'new', b: 'ours' }), { now: outcome.retryAt })).kind).toBe('patched');
});

test('thirty edits a second apart by a plain HTTP client are all repaired', async () => {
  expect(await fight(await created(configMap({ a: 'ours' })), 'curl', 1000, 30)).toEqual({ repairs: 30 });
});

test.each([
  ['kubectl-patch', 'the same value', 1000, undefined],
  ['kubectl-patch', 'the same value', 20, 101],
  ['curl', 'the same value', 300, 10],
  ['curl', 'the same value', 1000, 40],
  ['curl', 'a new value', 100, 116],
  ['curl', 'the same value', 600_000, undefined],
])('%s writing %s every %d ms opens the breaker at repair %s', (manager, value, gapMs, opensAt) => {
  let repairCounters: RepairCounter[] = [];
  const rounds = Array.from({ length: 500 }, (_, round) => round + 1);
  const opened = rounds.find((round) => {
    const pair = value === 'a new value' ? String(round) : 'same';
    repairCounters = countRepairs(repairCounters, [{ path: 'data.a', manager, pair }], round * gapMs);
    return repairCounters.some(({ retryAt }) => retryAt > 0);
  });
  expect(opened).toBe(opensAt);
});

test('an object that is deleted as fast as it is created is left absent for a while', async () => {
  const it = await created(configMap({ a: 'ours' }));
  const kinds = [];
  for (let round = 0; round <= 60; round++) {
    await it.cluster.ok('DELETE', it.path);
    kinds.push((await it.again({ now: 0 })).kind);
  }
  expect(kinds).toEqual([...Array<string>(60).fill('created'), 'contested']);
  expect((await it.again({ now: 30_000 })).kind).toBe('created');
});
