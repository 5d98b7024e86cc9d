import type { Revision } from '../../bundles/bundles.ts';
import { readManifestFor } from '../../bundles/cluster-index.ts';
import { readManifest, readRevisionIndex, RevisionIndex, type IndexEntry } from '../../bundles/contents.ts';
import { endingsOf } from '../../bundles/endings.ts';
import { listClusters, type Cluster } from '../../clusters/clusters.ts';
import type { Ending, Notices } from '../../contract/bundles.ts';
import { identityOf } from '../../manifests/manifests.ts';
import { hasKind, hasPath } from '../../patch/ignore-match.ts';
import { parseIgnoreRule } from '../../patch/ignore.ts';
import { prepare } from '../../patch/prepare.ts';
import type { DraftRevision } from '../../reconcile/prune/count.ts';
import type { Services } from '../../store/services.ts';
import { rollbackWarnings } from './rollout-checks.ts';
import { describeUnresolved, substitutedClusters } from './values.ts';

/** A revision that is not committed yet, but whose manifests are uploaded. */
export interface StoredDraft extends DraftRevision {
  headers: readonly IndexEntry[];
  /** What was noticed while the manifests were checked. */
  warnings?: string[];
}

export async function findEndings(
  services: Services,
  draft: DraftRevision,
  current: Revision | undefined,
): Promise<Ending[]> {
  if (current === undefined) return [];
  const [{ entries }, clusters] = await Promise.all([
    readRevisionIndex(services, current),
    listClusters(services.table),
  ]);
  const headers = draft.headers.filter(({ leftOut }) => leftOut === undefined);
  return endingsOf({ ...current, headers: entries }, { ...draft.desired, headers }, clusters);
}

export async function noticesOf(
  services: Services,
  draft: StoredDraft,
  current: Revision | undefined,
): Promise<Notices> {
  const warnings = [...(draft.warnings ?? [])];
  const clusters = await substitutedClusters(services, draft.desired);
  // An apply has been refused for this already. A rollback goes ahead, so that one cluster cannot block it for all.
  const unresolved = describeUnresolved(draft.headers, clusters);
  if (unresolved !== undefined) warnings.push(unresolved);
  for (const rule of new Set(draft.desired.options.ignore)) {
    const why = await whyUnmatched(services, draft, rule, clusters);
    if (why !== undefined) warnings.push(`--ignore ${rule} matches nothing: ${why}`);
  }
  warnings.push(...(await rollbackWarnings(services, draft.desired, current)));
  const leftOut = new RevisionIndex(draft.headers).leftOut.map((one) => ({
    object: identityOf(one),
    reason: one.leftOut,
  }));
  return { ends: await findEndings(services, draft, current), leftOut, warnings };
}

async function whyUnmatched(
  services: Services,
  draft: StoredDraft,
  text: string,
  clusters: readonly Cluster[],
): Promise<string | undefined> {
  const rule = parseIgnoreRule(text);
  const ofKind = draft.headers.filter(({ kind, leftOut }) => leftOut === undefined && hasKind(rule, kind));
  if (ofKind.length === 0) return 'the bundle has no object of that kind';
  const named = ofKind.filter(({ name }) => (rule.name ?? name) === name);
  if (named.length === 0) return 'no object of that kind has that name';
  for (const entry of named) {
    if (hasPath(rule, prepare(await readManifest(services, draft.bundle, entry)))) return undefined;
    // The rule may name a key or a list element that is there only once the values are in.
    for (const cluster of entry.variables === undefined ? [] : clusters) {
      const manifest = await readManifestFor(services, draft.bundle, entry, cluster).catch(() => undefined);
      if (manifest !== undefined && hasPath(rule, prepare(manifest))) return undefined;
    }
  }
  return 'no such manifest sets that path';
}
