import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import { Cache } from '../common/cache.ts';
import { StatusError } from '../common/errors.ts';
import { getIn, isObject, parseJson, printReadableJson, type JsonObject } from '../kube/json.ts';
import { leftOutReason } from '../manifests/hooks.ts';
import { keepMarkOf } from '../manifests/keep-marks.ts';
import { objectId, type Header } from '../manifests/manifests.ts';
import { getBlob, putBlob } from '../store/blobs.ts';
import { toItem } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import type { Table } from '../store/table.ts';
import { blobId, makeBlob, type BlobRef } from '../wire/blob.ts';
import { compress, decompress } from '../wire/format.ts';
import type { Desired } from './bundles.ts';

/** An object of a revision. It has no namespace if its kind is known to have none. */
export interface IndexEntry extends Header {
  /** Names the manifest's content. A Secret's is random. */
  digest: string;
  /** The blob that holds the manifest, with the others of its upload. */
  piece: BlobRef;
  /** Why it is never written to a cluster: see `leftOutReason`. */
  leftOut?: string | undefined;
  /** The manifest's mark against pruning: see `keepMarkOf`. */
  keepMark?: string | undefined;
  /** The two fields above were worked out. The first release stored entries without them. */
  marked?: true;
  /** Its manifest could not be read just now, so they are not known. Never stored. */
  unread?: true;
}

export type LeftOutIndexEntry = IndexEntry & { leftOut: string };

/** Manifests by digest. Secrets are sealed together, apart from the rest. */
interface Piece {
  plain: JsonObject;
  sealed?: string;
}

/** Noted before a bundle's blob is written, so that one that no revision came to use can be found. */
export interface Upload {
  bundle: string;
  ref: BlobRef;
}

export const UPLOADS = 'uploads';

export function contentsOwner(bundle: string): string {
  return `bundle#${bundle}`;
}

/** Unique, and sorts by time. */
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
  await services.table.put(toItem({ pk: UPLOADS, sk: blob.ref.version }, { bundle, ref: blob.ref } satisfies Upload));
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
  const piece: Piece = { plain };
  if (Object.keys(secrets).length > 0) {
    piece.sealed = await services.keyring.seal(compress(Buffer.from(printReadableJson(secrets))), sealContext(bundle));
  }
  return upload(services, bundle, piece);
}

function sealContext(bundle: string): string {
  return `the Secrets of the bundle ${bundle}`;
}

/** The objects of a revision. */
export class RevisionIndex {
  /** Every object that the revision was given, in its order. */
  readonly all: readonly IndexEntry[];
  /** Those that are applied. `find` knows only these. */
  readonly entries: readonly IndexEntry[];
  readonly leftOut: readonly LeftOutIndexEntry[];
  readonly hasUnread: boolean;
  readonly #byId = new Map<string, IndexEntry>();

  constructor(all: readonly IndexEntry[]) {
    this.all = all;
    this.entries = all.filter((entry) => entry.leftOut === undefined);
    this.leftOut = all.filter((entry): entry is LeftOutIndexEntry => entry.leftOut !== undefined);
    this.hasUnread = all.some((entry) => entry.unread);
    // Only a cluster can say for sure whether a kind has namespaces. In any one cluster, just one of the two ids is real.
    for (const entry of this.entries) for (const id of possibleIds(entry)) this.#byId.set(id, entry);
  }

  find(id: string): IndexEntry | undefined {
    return this.#byId.get(id);
  }
}

export function possibleIds(entry: Header): string[] {
  return [objectId({ ...entry, namespace: undefined }), objectId(entry)];
}

const indexes = new Cache<RevisionIndex>(16 * 2 ** 20);
const cachedPieces = new Cache<JsonObject>(48 * 2 ** 20);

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

/** For an index of the first release. A piece that cannot be read fails only its own objects, when they are applied. */
async function addMarks(services: Services, bundle: string, entries: readonly IndexEntry[]): Promise<IndexEntry[]> {
  const unreadable = new Set<string>();
  const mark = async (entry: IndexEntry): Promise<IndexEntry> => {
    const piece = blobId(entry.piece);
    const marked = unreadable.has(piece) ? undefined : await withMarks(services, bundle, entry).catch(() => undefined);
    if (marked === undefined) unreadable.add(piece);
    return marked ?? { ...entry, unread: true };
  };
  return pMap(entries, mark, { concurrency: 4 });
}

/** The blobs that hold an index's manifests, left out or not. It needs no keys, which `sync` cannot read. */
export async function chunksOf(table: Table, bundle: string, index: BlobRef): Promise<BlobRef[]> {
  const stored = JSON.parse((await getBlob(table, contentsOwner(bundle), index)).toString()) as IndexEntry[];
  return stored.map(({ piece }) => piece);
}

/** Manifests by digest. They are shared: do not change them. */
export async function readChunk(services: Services, bundle: string, ref: BlobRef): Promise<JsonObject> {
  return cachedPieces.read(`${bundle}#${blobId(ref)}`, async () => {
    const raw = await getBlob(services.table, contentsOwner(bundle), ref);
    const { plain = {}, sealed } = parseJson(raw) as Partial<Piece>;
    if (sealed === undefined) return { value: plain, size: raw.length };
    const opened = decompress(await services.keyring.open(sealed, sealContext(bundle)));
    return { value: { ...plain, ...(parseJson(opened) as JsonObject) }, size: raw.length + opened.length };
  });
}

export async function readManifest(services: Services, bundle: string, entry: IndexEntry): Promise<JsonObject> {
  const manifest = getIn(await readChunk(services, bundle, entry.piece), entry.digest);
  if (!isObject(manifest)) throw new Error(`the bundle ${bundle} is damaged: ${objectId(entry)} has no manifest`);
  // The piece has become readable since the index was read, and the caller takes this hook for an ordinary object.
  const reason = entry.unread && leftOutReason(manifest);
  if (reason) throw new StatusError(`${objectId(entry)} is left out: ${reason}`);
  return manifest;
}
