import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { rm } from 'node:fs/promises';
import type { RequestListener, ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DynamoTable, type SendRequest } from '../aws/dynamodb.ts';
import { ensureTable, loopbackClient } from '../aws/loopback.ts';
import { closeServer } from '../common/listen.ts';
import { SECOND } from '../common/time.ts';
import { sleep } from '../common/wait.ts';
import type { Table } from '../store/table.ts';
import { FolderBucket } from './folder-bucket.ts';
import { inProcess, refusal } from './in-process.ts';
import { dropOldBytes, openDynalite } from './open-dynalite.ts';
import { cachingQueries } from './query-cache.ts';

export const TABLE_NAME = 'tidemark';
const STOP_WAIT = 3 * SECOND;

export interface Database {
  table: Table;
  /** Reaches the server by a call, as `table` does. Other processes use `port` and `accessKeyId`. */
  send: SendRequest;
  port: number;
  accessKeyId: string;
  /** The folder of the table's bucket. */
  bucketPath: string;
  stop: () => Promise<void>;
}

/**
 * Starts dynalite, a DynamoDB server, on loopback. It keeps its data in `path`, or only until it stops if there is none.
 * The bucket is inside the table's folder, so that whoever copies or moves that folder has both.
 */
export async function startDatabase(path?: string): Promise<Database> {
  const { server, store } = await openDynalite(path);
  // dynalite does not check signatures, so the random key id serves as a password. Without it, any user of this machine
  // could write desired state.
  const accessKeyId = `dummy${randomBytes(16).toString('hex')}`;
  const [serve] = server.listeners('request') as RequestListener[];
  let serving: ServerResponse[] = [];
  let isStopping = false;
  const unanswered = (): ServerResponse[] => serving.filter(({ writableEnded }) => !writableEnded);
  server.removeAllListeners('request').on('request', (request, response) => {
    if (!request.headers.authorization?.includes(`Credential=${accessKeyId}/`)) response.writeHead(403).end();
    else if (isStopping) response.writeHead(503).end();
    else {
      serving = [...unanswered(), response];
      serve?.(request, response);
    }
  });
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');

  const { port } = server.address() as AddressInfo;
  const client = loopbackClient(port, accessKeyId);
  await ensureTable(client, TABLE_NAME);
  client.destroy();

  const direct = inProcess(store);
  let call = cachingQueries(direct);
  // The cache cannot see what is written through the port, which only tests and benchmarks use.
  server.prependOnceListener('request', () => (call = direct));
  let calls = 0;
  const send: SendRequest = async (name, input) => {
    if (isStopping) throw refusal(503, 'ServiceUnavailable', 'the database has stopped');
    calls++;
    try {
      return await call(name, input);
    } finally {
      calls--;
    }
  };
  const bucketPath = path === undefined ? join(tmpdir(), `tidemark-bucket-${randomUUID()}`) : join(path, 'bucket');
  async function stop(): Promise<void> {
    // Wait for open requests, because dynalite throws an uncatchable error if it is closed in the middle of one.
    isStopping = true;
    for (const end = Date.now() + STOP_WAIT; unanswered().length + calls > 0 && Date.now() < end;) await sleep(5);
    await closeServer(server);
    if (path === undefined) await rm(bucketPath, { recursive: true, force: true });
  }
  const table: Table = new DynamoTable(send, TABLE_NAME, new FolderBucket(bucketPath));
  table.dropOldBytes = () => dropOldBytes(store.db);
  return { table, send, port, accessKeyId, bucketPath, stop };
}
