import { authorize, checkCovers, covers } from '../../auth/policy.ts';
import { checkCluster } from '../../auth/scope.ts';
import { assignedNumber } from '../../bundles/assignment.ts';
import {
  isExpired,
  requireBundle,
  requireRevision,
  revisionsFrom,
  targets,
  type Revision,
} from '../../bundles/bundles.ts';
import { readManifest, readRevisionIndex, type IndexEntry } from '../../bundles/contents.ts';
import { listClusters, requireCluster, type Cluster } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import type { ManifestPage, RevisionPage } from '../../contract/bundles.ts';
import { isObject, printReadableJson, type JsonObject } from '../../kube/json.ts';
import { redactedPaths } from '../../kube/redaction-rules.ts';
import { Redactor } from '../../kube/redactor.ts';
import { HIDDEN, isSensitive } from '../../kube/sensitive.ts';
import { describeObject } from '../../manifests/manifests.ts';
import { substitute } from '../../manifests/substitute.ts';
import { omit } from '../../patch/prepare.ts';
import type { Table } from '../../store/table.ts';
import { ruleSetOf } from '../../wire/rule-set.ts';
import type { Caller } from '../caller.ts';
import { infoOf } from './commit.ts';
import { hideSecret } from './hide-secret.ts';

const PAGE_BYTES = 2 ** 20;
export const MAX_REVISIONS_PER_PAGE = 100;

/** Lists revisions, newest first. A scoped token sees only those that lie within its scope. */
export async function listRevisions(
  { services: { table }, token }: Caller,
  bundle: string,
  { before = Infinity, limit = MAX_REVISIONS_PER_PAGE }: { before?: number; limit?: number },
): Promise<RevisionPage> {
  authorize(token, 'readRevisions');
  const current = await requireBundle(table, bundle);
  checkCovers(token, current);
  const page: RevisionPage = { revisions: [], deleted: current.expired };
  for await (const revision of revisionsFrom(table, current, before)) {
    if (!isExpired(current, revision.number) && covers(token, revision)) page.revisions.push(infoOf(revision));
    if (page.revisions.length === limit && revision.number > 1) return { ...page, next: revision.number };
  }
  return page;
}

/** Returns a page of a revision's manifests, with Secrets' and redacted values hidden. `cluster` fills in variables. */
export async function getManifests(
  caller: Caller,
  bundle: string,
  { revision: number, cluster, from = 0 }: { revision?: number; cluster?: string; from?: number },
): Promise<ManifestPage> {
  authorize(caller.token, 'readRevisions');
  const { services } = caller;
  const { revision, forCluster } = await revisionToShow(caller, bundle, number, cluster);
  const { all: entries } = await readRevisionIndex(services, revision);
  const page: ManifestPage = { revision: revision.number, manifests: [] };
  const hide = await hiderFor(services.table);
  let bytes = 0;
  for (const entry of entries.slice(from)) {
    const stored = await readManifest(services, revision.bundle, entry);
    const object = hide(forCluster ? withValues(stored, entry, forCluster) : stored, entry);
    page.manifests.push({ object, leftOut: entry.leftOut });
    bytes += printReadableJson(object).length;
    if (bytes > PAGE_BYTES) break;
  }
  const end = from + page.manifests.length;
  if (end < entries.length) page.next = end;
  return page;
}

/** A token sees all of a revision's objects or none, since a part could be mistaken for the whole and applied. */
export async function revisionToShow(
  { services, token }: Caller,
  bundle: string,
  number: number | undefined,
  cluster: string | undefined,
): Promise<{ revision: Revision; forCluster: Cluster | undefined }> {
  const { table } = services;
  if (cluster !== undefined) checkCluster(token, cluster);
  const current = await requireBundle(table, bundle);
  checkCovers(token, current, cluster);
  // A cluster that waits for its stage is shown what it has. If it has nothing, it is shown what it will get.
  const assigned = cluster === undefined ? 0 : assignedNumber(current, await requireCluster(table, cluster));
  const revision = await requireRevision(table, current, number ?? (assigned || current.number));
  checkCovers(token, revision, cluster);
  const what = `revision ${revision.number} of the bundle "${bundle}"`;
  const forCluster = cluster === undefined ? undefined : await requireCluster(table, cluster);
  if (forCluster !== undefined && !targets(revision.target, forCluster)) {
    throw new StatusError(`${what} is not for the cluster "${cluster}"`, 404);
  }
  if (revision.action === 'delete') throw new StatusError(`${what} deleted it: pass --revision with another`, 404);
  return { revision, forCluster };
}

/** A manifest that is left out reaches no cluster, so it needs no values and is shown as it is stored. */
export function withValues(manifest: JsonObject, entry: IndexEntry, cluster: Cluster): JsonObject {
  if (entry.variables === undefined || entry.leftOut !== undefined) return manifest;
  try {
    return substitute(manifest, cluster);
  } catch (error) {
    throw error instanceof StatusError ? new StatusError(`${describeObject(entry)}: ${error.message}`, 409) : error;
  }
}

export type ManifestHider = (manifest: JsonObject, entry: IndexEntry) => JsonObject;

/**
 * Every stored manifest in a reply goes through this. It hides Secrets' values, and what any cluster redacts: labels
 * change, so a revision may have gone to a cluster that it no longer targets.
 */
export async function hiderFor(table: Table): Promise<ManifestHider> {
  const clusters = await listClusters(table);
  const { rules } = ruleSetOf([...new Set(clusters.flatMap(({ redact = [] }) => redact))]);
  return (manifest, entry) => {
    const shown = asShown(manifest, entry);
    const paths = redactedPaths(rules, entry);
    return paths.length === 0 ? shown : new Redactor(paths, () => HIDDEN).inObject(shown);
  };
}

/** Fills in the namespace that `-n` gave the object, so that applying the output again addresses the same object. */
function asShown(manifest: JsonObject, entry: IndexEntry): JsonObject {
  const { namespace } = entry;
  const given = isObject(manifest['metadata']) ? manifest['metadata'] : {};
  const metadata = namespace === undefined ? omit(given, (key) => key === 'namespace') : { ...given, namespace };
  return isSensitive(entry) ? hideSecret({ ...manifest, metadata }) : { ...manifest, metadata };
}
