import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { DynamoTable } from '../../lib/aws/dynamodb.ts';
import { ensureTable, loopbackClient } from '../../lib/aws/loopback.ts';
import { startDatabase } from '../../lib/local/database.ts';
import { FolderBucket } from '../../lib/local/folder-bucket.ts';
import { S3_MIN_BYTES, type Bucket } from '../../lib/store/bucket.ts';
import { Keyring } from '../../lib/store/keyring.ts';
import type { QueueMessage, QueueName, Services } from '../../lib/store/services.ts';
import type { Table } from '../../lib/store/table.ts';
import { memoryLog } from './tidemark.ts';

export type TestStore = Awaited<ReturnType<typeof startStore>>;

/** A DynamoDB server with an empty table: dynalite, or the one on the loopback port in TIDEMARK_TEST_DYNAMODB_PORT. */
export async function startStore() {
  const given = process.env['TIDEMARK_TEST_DYNAMODB_PORT'];
  const own = given === undefined ? await startDatabase() : undefined;
  const { port, accessKeyId } = own ?? { port: Number(given), accessKeyId: 'dummy' };
  const name = `test-${randomBytes(6).toString('hex')}`;
  const clients: DynamoDBClient[] = [];

  /** A client of its own; `through` is the port of a proxy. */
  function client(through = port) {
    clients.push(loopbackClient(through, accessKeyId));
    return clients.at(-1)!;
  }

  const shared = client();
  await ensureTable(shared, name);
  const bucketPath = mkdtempSync(join(tmpdir(), 'tidemark-bucket-'));
  const bucket = new FolderBucket(bucketPath, S3_MIN_BYTES);
  return {
    name,
    port,
    client,
    bucket,
    bucketPath,
    /** Each has caches of its own, as a cold function has. */
    table: (via?: DynamoDBClient, through: Bucket = metered(bucket, via && usages.get(via))) =>
      new DynamoTable(via ?? own?.send ?? shared, name, through),
    async stop() {
      for (const one of clients) one.destroy();
      await own?.stop();
      rmSync(bucketPath, { recursive: true, force: true });
    },
  };
}

/** Services whose clock the test sets, and whose queues only collect. */
export function testServices(table: Table, clock = { now: Date.now() }) {
  const keys = [{ id: 'k1', secret: randomBytes(32) }];
  const queued: Record<QueueName, QueueMessage[]> = { compact: [], notify: [], reconcile: [], repair: [], sync: [] };
  const services = {
    table,
    queues: { send: async (queue, messages) => void queued[queue].push(...messages) },
    keyring: new Keyring(async () => keys),
    log: memoryLog(),
    now: () => clock.now,
    syncEveryMs: 60_000,
  } satisfies Services;
  return { ...services, queued, clock };
}

export interface Usage {
  requests: number;
  /** Of items returned, as DynamoDB counts them, near enough. */
  bytesRead: number;
}

const usages = new WeakMap<DynamoDBClient, Usage>();

function metered(bucket: Bucket, usage: Usage | undefined): Bucket {
  if (usage === undefined) return bucket;
  return changed(bucket, {
    async get(key, range) {
      const bytes = await bucket.get(key, range);
      usage.requests++;
      usage.bytesRead += bytes?.length ?? 0;
      return bytes;
    },
  });
}

/** The same bucket, but for some of its methods. */
export function changed(bucket: Bucket, methods: Partial<Bucket>): Bucket {
  return {
    minBytes: bucket.minBytes,
    get: (key, range) => bucket.get(key, range),
    put: (key, bytes) => bucket.put(key, bytes),
    list: (...query) => bucket.list(...query),
    deleteMany: (keys) => bucket.deleteMany(keys),
    ...methods,
  };
}

/** Counts what goes through a client, and what the tables that are then made with it read from their bucket. */
export function meter(client: DynamoDBClient): Usage {
  const usage = { requests: 0, bytesRead: 0 };
  usages.set(client, usage);
  client.middlewareStack.add(
    (next) => async (args) => {
      const result = await next(args);
      const { Item, Items = [], Responses = {} } = result.output as unknown as Record<string, never>;
      const values = [Item ?? [], Items, Object.values(Responses).flat()]
        .flat()
        .flatMap((item) => Object.values(item as object));
      usage.requests++;
      for (const { S, N, B } of values) usage.bytesRead += (S ?? N ?? B ?? '.').length;
      return result;
    },
    { step: 'initialize' },
  );
  return usage;
}
