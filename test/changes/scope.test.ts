// A resource whose CRD is deleted and made again with the other scope. Each object's value says when it was made.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { respond } from '../../lib/api/router.ts';
import { storeToken } from '../../lib/auth/tokens.ts';
import { rfc3339 } from '../../lib/common/time.ts';
import { API_RESOURCE, newWorld, streamIn, timeOf, type World } from '../history/world.ts';
import { startStore, type TestStore } from '../support/store.ts';

let store: TestStore;
let world: World;

/** The first scope is recorded from 10 to 20, and the second from 30 to 40. The old objects go in the gap. */
async function record(name: string, scopes: boolean[]) {
  for (const [i, namespaced] of scopes.entries()) {
    const kind = `${name}${i}`;
    const shape = { ...API_RESOURCE, name, kind, singularName: kind, shortNames: [], namespaced, verbs: ['create'] };
    const stream = streamIn(world.services, 'c', shape);
    const [start, prefix] = [10 + 20 * i, namespaced ? 'a/' : ''];
    stream.truth.write(start, `${prefix}one`, `${name}@${start}`);
    if (namespaced) stream.truth.write(start + 1, 'b/one', 'of another namespace');
    stream.truth.write(start + 2, `${prefix}one`, `${name}@${start + 2}`);
    await stream.deliver(await stream.baseline(start), await stream.batch(start, start + 10));
    stream.truth.write(start + 11, `${prefix}last`, 'so that the times before it are recorded');
    await stream.deliver(await stream.batch(start + 10, start + 11));
  }
}

beforeAll(async () => {
  store = await startStore();
  world = await newWorld(store.table(), 'c');
  await record('widened', [true, false]);
  await record('narrowed', [false, true]);
  const made = { role: 'viewer', createdAt: 0, createdBy: 'test' } as const;
  await storeToken(world.services.table, 'all', { name: 'all', ...made });
  await storeToken(world.services.table, 'only-a', { name: 'only-a', namespaces: ['a'], ...made });
});
afterAll(() => store.stop());

async function get(path: string, token = 'all') {
  const [route, query] = path.split('?');
  const reply = await respond(
    { ...world.services, now: () => timeOf(41) },
    {
      method: 'GET',
      segments: ['v1', 'clusters', 'c', route!],
      query: new URLSearchParams(query),
      headers: { authorization: `Bearer ${token}` },
      body: Buffer.alloc(0),
      deadline: Infinity,
      signal: AbortSignal.abort(),
    },
  );
  return JSON.parse(reply.body as string);
}

/** A refusal gives its code. */
async function listed(path: string, token?: string, limit = 100) {
  const items: string[] = [];
  for (let next: string | undefined = ''; next !== undefined;) {
    const page = await get(`${path}&name=one&limit=${limit}&continue=${next}`, token);
    if (page.items === undefined) return page.code;
    for (const { type, resource, version, action, namespace = '-' } of page.items)
      if (type === 'change') items.push(`${resource} ${version} ${action} ${namespace}`);
    next = page.continue;
  }
  return items;
}

async function exported(query: string, token?: string) {
  const { objects, code } = await get(`export?${query}`, token);
  return objects?.map(({ data }) => data.data) ?? code;
}

const at = (version: number) => rfc3339(timeOf(version));

test('the changes of a namespace are those of the objects that were in it', async () => {
  const widened = ['widened 12 modified a', 'widened 30 deleted a'];
  const all = [widened[0], 'narrowed 30 created a', widened[1], 'narrowed 32 modified a'];
  expect(await listed(`changes?since=${at(11)}&namespace=a`)).toEqual(all);
  expect(await listed(`changes?since=${at(11)}`, 'only-a')).toEqual(all);
  expect(await listed(`changes?since=${at(11)}&namespace=a&kind=widened`)).toEqual(widened);
  expect(await listed(`changes?since=${at(11)}&namespace=a&kind=widened0&net=true`)).toEqual(['widened 41 deleted a']);
});

test('a kind that was in no namespace during the whole range is refused in one', async () => {
  for (const query of [`kind=widened&since=${at(31)}`, `kind=narrowed&since=${at(11)}&until=${at(15)}`]) {
    expect(await listed(`changes?${query}&namespace=a`), query).toBe(400);
    expect(await listed(`changes?${query}`, 'only-a'), query).toBe(403);
  }
});

test('history follows a name through both scopes, and a token of a namespace only through that', async () => {
  const histories = {
    widened: ['32 modified -', '30 created -', '30 deleted a', '12 modified a', '10 existing a'],
    narrowed: ['32 modified a', '30 created a', '30 deleted -', '12 modified -', '10 existing -'],
  };
  for (const [kind, items] of Object.entries(histories)) {
    const [path, all] = [`history?kind=${kind}&namespace=a`, items.map((item) => `${kind} ${item}`)];
    expect(await listed(path, 'all', 2)).toEqual(all);
    expect(await listed(path, 'only-a')).toEqual(all.filter((item) => item.endsWith(' a')));
    expect(await listed(`history?kind=${kind}&namespace=b`, 'only-a')).toBe(403);
    expect((await get(`${path}&name=one`, 'only-a')).warnings).toContainEqual(expect.stringContaining('cannot read'));
  }
});

test.each([
  ['time', at],
  ['version', String],
])('an export by %s uses the scope of then', async (_, when) => {
  for (const token of ['all', 'only-a']) {
    expect(await exported(`kind=ns&name=a&at=${when(15)}`, token)).toEqual(['widened@12']);
    expect(await exported(`kind=ns&name=a&at=${when(35)}`, token)).toEqual(['narrowed@32']);
    expect(await exported(`kind=ns&name=a&at=${when(25)}`, token)).toBe(410);
    for (const what of ['kind=widened', 'kind=widened0&name=one', 'kind=widened1&name=one'])
      expect(await exported(`${what}&namespace=a&at=${when(15)}`, token), what).toEqual(['widened@12']);
  }
  for (const what of ['kind=narrowed', 'kind=narrowed&name=one']) {
    expect(await exported(`${what}&namespace=a&at=${when(15)}`), what).toEqual(['narrowed@12']);
    expect(await exported(`${what}&namespace=a&at=${when(15)}`, 'only-a'), what).toBe(403);
  }
});

test('a time before all history is told when that starts', async () => {
  expect((await get('export?kind=widened&at=2020-01-01T00:00:00Z')).message).toContain(`: it starts at ${at(10)}`);
});
