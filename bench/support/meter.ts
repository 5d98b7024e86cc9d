import type { AttributeValue, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { noUsage, type Usage } from '../../lib/service/clusters/cost.ts';
import type { Bucket } from '../../lib/store/bucket.ts';

type Item = Record<string, AttributeValue>;

interface Exchange {
  Key?: Item;
  Item?: Item;
  Items?: Item[];
  Attributes?: Item;
  Responses?: Record<string, Item[]>;
  RequestItems?: Record<string, { PutRequest?: { Item: Item } }[]>;
}

export function usedSince(before: Usage, now: Usage, scale: number = 1): Usage {
  const used = noUsage();
  for (const name of Object.keys(used) as (keyof Usage)[]) used[name] = (now[name] - before[name]) * scale;
  return used;
}

function sizeOf(item: Item = {}): number {
  return Object.entries(item).reduce((sum, [name, { S, N, B }]) => {
    return (
      sum + name.length + (B?.length ?? (N === undefined ? Buffer.byteLength(S ?? '.') : 1 + Math.ceil(N.length / 2)))
    );
  }, 0);
}

const units = (bytes: number, unit: number): number => Math.max(1, Math.ceil(bytes / unit));

/** Counts units by DynamoDB's rules: 1 KB a write, 4 KB a consistent read, and a failed condition pays too. */
export function meterTable(client: DynamoDBClient, usage: Usage): void {
  const put = (item: Item | undefined): void => {
    usage.writeUnits += units(sizeOf(item), 1024);
    // Only these partitions grow, since items in the others are overwritten. (`trails` is the key index, and `away`
    // holds disconnects.)
    if (!/^(log|blob|snapshots|trails|away|repairs|audit)#/.test(item?.['pk']?.S ?? '')) return;
    usage.keptUnits += units(sizeOf(item), 1024);
    usage.keptBytes += sizeOf(item) + 100;
  };
  client.middlewareStack.add(
    (next, { commandName = '' }) =>
      async (args) => {
        const input = args.input as Exchange;
        usage.tableRequests++;
        // Each call of the api function looks up its token first.
        if (input.Key?.['pk']?.S === 'tokens') usage.invocations++;
        if (/^(Put|Update|Delete)Item/.test(commandName)) put(input.Item);
        if (commandName.startsWith('BatchWrite'))
          for (const one of Object.values(input.RequestItems ?? {}).flat()) put(one.PutRequest?.Item);
        const result = await next(args);
        const { Item, Items, Responses = {} } = result.output as Exchange;
        if (commandName.startsWith('GetItem')) usage.readUnits += units(sizeOf(Item), 4096);
        if (Items !== undefined)
          usage.readUnits += units(
            Items.reduce((sum, item) => sum + sizeOf(item), 0),
            4096,
          );
        for (const item of Object.values(Responses).flat()) usage.readUnits += units(sizeOf(item), 4096);
        return result;
      },
    { step: 'initialize' },
  );
}

export function meterBucket(bucket: Bucket, usage: Usage): Bucket {
  return {
    minBytes: bucket.minBytes,
    get: (key, range) => (usage.bucketGets++, bucket.get(key, range)),
    put: (key, bytes) => (usage.bucketPuts++, (usage.bucketBytes += bytes.length), bucket.put(key, bytes)),
    list: (...query) => (usage.bucketPuts++, bucket.list(...query)),
    deleteMany: (keys) => bucket.deleteMany(keys),
  };
}

/**
 * Counts a message's send, receive and delete, which are billed by 64 KB, and assumes one invocation for each message.
 */
export function meterMessage(usage: Usage, body: string): void {
  usage.queueRequests += 2 * units(body.length, 65_536) + 1;
  usage.invocations++;
}

export function meterEvent(usage: Usage, detail: string): void {
  usage.busUnits += units(detail.length, 65_536);
}
