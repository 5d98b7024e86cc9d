// Stores an object's last-applied state: in its record if it is small, and in a blob otherwise.
import { parseLastApplied, printLastApplied, type LastApplied } from '../apply/last-applied.ts';
import { timedId } from '../bundles/contents.ts';
import { redactedPathsIn, type Cluster } from '../clusters/clusters.ts';
import { Cache } from '../common/cache.ts';
import { isSensitive } from '../kube/sensitive.ts';
import { objectId, type Identity } from '../manifests/manifests.ts';
import { deleteBlob, getBlob, putBlob } from '../store/blobs.ts';
import type { Services } from '../store/services.ts';
import type { Table } from '../store/table.ts';
import { blobId, makeBlob, type BlobRef } from '../wire/blob.ts';
import { compress, decompress } from '../wire/format.ts';

/** Status reads every record of a bundle, so records must stay small. */
const INLINE_LENGTH = 24_000;

const texts = new Cache<{ text: string }>(32 * 2 ** 20);

export function lastAppliedOwner(cluster: string): string {
  return `memory#${cluster}`;
}

function sealContext(cluster: string, object: Identity): string {
  return `the record of ${objectId(object)} in ${cluster}`;
}

/**
 * Gives the state in the form that a record holds. That of a Secret, or of an object under a redaction rule, is
 * encrypted, since its digests could be used to guess values.
 */
export async function packLastApplied(
  services: Services,
  cluster: Cluster,
  object: Identity,
  lastApplied: LastApplied,
): Promise<StoredLastApplied> {
  const plain = printLastApplied(lastApplied);
  const text =
    isSensitive(object) || redactedPathsIn(cluster, object).length > 0
      ? await services.keyring.seal(compress(Buffer.from(plain)), sealContext(cluster.name, object))
      : plain;
  if (text.length <= INLINE_LENGTH) return { text };
  const blob = makeBlob(timedId(services.now()), Buffer.from(text));
  return { blob: await putBlob(services.table, lastAppliedOwner(cluster.name), blob) };
}

export async function readLastApplied(
  services: Services,
  cluster: string,
  record: Identity & { lastApplied?: StoredLastApplied | undefined },
): Promise<LastApplied | undefined> {
  const { lastApplied } = record;
  if (lastApplied === undefined) return undefined;
  const { text } =
    'text' in lastApplied
      ? lastApplied
      : await texts.read(`${cluster}#${blobId(lastApplied.blob)}`, async () => {
          const raw = await getBlob(services.table, lastAppliedOwner(cluster), lastApplied.blob);
          return { value: { text: raw.toString() }, size: raw.length };
        });
  // Rules come and go, so the text itself says whether it is sealed.
  if (text.startsWith('{')) return parseLastApplied(text);
  return parseLastApplied(decompress(await services.keyring.open(text, sealContext(cluster, record))).toString());
}

export async function deleteLastApplied(
  table: Table,
  cluster: string,
  lastApplied: StoredLastApplied | undefined,
): Promise<void> {
  if (lastApplied !== undefined && 'blob' in lastApplied)
    await deleteBlob(table, lastAppliedOwner(cluster), lastApplied.blob);
}

export type StoredLastApplied = { text: string } | { blob: BlobRef };
