import { once } from 'node:events';
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { ClassicLevel } from 'classic-level';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { DynamoTable } from '../../lib/aws/dynamodb.ts';
import { loopbackClient } from '../../lib/aws/loopback.ts';
import { collect } from '../../lib/common/streams.ts';
import { openDataFolder } from '../../lib/local/data-folder.ts';
import { startDatabase, TABLE_NAME, type Database } from '../../lib/local/database.ts';
import { IS_NEW, type Item, type Table } from '../../lib/store/table.ts';
import { eventually } from '../support/eventually.ts';

const scratch = mkdtempSync(join(tmpdir(), 'tidemark-database-'));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));
afterEach(() => void vi.restoreAllMocks());

/** Starts a GetItem and holds back its body. The result sends the body and returns the status. */
async function begin({ port, accessKeyId }: Database) {
  const headers = {
    authorization: `AWS4-HMAC-SHA256 Credential=${accessKeyId}/a, SignedHeaders=host, Signature=a`,
    'x-amz-date': '20260101T000000Z',
    'x-amz-target': 'DynamoDB_20120810.GetItem',
    'content-type': 'application/x-amz-json-1.0',
    expect: '100-continue',
  };
  const call = request({ host: '127.0.0.1', port, method: 'POST', headers, agent: false });
  const status = once(call, 'response').then(([reply]) => reply.resume().statusCode);
  await once(call, 'continue');
  return () => {
    call.end(JSON.stringify({ TableName: TABLE_NAME, Key: { pk: { S: 'a' }, sk: { S: 'b' } } }));
    return status;
  };
}

test('stopping answers the requests that have begun, and takes no more', async () => {
  const database = await startDatabase();
  const finishEarly = await begin(database);
  const stopped = database.stop();
  const finishLate = await begin(database);
  expect(await finishLate()).toBe(503);
  expect(await finishEarly()).toBe(200);
  await stopped;
});

test('stopping also waits for the calls that have begun, and takes no more', async () => {
  const { table, stop } = await startDatabase(join(scratch, 'stopped'));
  const early = table.put({ pk: 'a', sk: 'early' });
  const stopped = stop();
  await expect(table.put({ pk: 'a', sk: 'late' })).rejects.toThrow('the database has stopped');
  expect(await early).toBe(true);
  await stopped;
});

test('a call gets the answers and the refusals that the AWS SDK gets through the port', async () => {
  async function answersOf(table: Table) {
    const key = { pk: 'a', sk: 'é\u{1F30A}' };
    const large = Array.from({ length: 6 }, (_, n) => ({ pk: 'b', sk: `${n}`, B: Buffer.alloc(300_000, n) }));
    const steps = [
      () => table.put({ ...key, B: 'text', bytes: Buffer.from('0123').subarray(1, 3), no: false, n: 1 }, IS_NEW),
      () => table.put(key, IS_NEW),
      () => table.update(key, { add: { n: 2 }, set: { no: undefined, empty: Buffer.alloc(0) } }, { present: 'B' }),
      () => table.putMany(large),
      () => table.getMany([key, ...large]),
      () => collect(table.query({ pk: 'b', descending: true })),
      () => collect(table.query({ pk: 'a', only: ['bytes'] })),
      () => table.delete(key, { equals: ['n', 1] }),
      () => table.deleteAll({ pk: 'b' }),
      () => table.put({ ...key, bytes: Buffer.alloc(500_000) }),
      () => table.putMany([key, key]),
      () => table.get({ pk: '', sk: '' }),
    ];
    const answers = [];
    for (const step of steps) {
      answers.push(await step().catch(({ name, message, $metadata }) => [name, $metadata.httpStatusCode, message]));
    }
    return JSON.stringify(answers, (_, value) => (value?.type === 'Buffer' ? crc32(Buffer.from(value.data)) : value));
  }
  const [called, served] = [await startDatabase(), await startDatabase()];
  const client = loopbackClient(served.port, served.accessKeyId);
  const answers = await answersOf(called.table);
  expect(answers).toBe(await answersOf(new DynamoTable(client, TABLE_NAME)));
  expect(answers.match(/"ValidationException",400/g)).toHaveLength(3);
  client.destroy();
  await Promise.all([called.stop(), served.stop()]);
});

describe('a repeated query', () => {
  const key = { pk: 'a', sk: '1' };
  const read = (table: Table) => collect(table.query({ pk: 'a' }));

  test('reads LevelDB again only after a write to its partition, of any kind and from anywhere', async () => {
    const { table, port, accessKeyId, stop } = await startDatabase(join(scratch, 'repeated'));
    const client = loopbackClient(port, accessKeyId);
    const opened = vi.spyOn(ClassicLevel.prototype, 'attachResource');
    await read(table);
    opened.mockClear();
    await table.put({ pk: 'b', sk: '1' });
    expect([await read(table), opened.mock.calls]).toEqual([[], []]);
    for (const write of [
      () => table.put(key),
      () => table.update(key, { set: { n: 1 } }),
      () => table.delete(key),
      () => table.putMany([{ pk: 'b', sk: '2' }, key]),
      () => table.deleteMany([key]),
      () => new DynamoTable(client, TABLE_NAME).put(key),
    ]) {
      await write();
      expect(await read(table)).toEqual(await table.getMany([key]));
    }
    client.destroy();
    await stop();
  });

  test('is never behind a read or a write that ended before it', async () => {
    const { table, stop } = await startDatabase(join(scratch, 'raced'));
    let known = 0;
    const learn = (item?: Item) => (known = Math.max(known, Number(item?.['n'] ?? 0)));
    const repeat = async (step: () => Promise<unknown>) => {
      while (known < 100) await step();
    };
    await Promise.all([
      repeat(async () => (learn(await table.update(key, { add: { n: 1 } })), await read(table))),
      repeat(async () => learn(await table.get(key))),
      repeat(async () => {
        const atLeast = known;
        expect((await read(table))[0]?.['n'] ?? 0).toBeGreaterThanOrEqual(atLeast);
      }),
    ]);
    await stop();
  });
});

test('a query leaves no iterator open, whether it is read to its end or not', async () => {
  const opened = vi.spyOn(ClassicLevel.prototype, 'attachResource');
  const closed = vi.spyOn(ClassicLevel.prototype, 'detachResource');
  const { table, stop } = await startDatabase(join(scratch, 'iterators'));
  await table.putMany(Array.from({ length: 50 }, (_, n) => ({ pk: 'a', sk: `${n}` })));
  expect(await collect(table.query({ pk: 'a' }))).toHaveLength(50);
  expect(await collect(table.query({ pk: 'a', pageSize: 7, descending: true }))).toHaveLength(50);
  expect(await collect(table.query({ pk: 'none' }))).toEqual([]);
  expect(opened.mock.calls.length).toBeGreaterThan(9);
  await eventually(() => expect(closed.mock.calls.length).toBe(opened.mock.calls.length), { timeoutMs: 5000 });
  await stop();
});

test('every kind of write asks LevelDB to flush it, but for those that a repair waits for', async () => {
  const { table, stop } = await startDatabase(join(scratch, 'flushed'));
  const { default: binding } = await import('classic-level/binding.js');
  const spies = ['db_put', 'db_del', 'batch_do'].map((name) => vi.spyOn(binding, name));
  const key = { pk: 'bundles', sk: 'shop' };
  await table.put(key);
  await table.update(key, { set: { revision: 2 } });
  await table.delete(key);
  await table.putMany([key]);
  await table.deleteMany([key]);
  await table.put({ ...key, json: '{"pk":{"S":"log#a"}}' });
  await table.put({ pk: 'log#c#000001#pods', sk: '1' });
  await table.update({ pk: 'heads#c#000001', sk: 'pods' }, { set: { logEnd: '1' } });
  const flushes = spies.flatMap(({ mock }) => mock.calls.map((call) => call.at(-1).sync));
  // The six puts in their order, and then the two deletions.
  expect(flushes).toEqual([true, true, true, true, false, false, true, true]);
  await stop();
});

describe('a data folder', () => {
  const sound = join(scratch, 'sound');
  const itemsOf = (run: number) => [1, 2, 3].map((n) => ({ pk: 'a', sk: `${run}.${n}`, text: 'x'.repeat(15_000) }));
  let copies = 0;

  /** Opens it as `up` does, and gives the number of items. */
  async function use(dir: string, items: ReturnType<typeof itemsOf> = []) {
    const folder = await openDataFolder(dir);
    const { table, stop } = await startDatabase(folder.tablePath);
    for (const item of items) await table.put(item);
    const count = (await collect(table.query({ pk: 'a' }))).length;
    await stop();
    await folder.release();
    return count;
  }

  function copyWith(pattern: RegExp, harm: (file: string) => void, part = 'table') {
    const dir = join(scratch, `copy-${copies++}`);
    cpSync(sound, dir, { recursive: true });
    const name = readdirSync(join(dir, part)).find((one) => pattern.test(one))!;
    harm(join(dir, part, name));
    return { dir, name };
  }

  const cut = (bytes: number) => (file: string) => truncateSync(file, readFileSync(file).length - bytes);
  const overwrite = (at: number) => (file: string) => writeFileSync(file, readFileSync(file).fill(0xff, at, at + 4));
  const contents = (dir: string) => readdirSync(dir).map((name) => [name, readFileSync(join(dir, name), 'base64')]);

  // The second run turns the first one's log into a sorted table.
  beforeAll(async () => {
    for (const run of [1, 2]) await use(sound, itemsOf(run));
  });

  test.each([
    ['no CURRENT', /^CURRENT/, rmSync],
    ['an empty CURRENT', /^CURRENT/, truncateSync],
    ['no MANIFEST', /^MANIFEST/, rmSync],
    ['an empty MANIFEST', /^MANIFEST/, truncateSync],
    ['a cut MANIFEST', /^MANIFEST/, cut(5)],
    ['an overwritten MANIFEST', /^MANIFEST/, overwrite(10)],
    ['no sorted table', /\.ldb$/, rmSync],
    ['a cut sorted table', /\.ldb$/, cut(100)],
    ['no log', /\.log$/, rmSync],
    ['an overwritten log', /\.log$/, overwrite(100)],
    ['an overwritten length in the log', /\.log$/, overwrite(4)],
  ])('with %s is refused by name, and nothing is touched', async (_, pattern, harm) => {
    const { dir, name } = copyWith(pattern, (file) => harm(file));
    const before = contents(join(dir, 'table'));
    await expect(use(dir)).rejects.toThrow(new RegExp(`${name}.*Restore the data folder from a backup`));
    expect(contents(join(dir, 'table'))).toEqual(before);
  });

  test('opens after a crash in the middle of a write, and with a damaged lock', async () => {
    expect(await use(copyWith(/\.log$/, cut(100)).dir)).toBe(5);
    expect(await use(copyWith(/^MANIFEST/, cut(5), 'lock').dir)).toBe(6);
  });
});
