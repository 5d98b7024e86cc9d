// Searches all that a table and its bucket hold. It shares no code with erasing, so it cannot miss the same place.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { brotliDecompressSync, constants } from 'node:zlib';
import { paginateScan, type DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { unpacked } from './unpacked.ts';

/** The bytes, and as much as can be decompressed of them. */
function formsOf(bytes: Buffer): Buffer[] {
  const start = () => brotliDecompressSync(bytes, { finishFlush: constants.BROTLI_OPERATION_FLUSH });
  const attempt = (open: () => Buffer) => {
    try {
      return [open()];
    } catch {
      return [];
    }
  };
  return [bytes, ...attempt(start), ...attempt(() => unpacked(bytes))];
}

/** Names each item, blob and file that holds the text. */
export async function placesHolding(
  text: string,
  { client, name, bucketPath }: { client: DynamoDBClient; name: string; bucketPath: string },
): Promise<string[]> {
  const stored = new Map<string, Buffer[]>();
  for await (const { Items = [] } of paginateScan({ client }, { TableName: name })) {
    for (const item of Items) {
      const [pk, sk] = [item['pk']!.S!, item['sk']!.S!];
      for (const [attribute, { S, B }] of Object.entries(item)) {
        // A scan gives the parts of a blob in order.
        const place = `${pk} ${pk.startsWith('blob#') ? sk.slice(0, sk.lastIndexOf('#')) : sk} ${attribute}`;
        stored.set(place, [...(stored.get(place) ?? []), B ? Buffer.from(B) : Buffer.from(S ?? '')]);
      }
    }
  }
  const paths = existsSync(bucketPath) ? readdirSync(bucketPath, { recursive: true, encoding: 'utf8' }) : [];
  for (const file of paths.filter((path) => path.split('/').length === 3))
    stored.set(file, [readFileSync(join(bucketPath, file))]);
  const places: string[] = [];
  for (const [place, parts] of stored) {
    if (formsOf(Buffer.concat(parts)).some((form) => form.includes(text))) places.push(place);
    // The search takes seconds, and the soak's proxies run in this process. Blocking them would make history stale.
    await setImmediate();
  }
  return places;
}
