// Checks the timeline, the net difference and an object's history against a stream whose true history is known.
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { respond } from '../../lib/api/router.ts';
import { storeToken } from '../../lib/auth/tokens.ts';
import { collect } from '../../lib/common/streams.ts';
import { rfc3339 } from '../../lib/common/time.ts';
import { headKey } from '../../lib/history/model/head.ts';
import { snapshotAt, snapshotsFrom } from '../../lib/history/model/snapshots.ts';
import type { Table } from '../../lib/store/table.ts';
import { newWorld, API_RESOURCE, streamIn, timeOf, type World } from '../history/world.ts';
import { seeded } from '../support/random.ts';
import { meter, startStore, type TestStore } from '../support/store.ts';

const random = seeded(6);
const KEYS = ['a', 'a-b', 'b'].flatMap((namespace) => ['hot', 'x', 'y', 'z'].map((name) => `${namespace}/${name}`));
const [FIRST, LOST_FROM, LOST_TO, RELISTED, LAST] = [10, 400, 440, 700, 1000];
const STEP = 5;

let store: TestStore;
let world: World;

async function get(what: string, query: object, table: Table = world.services.table, cluster = 'model') {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  const reply = await respond(
    { ...world.services, table, now: () => timeOf(1e6) },
    {
      method: 'GET',
      segments: ['v1', 'clusters', cluster, what],
      query: new URLSearchParams(given),
      headers: { authorization: 'Bearer secret' },
      body: Buffer.alloc(0),
      deadline: Infinity,
      signal: new AbortController().signal,
    },
  );
  return JSON.parse(reply.body as string);
}

async function all(what: string, query: object) {
  const items = [];
  let next: string | undefined;
  do {
    const page = await get(what, { ...query, fields: 'full', limit: 1 + random.below(120), continue: next });
    expect(page).toHaveProperty('items');
    items.push(...page.items);
    next = page.continue;
  } while (next !== undefined);
  return items.map((item) =>
    item.type === 'gap'
      ? `gap: ${item.reason}`
      : [item.version, item.action, `${item.namespace}/${item.name}`, item.fields[0]?.old, item.fields[0]?.new].join(
          ' ',
        ),
  );
}

const valueAt = (version: number, key: string): string | undefined => {
  const last = world.truth.between(0, version).findLast((change) => change.key === key);
  return last === undefined || last.type === 'DELETED' ? undefined : JSON.parse(last.body.toString()).data.data;
};

/** What differs between two versions, as `all` prints it. */
function differences(from: number, to: number, keys: string[], version = () => `${to}`) {
  return keys.flatMap((key) => {
    const [was, is] = [valueAt(from, key), valueAt(to, key)];
    if (was === is) return [];
    const action = was === undefined ? 'created' : is === undefined ? 'deleted' : 'modified';
    return [[version(), action, key, ...(action === 'modified' ? [was, is] : ['', ''])].join(' ')];
  });
}

const SORTED = KEYS.toSorted();

function expected(from: number, to: number, keys: string[]) {
  const items: string[] = [];
  for (let version = Math.max(from, FIRST + 1); version <= to; version++) {
    const isLost = LOST_FROM < version && version <= LOST_TO;
    if (!isLost) items.push(...differences(version - 1, version, keys));
    if (version === Math.max(from, LOST_FROM) && version <= LOST_TO) items.push('gap: watch expired');
    if (version === LOST_TO) items.push(...differences(LOST_FROM, LOST_TO, keys));
  }
  return items;
}

beforeAll(async () => {
  store = await startStore();
  world = await newWorld(store.table(), 'model');
  await storeToken(world.services.table, 'secret', { name: 'v', role: 'viewer', createdAt: 0, createdBy: 'test' });
  const { truth } = world;
  for (let version = 1; version <= LAST; version++) {
    const key = random.chance(0.3) ? 'a/hot' : random.pick(KEYS);
    if (key === 'a/hot' || !truth.keys().includes(key) || random.chance(0.8)) {
      truth.write(version, key, random.bytes(300).toString('base64'));
    } else {
      // Deletions can share a version, and come in any order.
      const other = random.pick(truth.keys().filter((one) => one !== 'a/hot'));
      for (const one of new Set([key, other])) truth.delete(version, one);
    }
  }
  await world.deliver(await world.baseline(FIRST));
  for (let end = FIRST; end < LAST; end += STEP) {
    if (end === LOST_TO || end === RELISTED) await world.deliver(await world.baseline(end));
    // The batch before the second baseline comes after it, and closes what looked like a gap.
    if (end === RELISTED) await world.deliver(await world.batch(end - STEP, end));
    if ((end < LOST_FROM || end >= LOST_TO) && end !== RELISTED - STEP)
      await world.deliver(await world.batch(end, end + STEP));
    if (world.services.queued.compact.splice(0).length > 0) await world.compact();
  }
});
afterAll(() => store.stop());

const range = (from: number, to: number) => ({ since: rfc3339(timeOf(from)), until: rfc3339(timeOf(to)) });

describe('changes', () => {
  test('are all there, once and in order, for any range, filter and page size', async () => {
    expect((await collect(snapshotsFrom(world.services.table, world.id, '1'))).length).toBeGreaterThan(8);
    const ranges = [
      [0, LAST],
      [LOST_FROM + 5, LOST_FROM + 9],
      [LOST_FROM - 5, LOST_FROM + 5],
      [LOST_TO, RELISTED],
    ];
    for (let i = 0; i < 15; i++)
      ranges.push(
        [1 + FIRST + random.below(LAST - FIRST), 1 + FIRST + random.below(LAST - FIRST)].sort((a, b) => a - b),
      );
    for (const [i, [from, to]] of ranges.entries()) {
      const [namespace, name] = [i % 2 ? 'a' : undefined, i % 3 === 2 ? 'x' : undefined];
      const keys = SORTED.filter((key) => key.startsWith(namespace ? `${namespace}/` : '') && key.endsWith(name ?? ''));
      const lead = from < FIRST ? ['gap: before history'] : [];
      expect(await all('changes', { ...range(from, to), namespace, name }), `${from} to ${to}`).toEqual([
        ...lead,
        ...expected(from, to, keys),
      ]);
    }
  });

  test('net is the difference between the ends, and shows a gap only if an end is in it', async () => {
    for (const [from, to] of [
      [20, 30],
      [300, 900],
      [690, 710],
    ]) {
      expect(await all('changes', { ...range(from, to), net: true })).toEqual(differences(from - 1, to, SORTED));
    }
    expect(await all('changes', { ...range(LOST_FROM + 9, 500), net: true })).toEqual([
      'gap: watch expired',
      ...differences(LOST_FROM, 500, SORTED),
    ]);
  });

  test('each can be opened, with the object before and after', async () => {
    const { items } = await get('changes', range(LOST_FROM - 5, LOST_TO + 5));
    expect(items.some(({ inGap }) => inGap)).toBe(true);
    for (const { resource, namespace, name, epoch, version, beforeVersion } of items.filter(
      ({ type }) => type === 'change',
    )) {
      const { before, after } = await get('change', { resource, namespace, name, epoch, version, beforeVersion });
      expect([before?.data.data, after?.data.data]).toEqual(
        [beforeVersion, version].map((at) => valueAt(Number(at), `${namespace}/${name}`)),
      );
    }
  });

  test.each([
    [{}, 'since: is required'],
    [{ since: '03:00' }, 'since: must be an RFC 3339 time'],
    [{ ...range(9, 1) }, 'after its end'],
    [{ ...range(1, 9), namespaces: 'a' }, 'namespaces: is not a known field'],
    [{ ...range(1, 9), limit: 5001 }, 'limit: must be a number from 1 to 5000'],
    [{ ...range(1, 9), kind: 'nope' }, 'no resource called "nope"'],
    [{ ...range(1, 9), continue: 'e30' }, 'invalid continue token'],
  ])('%j is refused', async (query, why) => {
    expect((await get('changes', query)).message).toContain(why);
  });

  test('a continue token is refused for a different query', async () => {
    const { continue: next } = await get('changes', { ...range(20, 90), limit: 1 });
    expect((await get('changes', { ...range(20, 90), namespace: 'a', continue: next })).code).toBe(400);
  });
});

describe("an object's history", () => {
  test.each(['a/hot', 'a/x', 'a-b/y', 'b/z'])('of %s has every version, across deletions and the gap', async (key) => {
    const [namespace, name] = key.split('/');
    const start = valueAt(FIRST, key) === undefined ? [] : [`${FIRST} existing ${key}  `];
    const isUntouched = valueAt(LOST_FROM, key) !== undefined && valueAt(LOST_FROM, key) === valueAt(LOST_TO, key);
    const wanted = [...start, ...expected(FIRST, LAST, [key])].filter(
      (item) => !isUntouched || !item.startsWith('gap'),
    );
    expect(await all('history', { kind: 'cm', namespace, name })).toEqual(wanted.reverse());
  });

  test("costs no more after ten times its neighbours' churn", async () => {
    const busy = await newWorld(store.table(), 'busy');
    let end = 1;
    busy.truth.write(1, 'a/quiet', 'first');
    await busy.deliver(await busy.baseline(1));
    const churn = async (batches: number) => {
      // Both reads are made just after a snapshot, since the cost of any read grows with the log after one.
      const isAtSnapshot = async () => (await snapshotAt(busy.services.table, busy.id, `${end}`))?.version === `${end}`;
      for (let i = 0; i < batches || !(await isAtSnapshot()); i++, end += 20) {
        for (let version = end + 1; version <= end + 20; version++) {
          busy.truth.write(
            version,
            [30, 90].includes(version) ? 'a/quiet' : `a/${version % 5}`,
            random.bytes(900).toString('base64'),
          );
        }
        await busy.deliver(await busy.batch(end, end + 20));
        await busy.compact();
      }
      const client = store.client();
      const usage = meter(client);
      const { items } = await get(
        'history',
        { kind: 'cm', namespace: 'a', name: 'quiet' },
        store.table(client),
        'busy',
      );
      expect(items.map(({ version }) => version)).toEqual(['90', '30', '1']);
      return usage;
    };
    const [young, old] = [await churn(20), await churn(220)];
    expect(old.requests).toBeLessThanOrEqual(young.requests);
    expect(old.bytesRead).toBeLessThan(young.bytesRead * 1.2);
  });
});

describe('while history lags', () => {
  test('net reads what the log has, though the watermark has not passed it yet', async () => {
    const lagging = await newWorld(store.table(), 'lagging');
    const { table } = lagging.services;
    for (const version of [5, 20, 30]) lagging.truth.write(version, 'a/x', `${version}`);
    await lagging.deliver(await lagging.baseline(10), await lagging.batch(10, 20));
    const head = await table.get(headKey(lagging.id));
    await lagging.deliver(await lagging.batch(20, 30));
    await table.put(head!);
    expect(await get('changes', { ...range(15, 35), net: true }, table, 'lagging')).toMatchObject({
      items: [{ fields: [{ old: '5', new: '30' }] }],
    });
  });

  test('one warning gives each resource the time at which its own record stops', async () => {
    const { services } = await newWorld(store.table(), 'stopped');
    for (const [name, version] of Object.entries({ a: 30, b: 10, c: 20, d: 20, e: 40, f: 60, g: 50 })) {
      const stream = streamIn(services, 'stopped', { ...API_RESOURCE, name });
      await stream.deliver(await stream.baseline(version));
    }
    const [t10, t20, t30, t40, t60] = [10, 20, 30, 40, 60].map((version) => rfc3339(timeOf(version)));
    expect((await get('changes', range(100, 1000), services.table, 'stopped')).warnings).toEqual([
      `the record of b stops at ${t10}, of c, d at ${t20}, of a at ${t30}, of e at ${t40}, and of 2 more by ${t60}: see "tidemark cluster list"`,
    ]);
  });
});
