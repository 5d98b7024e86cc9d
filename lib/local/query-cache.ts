// Answers a repeated query from memory until its partition is written. Every heartbeat and every poll of a forwarder
// lists all the streams of a cluster, which seldom change.
import { setImmediate } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import type { InputOf, OutputOf, SendRequest, TableOperation } from '../aws/dynamodb.ts';

const MAX_BYTES = 2 * 2 ** 20;
const MAX_REPLY_BYTES = 256 * 2 ** 10;
const MAX_PARTITIONS = 1000;
/** About what the objects of one attribute take. */
const ATTRIBUTE_BYTES = 64;

/** Reads stay strongly consistent only if every write to the table goes through the function that this returns. */
export function cachingQueries(send: SendRequest): SendRequest {
  // A lease stands for a time in which nothing was written to a partition. A reply is good while its lease lasts.
  const leases = new LRUCache<string, symbol>({ max: MAX_PARTITIONS });
  const replies = new LRUCache<string, { lease: symbol; reply: OutputOf<'Query'> }>({
    maxSize: MAX_BYTES,
    maxEntrySize: MAX_REPLY_BYTES,
  });
  /** The partitions of each write that has not ended. */
  const writes = new Set<(string | undefined)[]>();

  async function query(input: InputOf<'Query'>): Promise<OutputOf<'Query'>> {
    const partition = partitionRead(input);
    if (partition === undefined || [...writes].some((partitions) => partitions.includes(partition)))
      return send('Query', input);
    const lease = leases.get(partition) ?? Symbol();
    leases.set(partition, lease);
    const key = JSON.stringify(input);
    const known = replies.get(key);
    // This takes a turn of the event loop, so that a caller that polls cannot starve the write that it waits for.
    if (known?.lease === lease) return setImmediate(known.reply);
    const reply = await send('Query', input);
    replies.set(key, { lease, reply }, { size: key.length + bytesOf(reply) });
    return reply;
  }

  return async (name, input) => {
    if (name === 'Query') return query(input as InputOf<'Query'>) as never;
    const partitions = partitionsWritten(name as Exclude<TableOperation, 'Query'>, input);
    for (const partition of partitions) if (partition !== undefined) leases.delete(partition);
    writes.add(partitions);
    try {
      return await send(name, input);
    } finally {
      writes.delete(partitions);
    }
  };
}

/** `DynamoTable` names the partition first, as in `#n0 = :v1 AND …`. */
function partitionRead({
  KeyConditionExpression = '',
  ExpressionAttributeValues,
}: InputOf<'Query'>): string | undefined {
  return ExpressionAttributeValues?.[/^#\w+ = (:\w+)/.exec(KeyConditionExpression)?.[1] ?? '']?.S;
}

function partitionsWritten(name: Exclude<TableOperation, 'Query'>, input: unknown): (string | undefined)[] {
  switch (name) {
    case 'GetItem':
    case 'BatchGetItem':
      return [];
    case 'PutItem':
      return [(input as InputOf<'PutItem'>).Item?.['pk']?.S];
    case 'UpdateItem':
    case 'DeleteItem':
      return [(input as InputOf<'UpdateItem' | 'DeleteItem'>).Key?.['pk']?.S];
    case 'BatchWriteItem':
      return Object.values((input as InputOf<'BatchWriteItem'>).RequestItems ?? {})
        .flat()
        .map(({ PutRequest, DeleteRequest }) => (PutRequest?.Item ?? DeleteRequest?.Key)?.['pk']?.S);
  }
}

function bytesOf({ Items = [] }: OutputOf<'Query'>): number {
  let bytes = 0;
  for (const item of Items)
    for (const { S, B } of Object.values(item)) bytes += ATTRIBUTE_BYTES + ((S ?? B)?.length ?? 0);
  return bytes;
}
