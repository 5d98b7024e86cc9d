import { afterAll, beforeAll, describe, expect, inject, test } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { seeded } from '../../support/random.ts';
import { checkEnd, checkHoldings, checkHooks, checkPrune, checkStage, checkWave } from './checkers.ts';
import { startFleet, type Fleet } from './fleet.ts';
import { Lane } from './lane.ts';
import { manifestsOf, PATHS } from './releases.ts';
import type { Seen } from './seen.ts';

let fleet: Fleet;
let good: Lane;
let bad: Lane;

beforeAll(async () => {
  fleet = await startFleet(inject('binaries'));
  [good, bad] = [new Lane(fleet, 'good', seeded(1)), new Lane(fleet, 'bad', seeded(2))];
  for (const lane of [good, bad]) await lane.begin();
  await Promise.all([good, bad].map((lane) => lane.play({ wish: { isPlain: true } })));
});
afterAll(() => fleet?.stop());

test('a good and a bad rollout keep P9, and run each hook once, under kills', { timeout: 400_000 }, async () => {
  const { tally } = fleet;
  await Promise.all([
    good.play({ wish: { manual: true }, edits: true, kills: { how: 'killed after', first: 3, every: 12, seed: 1 } }),
    bad.play({
      wish: { flaw: 'wave 0 fails', rollsBack: true },
      edits: true,
      kills: { how: 'killed before', first: 1, every: 4, seed: 2 },
    }),
  ]);
  expect(tally.violations).toEqual([]);
  expect(tally.total('faults')).toBeGreaterThan(10);
  expect(Object.fromEntries(tally.counts.get('hooks')!)).toEqual({ 'created once': 10, 'not reached': 6 });
  expect([...tally.counts.get('rollbacks')!.keys()].sort()).toEqual([
    'failed, and rolled back once',
    'finished, with none',
  ]);
  for (const outcome of ['writes to the second stage', 'writes in order of health', 'prunes after health']) {
    expect(tally.counts.get('P9')!.get(outcome)).toBeGreaterThan(0);
  }
});

// The writes go to the real servers in Tidemark's name, and the checkers see only what they see in a soak.
describe('a planted fault is caught', () => {
  async function plant(
    lane: Lane,
    cluster: 'canary' | 'prod',
    path: keyof typeof PATHS,
    name: string,
    pattern: RegExp,
  ) {
    const object = manifestsOf(lane.releases[1]!).find(({ metadata }) => metadata.name === name);
    const request = { method: 'POST', path: PATHS[path](lane.bundle), body: JSON.stringify(object) } as const;
    expect((await fleet.clusters[cluster].proxy.client.send(request)).status).toBe(201);
    return eventually(async () => {
      await lane.judge(1);
      return fleet.tally.violations.find((one) => pattern.test(one)) ?? expect.fail(`nothing matches ${pattern}`);
    });
  }

  test('P9: a bad release that reaches prod', async () => {
    expect(await plant(bad, 'prod', 'configmaps', 'only-release-2', /^P9.*which is bad/)).toContain('wave 0 fails');
  });

  test('a hook that runs again after its Job was removed', async () => {
    expect(await plant(good, 'canary', 'jobs', 'notify', /^hooks/)).toContain(
      'notify of release-2 was created 2 times',
    );
  });
});

// Each takes what the servers saw of the good rollout, and changes one thing.
describe('a checker that is given wrong data says so', () => {
  const [fine, wrong] = [{ fine: expect.any(String) }, (text: string) => ({ wrong: expect.stringContaining(text) })];
  const is = (like: Partial<Seen>) => (seen: Seen) => Object.entries(like).every(([key, value]) => seen[key] === value);
  const release = () => good.releases[1]!;
  const write = (like: Partial<Seen>) => good.log.find(is({ by: 'tidemark', release: 'release-2', ...like }))!;
  const without = (like: Partial<Seen>) => good.log.filter((seen) => !is({ release: 'release-2', ...like })(seen));

  test('P9: a stage that starts before health, its soak or its promotion', () => {
    const stage = (change = {}, log = good.log) =>
      checkStage(write({ cluster: 'prod' }), { ...release(), ...change }, log, fleet.passed);
    expect(stage()).toEqual(fine);
    for (const name of ['migrate', 'db', 'web', 'notify']) {
      expect(stage({}, without({ cluster: 'canary', name, did: 'healthy' }))).toEqual(wrong(`${name} was healthy`));
    }
    expect(stage({ promotedAt: Date.now() })).toEqual(wrong('before it was promoted'));
    expect(stage({ soakMs: 1e9 })).toEqual(wrong('of its soak'));
  });

  test.each([
    ['smoke', 'migrate'],
    ['settings', 'smoke'],
    ['web', 'db'],
    ['notify', 'web'],
  ])('P9: %s is written before %s is healthy', (name, earlier) => {
    const wave = (log: Seen[]) => checkWave(write({ cluster: 'prod', name }), release(), log);
    expect(wave(good.log)).toEqual(fine);
    expect(wave(without({ cluster: 'prod', name: earlier, did: 'healthy' }))).toEqual(wrong(`${earlier} was healthy`));
  });

  test('P9: a prune that is early, that rests on old health, or that takes what is wanted', () => {
    const deletion = good.log.find(is({ by: 'tidemark', cluster: 'prod', did: 'delete', name: 'only-release-1' }))!;
    const prune = (log: Seen[], change = {}) => checkPrune({ ...deletion, ...change }, good.releases, log);
    expect(prune(good.log)).toEqual(fine);
    for (const name of ['web', 'notify'])
      expect(prune(without({ name, did: 'healthy' }))).toEqual(wrong(`${name} was`));
    const awayAndBack = ['release-3', 'release-2'].map((to, i) => ({
      ...write({ cluster: 'prod', name: 'db' }),
      release: to,
      at: deletion.at - 0.2 + i / 10,
    }));
    expect(prune([...good.log, ...awayAndBack])).toEqual(wrong('before db was healthy'));
    expect(prune(good.log, { name: 'only-release-2' })).toEqual(wrong('which its release names'));
  });

  test('a hook that never ran, in a rollout that finished', () => {
    const log = without({ name: 'migrate' });
    expect(checkHooks(release(), true, log)).toContainEqual(wrong('pre migrate of release-2 was created 0 times'));
    expect(checkHooks(release(), false, log)).not.toContainEqual(wrong('0 times'));
  });

  test('a rollback too many or too few, a rollout that is stuck, and one with the wrong end', () => {
    const end = (wish: object, phase: string, rollbacks: number) =>
      checkEnd({ name: 'r', ...wish }, true, [
        ...Array.from({ length: rollbacks }, (_, i) => ({ number: 1 + rollbacks - i, action: 'rollback' })),
        { number: 1, action: 'apply', message: 'r', rollout: { phase, failure: { reason: 'planted' } } },
      ]);
    const flawed = { flaw: 'wave 0 fails', rollsBack: true };
    expect([end(flawed, 'Failed', 1), end({}, 'Finished', 0)]).toEqual([fine, fine]);
    for (const count of [0, 2]) expect(end(flawed, 'Failed', count)).toEqual(wrong(`rolled back ${count} times`));
    expect(end({ ...flawed, rollsBack: false }, 'Failed', 1)).toEqual(wrong('rolled back 1 times'));
    expect(end({}, 'Soaking', 0)).toEqual(wrong('is stuck'));
    expect(end({}, 'Failed', 0)).toEqual(wrong('is good, and failed'));
    expect(end(flawed, 'Finished', 0)).toEqual(wrong('finished, though'));
  });

  test("at rest: drift, another cluster's value, and an object that is missing or was not pruned", () => {
    const held = { settings: 'r south', 'only-r': 'r south', db: 'r', web: 'r' };
    expect(checkHoldings('prod', 'r', held)).toEqual(fine);
    const { db: _db, ...lacking } = held;
    for (const found of [
      { ...held, web: 'by-hand' },
      { ...held, settings: 'r north' },
      { ...held, 'only-q': '' },
      lacking,
    ]) {
      expect(checkHoldings('prod', 'r', found)).toEqual(wrong('should hold r'));
    }
  });
});
