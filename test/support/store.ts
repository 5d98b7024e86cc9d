import { randomBytes } from 'node:crypto';
import type { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { DynamoTable } from '../../lib/aws/dynamodb.ts';
import { ensureTable, loopbackClient } from '../../lib/aws/loopback.ts';
import { startDatabase } from '../../lib/local/database.ts';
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
  return {
    name,
    port,
    client,
    /** Each has caches of its own, as a cold function has. */
    table: (via?: DynamoDBClient) => new DynamoTable(via ?? own?.send ?? shared, name),
    async stop() {
      for (const one of clients) one.destroy();
      await own?.stop();
    },
  };
}

/** Services whose clock the test sets, and whose queues only collect. */
export function testServices(table: Table, clock = { now: Date.now() }) {
  const keys = [{ id: 'k1', secret: randomBytes(32) }];
  const queued: Record<QueueName, QueueMessage[]> = { compact: [], reconcile: [], repair: [], sync: [] };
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

/** Counts what goes through a client. */
export function meter(client: DynamoDBClient): Usage {
  const usage = { requests: 0, bytesRead: 0 };
  client.middlewareStack.add(
    (next) => async (args) => {
      const result = await next(args);
      const { Item, Items = [], Responses = {} } = result.output as Record<string, never>;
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
