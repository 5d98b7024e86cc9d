// The api function in a process of its own. Each message after the first empties its caches.
import { DynamoTable } from '../../lib/aws/dynamodb.ts';
import { loopbackClient } from '../../lib/aws/loopback.ts';
import { FolderBucket } from '../../lib/local/folder-bucket.ts';
import { startListener } from '../../lib/local/listener.ts';
import { Keyring } from '../../lib/store/keyring.ts';

interface Settings {
  port: number;
  accessKeyId: string;
  bucketPath: string;
  tls: { key: string; cert: string };
}

async function serve({ port, accessKeyId, bucketPath, tls }: Settings): Promise<void> {
  const client = loopbackClient(port, accessKeyId);
  const bucket = new FolderBucket(bucketPath);
  const log = { info: () => undefined, metric: () => undefined, warn: console.error, error: console.error };
  const queues = { send: () => Promise.reject(new Error('this api only reads')) };
  const services = {
    table: new DynamoTable(client, 'tidemark', bucket),
    keyring: new Keyring(async () => []),
    queues,
    log,
    syncEveryMs: 60_000,
    now: Date.now,
  };
  const listener = await startListener(services, tls, { number: 0, isRequired: true });
  process.on('message', () => {
    services.table = new DynamoTable(client, 'tidemark', bucket);
    process.send?.('emptied');
  });
  process.send?.(listener.port);
}

process.once('disconnect', () => process.exit());
process.once('message', (settings: Settings) => void serve(settings));
