// A revision's manifests are stored in blobs. Each upload request makes one chunk of manifests. One more blob, the
// index, lists the revision's objects and the chunk that holds each. Revisions share the chunks of unchanged manifests.
import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import { Cache } from '../common/cache.ts';
import { StatusError } from '../common/errors.ts';
import { getIn, isObject, parseJson, printReadableJson, type JsonObject } from '../kube/json.ts';
import { leftOutReason, type Hook } from '../manifests/hooks.ts';
import { keepMarkOf } from '../manifests/keep-marks.ts';
import { objectId, type Header } from '../manifests/manifests.ts';
import { getBlob, putBlob } from '../store/blobs.ts';
import { toItem } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import type { Table } from '../store/table.ts';
import { blobId, makeBlob, type BlobRef } from '../wire/blob.ts';
import { compress, decompress } from '../wire/format.ts';
import { findBundle, type Desired } from './bundles.ts';

/** An object of a revision. It has no namespace if its kind is known to have none. */
export interface IndexEntry extends Header {
  /**
   * The hash of the manifest. A Secret gets a random id, because a hash would let someone test guesses at its values.
   */
  digest: string;
  /** The chunk that holds the manifest. `piece` is the stored name for a chunk. */
  piece: BlobRef;
  /** Why it is never written to a cluster: see `leftOutReason`. */
  leftOut?: string | undefined;
  /** The manifest's mark against pruning: see `keepMarkOf`. */
  keepMark?: string | undefined;
  /** Only a revision with `--rollout` has this and `hook`. The wave is absent if it is 0. */
  wave?: number | undefined;
  hook?: Hook | undefined;
  /** Set when `leftOut` and `keepMark` have been computed. The first release stored entries without them. */
  marked?: true;
  /** Set when the manifest could not be read, so `leftOut` and `keepMark` are unknown. This is never stored. */
  unread?: true;
  /** The manifest's variables. It is set only with `--substitute`, and only if that changes the manifest. */
  variables?: string[] | undefined;
  /** A digest of what those stand for in one cluster: see `readIndexFor`. This is never stored. */
  valuesDigest?: string;
}

export type HookIndexEntry = IndexEntry & { hook: Hook };
export type LeftOutIndexEntry = IndexEntry & { leftOut: string };

/** `plain` maps digests to manifests. `sealed` is the same map for the chunk's Secrets, encrypted. */
interface ManifestChunk {
  plain: JsonObject;
  sealed?: string;
}

/** This record is written before each blob of a bundle, so that cleanup can find blobs that no revision uses. */
export interface Upload {
  bundle: string;
  ref: BlobRef;
  /** The bundle's revision at the time, or 0. Only a later one can use the blob. Earlier releases did not store it. */
  after?: number;
}

export const UPLOADS = 'uploads';

export function contentsOwner(bundle: string): string {
  return `bundle#${bundle}`;
}

/** Returns a unique id that sorts by time. */
export function timedId(time: number): string {
  return `${timeKey(time)}-${randomBytes(6).toString('hex')}`;
}

export function timeKey(time: number): string {
  return String(Math.max(0, Math.floor(time))).padStart(14, '0');
}

export function timeOfId(id: string): number {
  return Number.parseInt(id, 10);
}

async function upload(services: Services, bundle: string, value: object): Promise<BlobRef> {
  const blob = makeBlob(timedId(services.now()), Buffer.from(printReadableJson(value)));
  const after = (await findBundle(services.table, bundle))?.number ?? 0;
  await services.table.put(
    toItem({ pk: UPLOADS, sk: blob.ref.version }, { bundle, ref: blob.ref, after } satisfies Upload),
  );
  return putBlob(services.table, contentsOwner(bundle), blob);
}

export async function storeIndex(services: Services, bundle: string, entries: readonly IndexEntry[]): Promise<BlobRef> {
  const marked = await pMap(entries, (entry) => withMarks(services, bundle, entry), { concurrency: 4 });
  return upload(services, bundle, marked);
}

async function withMarks(services: Services, bundle: string, entry: IndexEntry): Promise<IndexEntry> {
  const manifest = await readManifest(services, bundle, entry);
  return { ...entry, leftOut: leftOutReason(manifest), keepMark: keepMarkOf(manifest), marked: true };
}

export async function storeChunk(
  services: Services,
  bundle: string,
  plain: JsonObject,
  secrets: JsonObject,
): Promise<BlobRef> {
  const chunk: ManifestChunk = { plain };
  if (Object.keys(secrets).length > 0) {
    chunk.sealed = await services.keyring.seal(compress(Buffer.from(printReadableJson(secrets))), sealContext(bundle));
  }
  return upload(services, bundle, chunk);
}

function sealContext(bundle: string): string {
  return `the Secrets of the bundle ${bundle}`;
}

/** The objects of a revision. */
export class RevisionIndex {
  /** Every object that the revision was given, in its order. */
  readonly all: readonly IndexEntry[];
  /** The objects that are kept as their manifests say. `find` searches these and the hooks. */
  readonly entries: readonly IndexEntry[];
  /** The hooks that a rollout runs. Without `--rollout` there are none, and such manifests are among `entries`. */
  readonly hooks: readonly HookIndexEntry[];
  readonly leftOut: readonly LeftOutIndexEntry[];
  readonly hasUnread: boolean;
  readonly #byId = new Map<string, IndexEntry>();

  constructor(all: readonly IndexEntry[]) {
    this.all = all;
    const applied = all.filter((entry) => entry.leftOut === undefined);
    this.entries = applied.filter((entry) => entry.hook === undefined);
    this.hooks = applied.filter((entry): entry is HookIndexEntry => entry.hook !== undefined);
    this.leftOut = all.filter((entry): entry is LeftOutIndexEntry => entry.leftOut !== undefined);
    this.hasUnread = all.some((entry) => entry.unread);
    // Only a cluster knows for sure whether a kind is namespaced, so each entry is indexed both with and without its
    // namespace. In any one cluster, only one of the two ids exists.
    for (const entry of applied) for (const id of possibleIds(entry)) this.#byId.set(id, entry);
  }

  find(id: string): IndexEntry | undefined {
    return this.#byId.get(id);
  }
}

export function possibleIds(entry: Header): string[] {
  return [objectId({ ...entry, namespace: undefined }), objectId(entry)];
}

const indexes = new Cache<RevisionIndex>(16 * 2 ** 20);
const cachedChunks = new Cache<JsonObject>(48 * 2 ** 20);

export async function readRevisionIndex(
  services: Services,
  { bundle, index }: Pick<Desired, 'index'> & { bundle: string },
): Promise<RevisionIndex> {
  if (index === undefined) return new RevisionIndex([]);
  const key = `${bundle}#${blobId(index)}`;
  const found = await indexes.read(key, async () => {
    const raw = await getBlob(services.table, contentsOwner(bundle), index);
    const stored = JSON.parse(raw.toString()) as IndexEntry[];
    const entries = stored.every(({ marked }) => marked) ? stored : await addMarks(services, bundle, stored);
    return { value: new RevisionIndex(entries), size: raw.length };
  });
  if (found.hasUnread) indexes.values.delete(key);
  return found;
}

/**
 * Computes the marks that an index of the first release lacks. An unreadable chunk does not fail the whole index: only
 * its own objects fail, when they are applied.
 */
async function addMarks(services: Services, bundle: string, entries: readonly IndexEntry[]): Promise<IndexEntry[]> {
  const unreadable = new Set<string>();
  const mark = async (entry: IndexEntry): Promise<IndexEntry> => {
    const chunk = blobId(entry.piece);
    const marked = unreadable.has(chunk) ? undefined : await withMarks(services, bundle, entry).catch(() => undefined);
    if (marked === undefined) unreadable.add(chunk);
    return marked ?? { ...entry, unread: true };
  };
  return pMap(entries, mark, { concurrency: 4 });
}

/**
 * Lists the chunks of all of an index's manifests, including those that are left out. It decrypts nothing, because
 * `sync` calls it and cannot read the keys.
 */
export async function chunksOf(table: Table, bundle: string, index: BlobRef): Promise<BlobRef[]> {
  const stored = JSON.parse((await getBlob(table, contentsOwner(bundle), index)).toString()) as IndexEntry[];
  return stored.map(({ piece }) => piece);
}

/** Returns a chunk's manifests by digest. They come from a shared cache, so do not modify them. */
export async function readChunk(services: Services, bundle: string, ref: BlobRef): Promise<JsonObject> {
  return cachedChunks.read(`${bundle}#${blobId(ref)}`, async () => {
    const raw = await getBlob(services.table, contentsOwner(bundle), ref);
    const { plain = {}, sealed } = parseJson(raw) as Partial<ManifestChunk>;
    if (sealed === undefined) return { value: plain, size: raw.length };
    const opened = decompress(await services.keyring.open(sealed, sealContext(bundle)));
    return { value: { ...plain, ...(parseJson(opened) as JsonObject) }, size: raw.length + opened.length };
  });
}

export async function readManifest(services: Services, bundle: string, entry: IndexEntry): Promise<JsonObject> {
  const manifest = getIn(await readChunk(services, bundle, entry.piece), entry.digest);
  if (!isObject(manifest)) throw new Error(`the bundle ${bundle} is damaged: ${objectId(entry)} has no manifest`);
  // The chunk was unreadable when the index was loaded, so the caller does not know that this manifest is a hook that
  // must be left out.
  const reason = entry.unread && leftOutReason(manifest);
  if (reason) throw new StatusError(`${objectId(entry)} is left out: ${reason}`);
  return manifest;
}
