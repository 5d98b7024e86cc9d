// The places in which a stream's entries are stored, and how a purged value is erased from each. Every step may run
// twice, or beside the same step of another worker.
import { collect } from '../../common/streams.ts';
import { padVersion } from '../../kube/version.ts';
import { blobIdOf, blobPartition, MissingBlob } from '../../store/blobs.ts';
import type { Item, Table } from '../../store/table.ts';
import { hashOf } from '../../wire/blob.ts';
import { editEntries } from '../../wire/entries.ts';
import { compressAsync, decompressAsync, decompressStart, splitCompressed } from '../../wire/format.ts';
import { folderOf, type BucketKind } from '../model/bucket.ts';
import { currentEpoch } from '../model/epochs.ts';
import type { Head } from '../model/head.ts';
import { streamName, streamPartition } from '../model/keys.ts';
import type { Mask } from '../model/mask.ts';
import { askToErase } from '../model/purges.ts';
import {
  findReplacement,
  listReplacements,
  newestWhole,
  openReplacement,
  putReplacement,
  type Replacement,
} from '../model/replacements.ts';

export interface Eraser {
  table: Table;
  head: Head;
  mask: Mask;
  /** Whether any bytes have been replaced or deleted. */
  hasErased: boolean;
}

/** The work on one stored thing. Names start with a padded version. */
export interface Erasure {
  name: string;
  erase: () => Promise<void>;
}

/** Each yields its things in order of their names, from the name `from` on. */
export const PLACES: readonly ((eraser: Eraser, from: string) => AsyncGenerator<Erasure>)[] = [
  inlineBatches,
  tableBlobs,
  (eraser, from) => bucketObjects(eraser, 'batches', from),
  (eraser, from) => bucketObjects(eraser, 'packs', from),
  replacements,
];

/** Returns the compressed bytes without the purged values, or undefined if there are none. */
async function withoutValues({ mask }: Eraser, raw: Buffer | undefined): Promise<Buffer | undefined> {
  const edited = raw && editEntries(raw, (entries) => mask.apply(entries));
  return edited && compressAsync(edited);
}

async function replace(eraser: Eraser, of: string, stored: Buffer): Promise<void> {
  eraser.hasErased = true;
  await putReplacement(eraser.table, eraser.head.id, of, eraser.mask.purges.length, stored);
}

/** The body is in the item, so a reader that has the item needs nothing else, and it can change in place. */
async function* inlineBatches(eraser: Eraser, from: string): AsyncGenerator<Erasure> {
  const { table, head } = eraser;
  const erase = async (seen: Item | undefined): Promise<void> => {
    const bytes = seen?.['bytes'];
    if (seen === undefined || !Buffer.isBuffer(bytes)) return;
    const stored = await withoutValues(eraser, await decompressAsync(bytes));
    if (stored === undefined) return;
    eraser.hasErased = true;
    const set = { bytes: stored, hash: hashOf(stored), size: stored.length };
    // The other writer may have known fewer purges. Each write hides more, so this ends.
    if (!(await table.update(seen, { set }, { equals: ['hash', String(seen['hash'])] })))
      await erase(await table.get({ pk: seen.pk, sk: seen.sk }));
  };
  for await (const item of table.query({ pk: streamPartition('log', head.id), from }))
    if (item['bytes'] !== undefined) yield { name: item.sk, erase: () => erase(item) };
}

async function* tableBlobs(eraser: Eraser, from: string): AsyncGenerator<Erasure> {
  const erasureOf = (name: string, parts: Item[]): Erasure => ({ name, erase: () => eraseBlob(eraser, name, parts) });
  let [name, parts]: [string, Item[]] = ['', []];
  for await (const part of eraser.table.query({ pk: blobPartition(streamName(eraser.head.id)), from })) {
    if (blobIdOf(part) !== name) {
      if (parts.length > 0) yield erasureOf(name, parts);
      [name, parts] = [blobIdOf(part), []];
    }
    parts.push(part);
  }
  if (parts.length > 0) yield erasureOf(name, parts);
}

async function eraseBlob(eraser: Eraser, name: string, parts: Item[]): Promise<void> {
  const { table, head } = eraser;
  const [version = '', hash] = name.split('#');
  const bytes = Buffer.concat(parts.map((part) => part['bytes']).filter((one) => Buffer.isBuffer(one)));
  if (hashOf(bytes) === hash) {
    // A forwarder's parts are stored before anything checks them, so they may be no page or batch at all.
    const stored = await withoutValues(eraser, await decompressAsync(bytes).catch(() => undefined));
    if (stored === undefined) return;
    await replace(eraser, name, stored);
  } else if ((await findReplacement(table, head.id, name)) === undefined) {
    // An index holds no value, and a compaction may be writing it just now. Its pages in the table have only one part.
    if (decompressStart(bytes).toString('utf8', 0, 2) === '[{') return;
    if (await isAwaited(eraser, version)) return askToErase(table, { ...head, eraseFrom: undefined }, version);
    // Some parts cannot be read, so they go as if the bus had lost them. If the last one is arriving just now, `ingest`
    // stores a replacement before it points to the blob: see write/whole-blobs.ts.
  }
  eraser.hasErased = true;
  await table.deleteMany(parts);
}

/** Whether the blob was begun after every purge, and the log still waits for it. That of an ended epoch waits in vain. */
async function isAwaited({ table, head, mask }: Eraser, version: string): Promise<boolean> {
  const { cluster, epoch } = head.id;
  return (
    version > padVersion(head.logEnd) &&
    mask.purges.every((purge) => purge.epoch < epoch || (purge.epoch === epoch && padVersion(purge.upTo) < version)) &&
    (await currentEpoch(table, cluster))?.epoch === epoch
  );
}

async function* bucketObjects(eraser: Eraser, kind: BucketKind, from: string): AsyncGenerator<Erasure> {
  const folder = folderOf(kind, eraser.head.id);
  const names = await collect(eraser.table.bucket.list(folder, undefined, from));
  for (const name of names.sort()) yield { name, erase: () => eraseObject(eraser, kind, `${folder}/${name}`, name) };
}

async function eraseObject(eraser: Eraser, kind: BucketKind, key: string, name: string): Promise<void> {
  const { bucket } = eraser.table;
  const [version, hash, temporary] = name.split('-');
  // In local mode a crash can leave a temporary file. If its writer is still alive, that write fails and is repeated.
  if (temporary === undefined) {
    const bytes = await bucket.get(key);
    if (bytes === undefined) return;
    if (hashOf(bytes) !== hash) throw new Error(`${key} is damaged, so nothing can be erased from it`);
    const blobs = kind === 'packs' ? splitCompressed(bytes) : [{ stored: bytes, raw: await decompressAsync(bytes) }];
    const found: { of: string; stored: Buffer; edited: Buffer | undefined }[] = [];
    for (const { stored, raw } of blobs)
      found.push({ of: `${version}#${hashOf(stored)}`, stored, edited: await withoutValues(eraser, raw) });
    if (found.every(({ edited }) => edited === undefined)) return;
    // A pack can only be deleted whole, so its other pages are replaced too.
    for (const { of, stored, edited } of found) await replace(eraser, of, edited ?? stored);
  }
  await bucket.deleteMany([key]);
}

/** The replacements that earlier purges made. */
async function* replacements(eraser: Eraser, from: string): AsyncGenerator<Erasure> {
  for await (const copies of listReplacements(eraser.table, eraser.head.id, { from })) {
    const newest = newestWhole(copies);
    if (newest !== undefined) yield { name: newest.of, erase: () => eraseReplacement(eraser, newest, copies) };
  }
}

async function eraseReplacement(eraser: Eraser, newest: Replacement, copies: readonly Replacement[]): Promise<void> {
  const { table, head, mask } = eraser;
  let kept = newest.purged;
  if (kept < mask.purges.length) {
    // If it is gone, retention has deleted it, or another worker has replaced it.
    const raw = await openReplacement(table, head.id, newest).catch((error: unknown) => {
      if (error instanceof MissingBlob) return undefined;
      throw error;
    });
    const stored = await withoutValues(eraser, raw);
    if (stored !== undefined) {
      await replace(eraser, newest.of, stored);
      kept = mask.purges.length;
    }
  }
  const older = copies.filter(({ purged }) => purged < kept).flatMap(({ parts }) => parts);
  eraser.hasErased ||= older.length > 0;
  await table.deleteMany(older);
}
