import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { collect } from '../../lib/common/streams.ts';
import { blobPartition, getBlob, MissingBlob, putBlob, putPart } from '../../lib/store/blobs.ts';
import { changeDoc, readDoc, toItem, writeDoc } from '../../lib/store/documents.ts';
import { IS_NEW, type Table } from '../../lib/store/table.ts';
import { makeBlob, partsOf } from '../../lib/wire/blob.ts';
import { startFaultProxy, type FaultProxy, type ProxiedRequest } from '../support/fault-proxy.ts';
import { seeded } from '../support/random.ts';
import { meter, startStore, type TestStore } from '../support/store.ts';

let store: TestStore;
let proxy: FaultProxy;
let table: Table;

beforeAll(async () => {
  store = await startStore();
  proxy = await startFaultProxy({ server: `http://127.0.0.1:${store.port}` });
  table = store.table(store.client(Number(new URL(proxy.url).port)));
});
afterEach(() => proxy.liftAll());
afterAll(async () => {
  await proxy.stop();
  await store.stop();
});

const calls = (operation: string) => (request: ProxiedRequest) =>
  String(request.headers['x-amz-target']).endsWith(`.${operation}`);
const keys = (pk: string, count: number) =>
  Array.from({ length: count }, (_, n) => ({ pk, sk: String(n).padStart(4, '0') }));
const sortKeys = async (query: Parameters<Table['query']>[0]) =>
  (await collect(table.query(query))).map(({ sk }) => sk);
const awsError = (status: number, name: string) => ({
  status,
  body: { __type: `com.amazonaws.dynamodb.v20120810#${name}` },
});

describe('the table', () => {
  test('reads that are asked for together are one request, and each gets its own', async () => {
    const [a, b, absent] = keys('together', 3);
    await table.putMany([a!, b!]);
    const client = store.client();
    const [usage, own] = [meter(client), store.table(client)];
    const found = await Promise.all([own.get(a!), own.get(absent!), own.getMany([a!, b!]), own.getMany([])]);
    expect([found, usage.requests]).toEqual([[a, undefined, [a, b], []], 1]);
  });

  test('a failed condition is a result, and changes nothing', async () => {
    const key = { pk: 'conditions', sk: 'one' };
    expect([await table.put({ ...key, n: 1 }, IS_NEW), await table.put({ ...key, n: 2 }, IS_NEW)]).toEqual([
      true,
      false,
    ]);
    expect(await table.update(key, { add: { n: 5 } }, { below: ['n', 1] })).toBeUndefined();
    expect(
      await table.update(
        key,
        { add: { n: 5 }, set: { name: 'x' } },
        { any: [IS_NEW, { all: [{ present: 'n' }, { equals: ['n', 1] }] }] },
      ),
    ).toEqual({ ...key, n: 6, name: 'x' });
  });

  test('queries by prefix and range, in byte order, past the page of 1 MB', async () => {
    await table.putMany(['a#1', 'a#\u00e9', 'a$', 'b#1'].map((sk) => ({ pk: 'ranges', sk })));
    expect(await sortKeys({ pk: 'ranges', prefix: 'a#', descending: true, pageSize: 1 })).toEqual(['a#\u00e9', 'a#1']);
    expect(await sortKeys({ pk: 'ranges', from: 'a$', to: 'b#1' })).toEqual(['a$', 'b#1']);
    expect(await sortKeys({ pk: 'ranges', from: 'z', to: 'a' })).toEqual([]);
    await table.putMany(keys('large', 8).map((key) => ({ ...key, bytes: Buffer.alloc(300_000) })));
    expect(await sortKeys({ pk: 'large', only: [] })).toHaveLength(8);
  });

  test('goes on after an empty page', async () => {
    await table.putMany(keys('sparse', 3));
    proxy.inject(
      calls('Query'),
      { fail: { status: 200, body: { Items: [], LastEvaluatedKey: { pk: { S: 'sparse' }, sk: { S: '0' } } } } },
      1,
    );
    expect(await sortKeys({ pk: 'sparse' })).toHaveLength(3);
  });

  test('sends unprocessed items and keys again, but not for ever', async () => {
    const wanted = keys('unprocessed', 2);
    const marshalled = wanted.map(({ pk, sk }) => ({ pk: { S: pk }, sk: { S: sk } }));
    const writesLeft = {
      status: 200,
      body: { UnprocessedItems: { [store.name]: marshalled.map((Item) => ({ PutRequest: { Item } })) } },
    };
    proxy.inject(calls('BatchWriteItem'), { fail: writesLeft }, 2);
    proxy.inject(
      calls('BatchGetItem'),
      { fail: { status: 200, body: { UnprocessedKeys: { [store.name]: { Keys: marshalled } } } } },
      2,
    );
    await table.putMany(wanted);
    expect(await table.getMany(wanted)).toHaveLength(2);
    proxy.inject(calls('BatchWriteItem'), { fail: writesLeft });
    await expect(table.putMany(wanted)).rejects.toThrow('unprocessed');
  });

  test('waits out throttling', async () => {
    const throttled = proxy.inject(
      calls('PutItem'),
      { fail: awsError(400, 'ProvisionedThroughputExceededException') },
      1,
    );
    expect(await table.put({ pk: 'throttled', sk: 'one' })).toBe(true);
    expect(throttled.hits).toBe(1);
  });
});

describe('a document', () => {
  test('loses no change among writers at once', async () => {
    const key = { pk: 'documents', sk: 'counter' };
    await Promise.all(Array.from({ length: 6 }, () => changeDoc<number>(table, key, (count = 0) => count + 1)));
    expect((await readDoc(table, key))?.value).toBe(6);
  });

  test('is written once when the reply to its write is lost', async () => {
    const key = { pk: 'documents', sk: 'resent' };
    proxy.inject(calls('PutItem'), { fail: awsError(500, 'InternalServerError'), after: true }, 1);
    expect(await changeDoc<number>(table, key, (count = 0) => count + 1)).toBe(1);
    expect(await writeDoc(table, key, 2, { serial: 'stale' })).toBeUndefined();
  });

  test('of a later format is refused, not misread', async () => {
    const key = { pk: 'documents', sk: 'later' };
    await table.put({ ...toItem(key, {}), format: 3 });
    await expect(readDoc(table, key)).rejects.toThrow('upgrade Tidemark');
  });
});

describe('a blob', () => {
  const raw = seeded(1).bytes(1_500_000);

  test('larger than an item comes back whole', async () => {
    expect((await getBlob(table, 'whole', await putBlob(table, 'whole', makeBlob('1', raw)))).equals(raw)).toBe(true);
  });

  test('does not exist until all its parts do, and is verified', async () => {
    const blob = makeBlob('1', raw);
    const [first, ...rest] = partsOf(blob);
    for (const [n, part] of rest.entries()) await putPart(table, 'partial', blob.ref, n + 1, part);
    expect(await sortKeys({ pk: blobPartition('partial') })).toHaveLength(rest.length);
    await expect(getBlob(table, 'partial', blob.ref)).rejects.toThrow(MissingBlob);
    await putPart(table, 'partial', blob.ref, 0, Buffer.from(first!).reverse());
    await expect(getBlob(table, 'partial', blob.ref)).rejects.toThrow('damaged');
  });
});
