// What differs between two stored revisions. It reads no cluster, so a viewer may ask.
import { authorize, checkCovers } from '../../auth/policy.ts';
import { requireBundle, requireRevision, type Revision } from '../../bundles/bundles.ts';
import { readManifest, readRevisionIndex, type IndexEntry } from '../../bundles/contents.ts';
import type { ManifestChange, RevisionComparison } from '../../contract/bundles.ts';
import { isObject, jsonEqual, printReadableJson, type Json } from '../../kube/json.ts';
import { identityOf, objectId } from '../../manifests/manifests.ts';
import type { Services } from '../../store/services.ts';
import type { Caller } from '../caller.ts';
import { infoOf } from './commit.ts';
import { hiderFor, type ManifestHider } from './show.ts';

const PAGE_BYTES = 2 ** 20;
const PAGE_OBJECTS = 50;

interface EntryPair {
  entry: IndexEntry;
  before?: IndexEntry | undefined;
  after?: IndexEntry | undefined;
}

export async function compareRevisions(
  { services, token }: Caller,
  bundle: string,
  { from, to, start = 0 }: { from: number; to: number; start?: number | undefined },
): Promise<RevisionComparison> {
  authorize(token, 'readRevisions');
  const current = await requireBundle(services.table, bundle);
  checkCovers(token, current);
  const read = async (number: number): Promise<Revision> => {
    const revision = await requireRevision(services.table, current, number);
    checkCovers(token, revision);
    return revision;
  };
  const [older, newer] = await Promise.all([read(from), read(to)]);
  const pairs = await pairsThatMayDiffer(services, older, newer);
  const hide = await hiderFor(services.table);
  const changes: ManifestChange[] = [];
  let [end, bytes] = [start, 0];
  for (const pair of pairs.slice(start, start + PAGE_OBJECTS)) {
    const change = await changeOf(services, bundle, pair, hide);
    end++;
    if (change === undefined) continue;
    changes.push(change);
    bytes += printReadableJson(change).length;
    if (bytes > PAGE_BYTES) break;
  }
  const remaining = Math.max(0, pairs.length - end);
  return { from: infoOf(older), to: infoOf(newer), changes, remaining, next: remaining > 0 ? end : undefined };
}

/** Equal digests mean equal manifests. The reverse does not hold, since a Secret's digest is random. */
async function pairsThatMayDiffer(services: Services, older: Revision, newer: Revision): Promise<EntryPair[]> {
  const byId = async (revision: Revision): Promise<Map<string, IndexEntry>> =>
    new Map((await readRevisionIndex(services, revision)).all.map((entry) => [objectId(entry), entry]));
  const [before, after] = await Promise.all([byId(older), byId(newer)]);
  return [...new Map([...before, ...after])]
    .map(([id, entry]) => ({ entry, before: before.get(id), after: after.get(id) }))
    .filter((pair) => pair.before?.digest !== pair.after?.digest);
}

async function changeOf(
  services: Services,
  bundle: string,
  pair: EntryPair,
  hide: ManifestHider,
): Promise<ManifestChange | undefined> {
  const [old, next] = await Promise.all(
    [pair.before, pair.after].map(async (entry) => {
      if (entry === undefined) return undefined;
      const stored = await readManifest(services, bundle, entry);
      return { stored, shown: hide(stored, entry) };
    }),
  );
  const hidden = old && next ? hiddenChanges([old.stored, next.stored], [old.shown, next.shown], []) : [];
  if (old && next && hidden.length === 0 && jsonEqual(old.shown, next.shown)) return undefined;
  return { object: identityOf(pair.entry), before: old?.shown, after: next?.shown, hidden };
}

type BothSides = [before: Json | undefined, after: Json | undefined];

/**
 * Finds the fields that differ, but look the same once their values are hidden:
 *
 *   stored   {data: {a: 1, b: 2}}   {data: {a: 1, b: 3}}
 *   shown    {data: {a: *, b: *}}   {data: {a: *, b: *}}   →  data.b
 *
 * The paths come from what is shown, so they tell nothing but that the value changed. History's digests tell that too.
 */
function hiddenChanges(stored: BothSides, shown: BothSides, path: string[]): string[] {
  const [before, after] = shown;
  if (before === undefined || after === undefined || stored[0] === undefined || stored[1] === undefined) return [];
  if (jsonEqual(stored[0], stored[1])) return [];
  const keys = Object.keys(membersOf(before));
  if (keys.length === 0) return jsonEqual(before, after) ? [path.join('.')] : [];
  return keys.flatMap((key) => hiddenChanges(inside(stored, key), inside(shown, key), [...path, key]));
}

function membersOf(value: Json | undefined): object {
  return isObject(value) || Array.isArray(value) ? value : {};
}

function inside([before, after]: BothSides, key: string): BothSides {
  const member = (value: Json | undefined): Json | undefined =>
    Object.getOwnPropertyDescriptor(membersOf(value), key)?.value as Json | undefined;
  return [member(before), member(after)];
}
