import { createHash } from 'node:crypto';
import { finished } from 'node:stream/promises';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { cacheOf } from '../../../lib/history/model/cache.ts';
import { blobPartition } from '../../../lib/store/blobs.ts';
import { startCluster, type PrivateCluster } from '../../support/cluster.ts';
import { eventually } from '../../support/eventually.ts';
import { METADATA, openRig, openWatch, withoutToken, type Rig } from './rig.ts';
import { containers } from './samples.ts';
import { hasSelectableFields, installWidgets } from './widgets.ts';

const SEED = Number(process.env.SEED ?? 7);
/** `a-b/` sorts before `a/`, and `a` is a prefix of both others. */
const NAMESPACES = ['a', 'a-b', 'ab'];
const NAMES = ['x', 'x-1', 'x.1', 'xy', 'z'];
const WRITES = 70;

const write = fc.record({
  namespace: fc.constantFrom(...NAMESPACES),
  name: fc.constantFrom(...NAMES),
  remove: fc.nat(4).map((n) => n === 0),
  labels: fc.record({ app: fc.constantFrom('web', 'db', null), rank: fc.constantFrom('1', '20', null) }),
  choice: fc.nat(2),
});
const labelSelector = fc.constantFrom(
  '',
  '',
  '',
  'app=web',
  'app!=web',
  'app',
  '!rank',
  'rank>5',
  'app in (db,web),rank notin (1)',
  'rare',
);
const KEY_FIELDS = [
  '',
  '',
  '',
  'metadata.name=x',
  'metadata.name!=x',
  'metadata.namespace=a',
  'metadata.namespace!=a,metadata.name=xy',
];

interface Subject {
  root: string;
  id: string;
  fields: string[];
  content: (choice: number) => object;
  /** The fields that a change may set, for a kind whose whole content cannot be replaced. */
  change?: (choice: number) => object;
  clusterScoped?: boolean;
}

const SUBJECTS: Subject[] = [
  {
    root: '/api/v1',
    id: 'pods',
    fields: ['spec.nodeName=n1', 'spec.nodeName!=', 'spec.hostNetwork=false,status.phase=Pending'],
    content: (choice) => ({
      spec: { containers, nodeName: ['', 'n1', 'n2'][choice], terminationGracePeriodSeconds: 0 },
    }),
    change: () => ({}),
  },
  {
    root: '/apis/example.com/v1',
    id: 'example.com/widgets',
    fields: ['spec.color=red', 'spec.color!=red', 'spec.color=', 'spec.size=9007199254740993', 'spec.shiny=true'],
    content: (choice) => ({
      apiVersion: 'example.com/v1',
      kind: 'Widget',
      spec: { color: ['red', '<blü>', null][choice], size: 2n ** 53n + BigInt(choice), shiny: choice === 2 },
    }),
  },
  {
    root: '/api/v1',
    id: 'nodes',
    clusterScoped: true,
    fields: ['spec.unschedulable=false'],
    content: (choice) => ({ spec: { unschedulable: choice === 0 } }),
  },
];

let cluster: PrivateCluster;
let rig: Rig;

beforeAll(async () => {
  cluster = await startCluster();
  await installWidgets(cluster);
  for (const name of NAMESPACES) await cluster.ok('POST', '/api/v1/namespaces', { metadata: { name } });
  rig = await openRig(cluster, ['configmaps', 'crd', ...SUBJECTS.map(({ id }) => id)]);
});

afterAll(async () => {
  await rig?.stop();
  await cluster?.stop();
});

/** Every page of a list. */
async function pagesOf(get: (path: string) => ReturnType<PrivateCluster['request']>, path: string, first: string) {
  const pages = [];
  for (let query = first; ;) {
    const { body } = await get(`${path}&${query}`);
    pages.push(withoutToken(body));
    if (!body.metadata.continue) return pages;
    query = `continue=${body.metadata.continue}`;
  }
}

const serverPages = (path: string, version: bigint | string) =>
  pagesOf((page) => cluster.request('GET', page), path, `resourceVersionMatch=Exact&resourceVersion=${version}`);

describe.each(SUBJECTS)('after random writes to $id', (subject) => {
  const pathIn = (namespace?: string) =>
    `${subject.root}${namespace && !subject.clusterScoped ? `/namespaces/${namespace}` : ''}/${subject.id.split('/').at(-1)}`;
  const keyFields = KEY_FIELDS.filter((field) => !subject.clusterScoped || !field.includes('namespace'));
  let selection: fc.Arbitrary<string>;
  let versions: bigint[];

  beforeAll(async () => {
    const selectable = subject.root === '/api/v1' || (await hasSelectableFields(cluster, 'widgets'));
    const ownFields = selectable ? subject.fields : [];
    selection = fc
      .record({
        namespace: fc.constantFrom(undefined, undefined, ...NAMESPACES),
        labelSelector,
        fieldSelector: fc.constantFrom(...keyFields, ...ownFields),
      })
      .map(({ namespace, ...selectors }) => `${pathIn(namespace)}?${new URLSearchParams(selectors).toString()}`);
    const versionNow = async () => BigInt((await cluster.ok('GET', `${pathIn()}?limit=1`)).metadata.resourceVersion);
    const start = await versionNow();
    for (const [index, { namespace, name, remove, labels, choice }] of fc
      .sample(write, { seed: SEED, numRuns: WRITES })
      .entries()) {
      const path = `${pathIn(namespace)}/${name}`;
      // These bytes do not compress, so that batches and pages reach the bucket.
      const annotations = { noise: createHash('shake256', { outputLength: 3000 }).update(`${index}`).digest('base64') };
      const given = Object.fromEntries(Object.entries(labels).filter(([, value]) => value !== null));
      const created = await cluster.request('POST', pathIn(namespace), {
        metadata: { name, labels: given, annotations },
        ...subject.content(choice),
      });
      if (index % 20 === 19) {
        await rig.reach(pathIn(), `${await versionNow()}`);
        await rig.snapshotNow(subject.id);
      }
      if (created.status === 201) continue;
      if (remove) await cluster.ok('DELETE', path);
      else
        await cluster.ok('PATCH', path, {
          metadata: { labels, annotations },
          ...(subject.change ?? subject.content)(choice),
        });
      if (index % 10 === 0) await rig.reach(pathIn(), `${await versionNow()}`);
    }
    const end = await versionNow();
    versions = Array.from({ length: Number(end - start) + 1 }, (_, i) => start + BigInt(i));
    await rig.reach(pathIn(), `${end}`);
  });

  it('the history spans several snapshots', async () => {
    await eventually(async () => expect(await rig.countSnapshots(subject.id)).toBeGreaterThan(2));
  });

  it('the whole list, and a random GET, at every version equal the exact answer of the server', async () => {
    const asks = fc.sample(write, { seed: SEED + 1, numRuns: versions.length });
    for (const [index, { namespace, name }] of asks.entries()) {
      const version = versions[index];
      const [[theirs], list, one] = await Promise.all([
        serverPages(`${pathIn()}?`, version),
        rig.get(`${pathIn()}?resourceVersionMatch=Exact&resourceVersion=${version}`),
        rig.get(`/at/${version}${pathIn(namespace)}/${name}`),
      ]);
      expect(withoutToken(list.body)).toEqual(theirs);
      const { kind, apiVersion, items } = theirs;
      const item = items.find(
        ({ metadata }) => metadata.name === name && (metadata.namespace ?? namespace) === namespace,
      );
      expect(one.body).toEqual(
        item ? { kind: kind.replace(/List$/, ''), apiVersion, ...item } : expect.objectContaining({ code: 404 }),
      );
    }
  });

  it('every page, with random selectors and sizes, equals that of the server at every version', async () => {
    const asks = fc.sample(fc.tuple(selection, fc.constantFrom(0, 1, 2, 3, 5, 15)), {
      seed: SEED,
      numRuns: versions.length,
    });
    let paged = 0;
    for (const [index, [selected, limit]] of asks.entries()) {
      const version = versions[index];
      const path = `${selected}&limit=${limit}`;
      const ours = await (index % 2
        ? pagesOf(rig.get, `/at/${version}${path}`, '')
        : pagesOf(rig.get, path, `resourceVersionMatch=Exact&resourceVersion=${version}`));
      expect(ours, `${path} at ${version}`).toEqual(await serverPages(path, version));
      paged += Number(ours.length > 1);
    }
    expect(paged).toBeGreaterThan(5);
  });

  it('a watch from any version, with random selectors, gives the events of the server', async () => {
    const asks = fc.sample(
      fc.tuple(selection, fc.constantFrom(...versions), fc.constantFrom('application/json', METADATA)),
      { seed: SEED, numRuns: 20 },
    );
    const types = await Promise.all(
      asks.map(async ([selected, version, accept]) => {
        const path = `${selected}&watch=1&resourceVersion=${version}`;
        const [ours, theirs] = await Promise.all([
          rig.watch(path, { accept }),
          openWatch(cluster.client, `${path}&timeoutSeconds=3`, { accept }),
        ]);
        await theirs.ended;
        await eventually(() => expect(ours.events.length).toBeGreaterThanOrEqual(theirs.events.length));
        ours.stop();
        expect(ours.events, `for ${path}`).toEqual(theirs.events);
        return ours.events.map(({ type }) => type);
      }),
    );
    expect(new Set(types.flat())).toEqual(new Set(['ADDED', 'MODIFIED', 'DELETED']));
  });
});

describe('a list that spans many stored pages', () => {
  const path = '/api/v1/namespaces/a/configmaps';
  let version: string;

  beforeAll(async () => {
    for (let i = 0; i < 60; i++) {
      const data = { noise: createHash('shake256', { outputLength: 60_000 }).update(`${i}`).digest('base64') };
      const metadata = { name: `big-${(i * 37) % 60}`, labels: i % 25 === 0 ? { rare: '' } : {} };
      version = (await cluster.ok('POST', path, { metadata, data })).metadata.resourceVersion;
    }
    await rig.reach(path, version);
    await rig.tidemark.idle();
    await rig.snapshotNow('configmaps');
  });

  it.each(['', 'limit=7', 'limit=60', 'limit=1&labelSelector=rare', 'limit=3&labelSelector=rare'])(
    'equals that of the server with ?%s',
    async (query) => {
      expect(await pagesOf(rig.get, `/at/${version}${path}?${query}`, '')).toEqual(
        await serverPages(`${path}?${query}`, version),
      );
    },
  );

  /** Empties the cache, and fails every read of a stored blob or of the bucket but the first few. */
  function failBlobReadsAfter(allowed: number) {
    const { table } = rig.tidemark.services;
    const query = table.query.bind(table);
    cacheOf(table).values.clear();
    const spy = vi.spyOn(table, 'query').mockImplementation((asked) => {
      if (asked.pk.startsWith(blobPartition('')) && allowed-- <= 0) throw new Error('the store is down');
      return query(asked);
    });
    const get = table.bucket.get.bind(table.bucket);
    const bucketSpy = vi
      .spyOn(table.bucket, 'get')
      .mockImplementation((...asked) =>
        allowed-- <= 0 ? Promise.reject(new Error('the store is down')) : get(...asked),
      );
    onTestFinished(() => [spy, bucketSpy].forEach((one) => one.mockRestore()));
  }

  it('is cut off short of valid JSON when the store fails midway', async () => {
    const asked = { path: `${rig.prefix}/at/${version}${path}` };
    failBlobReadsAfter(2);
    const { status, body } = await rig.tidemark.client.open(asked);
    let text = '';
    await expect(finished(body.on('data', (chunk) => (text += chunk)))).rejects.toThrow();
    expect([status, text.slice(0, 23)]).toEqual([200, '{"kind":"ConfigMapList"']);
    expect(() => JSON.parse(text)).toThrow();
  });

  it('is a 500 when the store fails at once, and an ERROR event in a watch', async () => {
    failBlobReadsAfter(0);
    expect((await rig.get(path)).status).toBe(500);
    expect(await rig.watchAll(`${path}?watch=1`)).toMatchObject([{ type: 'ERROR', object: { code: 500 } }]);
  });
});
