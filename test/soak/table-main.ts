// The table as local mode opens it, on disk. It has a process of its own, so that its memory can be measured.
import { globSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { paginateScan, type AttributeValue } from '@aws-sdk/client-dynamodb';
import { loopbackClient } from '../../lib/aws/loopback.ts';
import { startDatabase, TABLE_NAME } from '../../lib/local/database.ts';
import { heldBytes } from './footprint.ts';
import type { TableSize } from './table.ts';

process.on('disconnect', () => process.exit());
const [path = ''] = process.argv.slice(2);
const { port, accessKeyId, bucketPath } = await startDatabase(path);
const client = loopbackClient(port, accessKeyId);

async function measure(): Promise<TableSize> {
  const items: Record<string, number> = {};
  for await (const { Items = [] } of paginateScan({ client }, { TableName: TABLE_NAME, ProjectionExpression: 'pk' })) {
    for (const item of Items) items[kindOf(item['pk'])] = (items[kindOf(item['pk'])] ?? 0) + 1;
  }
  // An object in the bucket counts as an item, so that one which is never deleted shows.
  items['bucket'] = globSync('*/*/*', { cwd: bucketPath }).length;
  const sizes = readdirSync(path, { recursive: true, encoding: 'utf8' }).map(
    (name) => statSync(join(path, name), { throwIfNoEntry: false })?.size ?? 0,
  );
  return { items, disk: sizes.reduce((sum, size) => sum + size, 0), memory: await heldBytes() };
}

/** `log`, or `blob#bundle`. */
function kindOf(pk: AttributeValue | undefined): string {
  return /^(blob#)?[^#]*/.exec(pk?.S ?? '')?.[0] ?? '';
}

process.on('message', () => void measure().then((size) => process.send?.(size)));
process.send?.({ port, accessKeyId, bucketPath });
