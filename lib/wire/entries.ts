import * as v from 'valibot';
import { StatusError } from '../common/errors.ts';
import { Time, validate } from '../common/validate.ts';
import { parseJson, type JsonObject } from '../kube/json.ts';
import { apiVersionOf, type Resource } from '../kube/resource.ts';
import { VersionSchema, type Version } from '../kube/version.ts';

/** One version of one object. The fields that a LIST filters by are kept beside the body, so it need not be parsed. */
export interface Entry {
  /** `namespace/name`, or the name alone. */
  key: string;
  version: Version;
  labels: Record<string, string>;
  /** The object's JSON, as it appears in the server's LIST. */
  body: Buffer;
  /** Is true if the body has no `kind` and `apiVersion`, as is usual for list items of a built-in kind. */
  bare: boolean;
}

/** An entry in a page of a snapshot. */
export interface PageEntry extends Entry {
  /** The object's versions in the log that no key index item lists yet (see history/model/key-index.ts). */
  unindexedVersions: Version[];
}

export const CHANGE_TYPES = ['ADDED', 'MODIFIED', 'DELETED'] as const;

/** An entry in a batch. A deletion has the object's last content, at the deletion's version. */
export interface Change extends Entry {
  type: (typeof CHANGE_TYPES)[number];
  /** When the forwarder first saw it. */
  time: number;
}

export function typePrefix(resource: Resource): string {
  return `{"kind":${JSON.stringify(resource.kind)},"apiVersion":${JSON.stringify(apiVersionOf(resource))},`;
}

/** Returns the object as a GET or a watch gives it, with `kind` and `apiVersion`. */
export function typedBody(entry: Entry, resource: Resource): Buffer {
  return entry.bare ? Buffer.concat([Buffer.from(typePrefix(resource)), entry.body.subarray(1)]) : entry.body;
}

export function objectOf(entry: Entry, resource: Resource): JsonObject {
  return parseJson(typedBody(entry, resource)) as JsonObject;
}

/** Orders keys as etcd does, by their UTF-8 bytes: `a-b/x` comes before `a/x`. */
export function compareKeys(a: string, b: string): number {
  const shared = Math.min(a.length, b.length);
  for (let i = 0; i < shared; i++) {
    if (a.charCodeAt(i) !== b.charCodeAt(i)) return (a.codePointAt(i) ?? 0) - (b.codePointAt(i) ?? 0);
  }
  return a.length - b.length;
}

// A page and a batch are laid out alike: one line of JSON with a row per entry, and then the bodies end to end.
//   [["ns/a","12",{"app":"web"},true,230,…],["ns/b",…]]\n{"metadata":…}{"metadata":…}
type PackedRow<Rest extends unknown[]> = [string, Version, Record<string, string>, boolean, number, ...Rest];

function pack<E extends Entry>(entries: readonly E[], rest: (entry: E) => unknown[]): Buffer {
  const rows = entries.map((e) => [e.key, e.version, e.labels, e.bare, e.body.length, ...rest(e)]);
  return Buffer.concat([Buffer.from(`${JSON.stringify(rows)}\n`), ...entries.map(({ body }) => body)]);
}

function unpack<Rest extends unknown[], E>(raw: Buffer, build: (row: PackedRow<Rest>, body: Buffer) => E): E[] {
  let at = raw.indexOf('\n') + 1;
  const rows = JSON.parse(raw.toString('utf8', 0, at)) as PackedRow<Rest>[];
  return rows.map((row) => build(row, raw.subarray(at, (at += row[4]))));
}

export function packPage(entries: readonly PageEntry[]): Buffer {
  return pack(entries, ({ unindexedVersions }) => [unindexedVersions]);
}

export function unpackPage(raw: Buffer): PageEntry[] {
  return unpack<[Version[]], PageEntry>(raw, ([key, version, labels, bare, , unindexedVersions], body) => ({
    key,
    version,
    labels,
    bare,
    body,
    unindexedVersions,
  }));
}

export function packChanges(changes: readonly Change[]): Buffer {
  return pack(changes, ({ type, time }) => [type, time]);
}

export function unpackChanges(raw: Buffer): Change[] {
  return unpack<[Change['type'], number], Change>(raw, ([key, version, labels, bare, , type, time], body) => ({
    key,
    version,
    labels,
    bare,
    body,
    type,
    time,
  }));
}

/**
 * Rewrites a page or a batch, whichever `raw` is. It returns undefined if `edit` gives back the array that it got, or if
 * the bytes are neither, such as an index.
 */
export function editEntries(raw: Buffer, edit: <E extends Entry>(entries: E[]) => E[]): Buffer | undefined {
  let rows: (Entry & { rest: unknown[] })[];
  try {
    rows = unpack(raw, ([key, version, labels, bare, , ...rest], body) => ({ key, version, labels, bare, body, rest }));
  } catch {
    return undefined;
  }
  // A batch's row goes on with its type, and a page's with a list.
  const entries = rows.map((row) => (typeof row.rest[0] === 'string' ? { ...row, type: row.rest[0] } : row));
  const edited = edit(entries);
  return edited === entries ? undefined : pack(edited, ({ rest }) => rest);
}

const ChangeRows = v.array(
  v.strictTuple([
    v.pipe(v.string(), v.nonEmpty()),
    VersionSchema,
    v.record(v.string(), v.string()),
    v.boolean(),
    v.pipe(v.number(), v.integer(), v.minValue(2)),
    v.picklist(CHANGE_TYPES),
    Time,
  ]),
);

/** Works like `unpackChanges`, but first validates the bytes, which come from outside. */
export function checkChanges(raw: Buffer): Change[] {
  const bodiesAt = raw.indexOf('\n') + 1;
  const rows = validate(ChangeRows, parseJson(raw.subarray(0, bodiesAt)), 'the batch');
  if (rows.reduce((end, row) => end + row[4], bodiesAt) !== raw.length) {
    throw new StatusError('the batch: its rows and its bodies differ in length');
  }
  return unpackChanges(raw);
}

const PAGE_BYTES = 2 ** 20;
const PAGE_ENTRIES = 250;

/** Splits ordered entries into pages of about equal size, so that a page that outgrows the limit leaves no tiny one. */
export function cutPages<E extends Entry>(entries: readonly E[]): E[][] {
  const share = (entry: E): number => Math.max(entry.body.length / PAGE_BYTES, 1 / PAGE_ENTRIES);
  const total = entries.reduce((sum, entry) => sum + share(entry), 0);
  const perPage = total / Math.max(1, Math.round(total));
  const pages: E[][] = [];
  let filled = 0;
  for (const entry of entries) {
    if (filled + share(entry) / 2 > perPage * pages.length) pages.push([]);
    pages.at(-1)?.push(entry);
    filled += share(entry);
  }
  return pages;
}
