import { afterAll, beforeAll, expect, test } from 'vitest';
import { clusterHealth } from '../../lib/history/read/health.ts';
import { makeBlob } from '../../lib/wire/blob.ts';
import { checkChanges, packChanges } from '../../lib/wire/entries.ts';
import { compress, decompress } from '../../lib/wire/format.ts';
import { ingest, parseDelivery } from '../../lib/workers/ingest.ts';
import { newWorld, Truth, type World } from '../history/world.ts';
import { seeded, type Random } from '../support/random.ts';
import { startStore, type TestStore } from '../support/store.ts';
import { BOTH, damaged, mutated, outcomeOf } from './support.ts';

let store: TestStore;
beforeAll(async () => void (store = await startStore()));
afterAll(() => store.stop());

function fill(truth: Truth) {
  truth.write(5, 'a/old', 'old');
  truth.write(11, 'a/x', 'one');
  truth.write(12, 'a/y', 'two');
  truth.delete(13, 'a/x');
}

/** Damages the bytes, or one value in the JSON of their first line. */
function spoiled(raw: Buffer, random: Random): Buffer {
  if (random.chance(0.3)) return damaged(raw, random);
  const end = raw.includes('\n') ? raw.indexOf('\n') : raw.length;
  const line = JSON.stringify(mutated(JSON.parse(raw.toString('utf8', 0, end)), random)) ?? '';
  return Buffer.concat([Buffer.from(line), raw.subarray(end)]);
}

test('a damaged batch is refused, or its rows account for every byte of it', async () => {
  const [truth, random] = [new Truth(), seeded(1)];
  fill(truth);
  const outcomes = new Set();
  for (let n = 0; n < 3000; n++) {
    const raw = spoiled(packChanges(truth.changes), random);
    const bodies = () => Buffer.concat(checkChanges(raw).map(({ body }) => body)).toString('latin1');
    outcomes.add(await outcomeOf(() => expect(bodies()).toBe(raw.toString('latin1', raw.indexOf('\n') + 1))));
  }
  expect(outcomes).toEqual(BOTH);
});

/** A hash would catch mere damage, so the contents are packed again as a faulty forwarder would pack them. */
function corrupted(detail, random: Random) {
  if (random.chance(0.5)) return mutated(detail, random);
  const raw = spoiled(decompress(Buffer.from(detail.bytes, 'base64')), random);
  if (detail.type === 'heartbeat') return { ...detail, bytes: compress(raw).toString('base64') };
  const { ref, stored } = makeBlob(detail.ref.version, raw);
  return { ...detail, ref, bytes: stored.toString('base64') };
}

test.each([
  ['batch', (world: World) => world.batch(10, 13)],
  ['baseline', (world: World) => world.baseline(20)],
  ['heartbeat', (world: World) => world.heartbeat(10, 10)],
])('a corrupted %s is stored or refused, and the cluster can still be listed', async (type, send) => {
  const random = seeded(2);
  const outcomes = new Set();
  for (let n = 0; n < 6; n++) {
    const world = await newWorld(store.table(), `${type}-${n}`);
    fill(world.truth);
    await world.deliver(await world.baseline(10));
    const entries = await send(world);
    await world.deliver(entries.slice(0, -1));
    for (let m = 0; m < 25; m++) {
      const { Source, Detail } = random.chance(0.8) ? entries.at(-1)! : entries[0]!;
      const event = { source: Source, detail: corrupted(JSON.parse(Detail), random) };
      outcomes.add(await outcomeOf(() => ingest(world.services, parseDelivery(event))));
    }
    expect((await clusterHealth(world.services, world.id.cluster)).epoch).toMatchObject({ epoch: 1 });
  }
  expect(outcomes).toEqual(BOTH);
});
