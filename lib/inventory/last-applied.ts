import { timedId } from '../bundles/contents.ts';
import { Cache } from '../common/cache.ts';
import { isSecret } from '../kube/resource.ts';
import { objectId, type Identity } from '../manifests/manifests.ts';
import { deleteBlob, getBlob, putBlob } from '../store/blobs.ts';
import { deleteDoc, writeDoc, type Doc } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import type { Table } from '../store/table.ts';
import { blobId, makeBlob } from '../wire/blob.ts';
import { compress, decompress } from '../wire/format.ts';
import { recordKey, type ObjectRecord, type StoredLastApplied } from './records.ts';

/** Status reads every record of a bundle, so a larger memory goes into a blob. */
const INLINE_LENGTH = 24_000;

const texts = new Cache<{ text: string }>(32 * 2 ** 20);

export function lastAppliedOwner(cluster: string): string {
  return `memory#${cluster}`;
}

function sealContext(cluster: string, object: Identity): string {
  return `the record of ${objectId(object)} in ${cluster}`;
}

/** What the patch engine keeps of an object, ready to go into its record. A Secret's is sealed. */
export async function packLastApplied(
  services: Services,
  cluster: string,
  object: Identity,
  memory: object,
): Promise<StoredLastApplied> {
  const plain = JSON.stringify(memory);
  const text = isSecret(object)
    ? await services.keyring.seal(compress(Buffer.from(plain)), sealContext(cluster, object))
    : plain;
  if (text.length <= INLINE_LENGTH) return { text };
  const blob = makeBlob(timedId(services.now()), Buffer.from(text));
  return { blob: await putBlob(services.table, lastAppliedOwner(cluster), blob) };
}

export async function unpackLastApplied<T>(
  services: Services,
  cluster: string,
  record: ObjectRecord,
): Promise<T | undefined> {
  const { memory } = record;
  if (memory === undefined) return undefined;
  const { text } =
    'text' in memory
      ? memory
      : await texts.read(`${cluster}#${blobId(memory.blob)}`, async () => {
          const raw = await getBlob(services.table, lastAppliedOwner(cluster), memory.blob);
          return { value: { text: raw.toString() }, size: raw.length };
        });
  if (!isSecret(record)) return JSON.parse(text) as T;
  return JSON.parse(decompress(await services.keyring.open(text, sealContext(cluster, record))).toString()) as T;
}

/** Undefined if another worker wrote the record since `seen`. A blob that the record no longer needs goes. */
export async function writeRecord(
  table: Table,
  cluster: string,
  record: ObjectRecord,
  seen: Doc<ObjectRecord> | undefined,
): Promise<Doc<ObjectRecord> | undefined> {
  const written = await writeDoc(table, recordKey(cluster, objectId(record)), record, seen);
  // After a lost race the new blob stays: a resent write may have put it into the record that the winner built on.
  if (written !== undefined && seen?.value.memory !== record.memory) await dropBlob(table, cluster, seen?.value.memory);
  return written;
}

/** False if another worker wrote the record since `seen`. */
export async function deleteRecord(table: Table, cluster: string, seen: Doc<ObjectRecord>): Promise<boolean> {
  if (!(await deleteDoc(table, seen))) return false;
  await dropBlob(table, cluster, seen.value.memory);
  return true;
}

async function dropBlob(table: Table, cluster: string, memory: StoredLastApplied | undefined): Promise<void> {
  if (memory !== undefined && 'blob' in memory) await deleteBlob(table, lastAppliedOwner(cluster), memory.blob);
}
