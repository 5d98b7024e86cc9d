import { afterAll, beforeAll, expect, test } from 'vitest';
import { collect } from '../../lib/common/streams.ts';
import { MINUTE } from '../../lib/common/time.ts';
import { GRACE, headKey } from '../../lib/history/model/head.ts';
import { changesBetween } from '../../lib/history/read/ranges.ts';
import { resolveTime } from '../../lib/history/read/version-at-time.ts';
import { openView } from '../../lib/history/read/view.ts';
import type { Table } from '../../lib/store/table.ts';
import type { BusEntry } from '../../lib/wire/bus.ts';
import { seeded, type Random } from '../support/random.ts';
import { changed, startStore, type TestStore } from '../support/store.ts';
import { entriesOf, newWorld, summary, timeOf, type World } from './world.ts';

const LAST = 90;
const KEYS = ['a/x', 'a/y', 'a-b/x', 'b/x', 'b/\u{1F600}', 'b/\uFF21', 'c/x'];

let store: TestStore;
beforeAll(async () => {
  store = await startStore();
});
afterAll(() => store.stop());

/** Writes, some too large for one event, idle periods, and deletions that share a version. */
function live({ truth }: World, random: Random) {
  for (let version = 2; version <= LAST; version++) {
    if (random.chance(0.3)) continue;
    const doomed = random.chance(0.2) ? truth.keys().filter(() => random.chance(0.4)) : [];
    for (const key of doomed) truth.delete(version, key);
    const size = random.chance(0.015) ? 200_000 : random.below(6000);
    if (doomed.length === 0) truth.write(version, random.pick(KEYS), random.bytes(size).toString('base64'));
  }
}

/** What one forwarder sends. It restarts from an earlier end now and then, and with `gaps` loses its watch. */
async function forward(world: World, random: Random, start: number, gaps: boolean) {
  const sent = await world.baseline(start);
  let ends = [start];
  for (let at = start; at < LAST;) {
    at = Math.min(LAST, at + 1 + random.below(6));
    if (gaps && random.chance(0.08)) {
      sent.push(...(await world.baseline(at)));
      ends = [at];
    }
    const from = random.chance(0.15) ? random.pick(ends.slice(-3)) : ends.at(-1)!;
    const to = Number(world.truth.between(from, at).at(-1)?.version ?? from);
    if (to > from) sent.push(...(await world.batch(from, to)));
    ends.push(to);
    if (at === LAST || random.chance(0.4)) sent.push(...(await world.heartbeat(to, at)));
  }
  return sent;
}

function jumble(entries: BusEntry[], random: Random, loss: number) {
  return entries
    .flatMap((entry, i) =>
      Array.from({ length: random.chance(loss) ? 0 : random.chance(0.2) ? 2 : 1 }, () => ({ entry, i })),
    )
    .map(({ entry, i }) => ({ entry, at: i + random.below(random.chance(0.1) ? 40 : 4) }))
    .sort((a, b) => a.at - b.at)
    .map(({ entry }) => entry);
}

/** Checks that each way of reading at `version` is either right or refused, and returns which. */
async function check(world: World, table: Table, version: number, random: Random) {
  const stream = await world.stream(table);
  if (stream === undefined) return 'future';
  const { truth } = world;

  const resolved = await resolveTime(table, stream, timeOf(version) + 1);
  if (resolved.kind === 'version')
    expect(summary(truth.at(Number(resolved.version)))).toEqual(summary(truth.at(version)));

  const upTo = Math.min(Number(stream.watermark), version + 10);
  const steps = version < upTo ? await collect(changesBetween(table, stream, `${version}`, `${upTo}`)) : [];
  const given = steps.filter((step) => step.kind === 'changes');
  const reached = Number(given.at(-1)?.reached ?? version);
  expect(summary(given.flatMap(({ changes }) => changes))).toEqual(summary(truth.between(version, reached)));

  const opened = await openView(table, stream, `${version}`);
  if (opened.kind !== 'view') return opened.kind;
  const state = truth.at(version);
  expect(summary(await entriesOf(opened.view))).toEqual(summary(state));
  const [key, prefix] = [random.pick(KEYS), random.pick(['a/', 'b/'])];
  const inRange = state.filter((entry) => entry.key.startsWith(prefix));
  expect(summary(await entriesOf(opened.view, { prefix }))).toEqual(summary(inRange));
  expect(await opened.view.count({ prefix })).toBe(inRange.length);
  expect((await opened.view.get(key))?.version).toBe(state.find((entry) => entry.key === key)?.version);
  return opened.kind;
}

async function run(seed: number, faults: { loss: number; gaps: boolean; retention: boolean }) {
  const random = seeded(seed);
  // Until an upgrade in mid-history, nothing goes to the bucket, and so every item is as the first release wrote it.
  const bucket = { ...changed(store.bucket, {}), minBytes: Infinity };
  const table = store.table(undefined, bucket);
  const world = await newWorld(table, `seed-${seed}`, faults.retention ? MINUTE / 2 : undefined);
  live(world, random);
  const [first, second] = [
    await forward(world, random, 1, faults.gaps),
    await forward(world, random, 1 + random.below(40), faults.gaps),
  ];
  const both = first.flatMap((entry, i) => [entry, ...(seed % 2 === 0 ? second.slice(i, i + 1) : [])]);
  const deliveries = jumble(both, random, faults.loss);

  let watermark = 0;
  while (deliveries.length > 0) {
    const { clock } = world.services;
    if (watermark > (seed % 3) * 25) bucket.minBytes = store.bucket.minBytes;
    clock.now = Math.max(clock.now, timeOf(watermark));
    // The floor follows the stream's time. The sweep is moved earlier, as if the grace period had passed.
    if (faults.retention && random.chance(0.2))
      await table.update(headKey(world.id), { add: { sweepAt: -GRACE } }, { present: 'sweepAt' });
    const atOnce = deliveries.splice(0, 1 + random.below(4)).map((entry) => world.deliver(entry));
    await Promise.all([...atOnce, ...(random.chance(0.3) ? [world.compact(), world.compact()] : [])]);
    const now = Number((await world.stream())?.watermark ?? 0);
    expect(now, 'the watermark never falls').toBeGreaterThanOrEqual(watermark);
    watermark = now;
    await check(world, table, Math.max(1, watermark + 2 - random.below(20)), random);
  }
  // A bookmark counts only if it arrives after its batches, and a forwarder repeats it.
  await world.deliver(first.slice(-1));

  const cold = store.table();
  const answers: string[] = [];
  for (let version = 1; version <= LAST; version++) answers.push(await check(world, cold, version, random));
  return answers;
}

test.each([1, 2])(
  'with messages repeated, reordered and overlapping, every version is read right (seed %i)',
  async (seed) => {
    expect(new Set(await run(seed, { loss: 0, gaps: false, retention: false }))).toEqual(new Set(['view']));
  },
);

// SEEDS=100 tries more.
const SEEDS = Array.from({ length: Number(process.env['SEEDS'] ?? 6) }, (_, i) => i + 4);

test.each(SEEDS)('with loss, gaps and retention too, every read is right or refused (seed %i)', async (seed) => {
  const answers = await run(seed, { loss: seed % 3 === 0 ? 0 : 0.04, gaps: true, retention: seed % 4 !== 0 });
  expect(answers).toContain('view');
  expect(answers).toContain('expired');
});

test('the checker catches a batch that leaves an event out', async () => {
  const table = store.table();
  const world = await newWorld(table, 'planted');
  for (const version of [2, 3, 4]) world.truth.write(version, `a/${version}`, 'x');
  const lossy = world.truth.changes.filter(({ version }) => version !== '3');
  await world.deliver(await world.baseline(1), await world.batch(1, 4, lossy));
  await expect(check(world, table, 4, seeded(0))).rejects.toThrow(/to deeply equal/);
});
