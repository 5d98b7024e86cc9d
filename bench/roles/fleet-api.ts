// The api function over a fleet that is made of one cluster. Each message after the first gets what it has used.
import { DynamoTable } from '../../lib/aws/dynamodb.ts';
import { loopbackClient } from '../../lib/aws/loopback.ts';
import { clusterKey, type Cluster } from '../../lib/clusters/clusters.ts';
import { FolderBucket } from '../../lib/local/folder-bucket.ts';
import { startListener } from '../../lib/local/listener.ts';
import { noUsage } from '../../lib/service/clusters/cost.ts';
import { toDoc, toItem } from '../../lib/store/documents.ts';
import { Keyring } from '../../lib/store/keyring.ts';
import type { Key, Table } from '../../lib/store/table.ts';
import { meterTable } from '../support/meter.ts';
import type { Stack } from '../support/stack.ts';

export type FleetApiSettings = Stack['apiSettings'] & { clusters: number; now: number };

/** Reads the items of the cluster `live` for each of its copies. The requests are real, but nothing is stored twice. */
function withCopies(table: Table, count: number): Table {
  const real = (name: string): string => name.replace(/cluster-\d+/, 'live');
  const { bucket } = table;
  const reads: Pick<Table, 'bucket' | 'get' | 'getMany' | 'query'> = {
    bucket: { minBytes: bucket.minBytes, get: (key, range) => bucket.get(real(key), range) } as Table['bucket'],
    get: ({ pk, sk }) => table.get({ pk: real(pk), sk }).then((item) => item && { ...item, pk }),
    async getMany(keys) {
      const idOf = ({ pk, sk }: Key): string => JSON.stringify([real(pk), sk]);
      const distinct = new Map(keys.map((key) => [idOf(key), { ...key, pk: real(key.pk) }]));
      const found = new Map((await table.getMany([...distinct.values()])).map((item) => [idOf(item), item]));
      return keys.flatMap((key) => (found.has(idOf(key)) ? { ...found.get(idOf(key)), ...key } : []));
    },
    async *query(query) {
      for await (const item of table.query({ ...query, pk: real(query.pk) })) {
        for (let i = 1; query.pk === clusterKey('live').pk && i < count; i++) {
          const name = `cluster-${String(i).padStart(3, '0')}`;
          yield toItem(clusterKey(name), { ...toDoc<Cluster>(item).value, name });
        }
        yield { ...item, pk: query.pk };
      }
    },
  };
  return reads as Table;
}

async function serve({ port, accessKeyId, bucketPath, tls, clusters, now }: FleetApiSettings): Promise<void> {
  const [client, usage] = [loopbackClient(port, accessKeyId), noUsage()];
  meterTable(client, usage);
  const services = {
    table: withCopies(new DynamoTable(client, 'tidemark', new FolderBucket(bucketPath)), clusters),
    keyring: new Keyring(async () => []),
    queues: { send: () => Promise.reject(new Error('this api only reads')) },
    log: { info: () => undefined, metric: () => undefined, warn: console.error, error: console.error },
    // The clock stands still and checks are rare, so that heartbeats and checks stay fresh.
    syncEveryMs: 3_600_000,
    now: () => now,
  };
  const listener = await startListener(services, tls, { number: 0, isRequired: true });
  process.on('message', () => process.send?.(usage));
  process.send?.(listener.port);
}

process.once('disconnect', () => process.exit());
process.once('message', (settings: FleetApiSettings) => void serve(settings));
