import { checkCovers, checkTarget } from '../../auth/policy.ts';
import { seesNamespace } from '../../auth/scope.ts';
import { findBundle, targets, type Desired, type Revision } from '../../bundles/bundles.ts';
import { listClusters, requireCluster, type Cluster } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import { listSome } from '../../common/text.ts';
import type { Target } from '../../contract/bundles.ts';
import { parseLabelSelector } from '../../kube/labels.ts';
import { describeObject, objectId, type Header } from '../../manifests/manifests.ts';
import { parseIgnoreRule } from '../../patch/ignore.ts';
import type { DraftHeader } from '../../reconcile/prune/count.ts';
import type { Caller } from '../caller.ts';
import { resolveKinds, withFullKinds } from './kinds.ts';
import { resolveObjectOptions } from './object-options.ts';
import type { BundleSettings } from './requests.ts';
import { checkRollout, healthRulesOf } from './rollout-checks.ts';

interface ValidatedBundle<T> {
  current: Revision | undefined;
  /** The objects, each with the namespace that it will have in a cluster. */
  objects: T[];
  desired: Omit<Desired, 'index'>;
}

/**
 * Makes every check of a bundle that needs only its objects' headers. It runs before the upload, so that a bad bundle
 * fails early, and again afterwards on the manifests that were really stored.
 */
export async function validateBundle<T extends DraftHeader & { source: string }>(
  caller: Caller,
  bundle: string,
  { target, options, namespace }: BundleSettings,
  headers: readonly T[],
): Promise<ValidatedBundle<T>> {
  const count = countApplied(bundle, headers);
  for (const rule of options.ignore) parseIgnoreRule(rule);
  const current = await findBundle(caller.services.table, bundle);
  checkCovers(caller.token, current);
  const clusters = await resolveTarget(caller, target);
  const scopeOf = await resolveKinds(caller, bundle, clusters, headers);
  const ignore = await withFullKinds(caller.services, options.ignore, clusters, headers);

  const sources = new Map<string, string>();
  const objects = headers.map((header) => {
    const scope = scopeOf(header);
    const object = { ...header, namespace: scope === 'cluster-wide' ? undefined : (header.namespace ?? namespace) };
    if (scope === 'missing') throw unknownKind(header, clusters);
    if (!seesNamespace(caller.token, object.namespace)) {
      const limit = `this token is limited to the namespaces ${caller.token.namespaces?.join(', ')}`;
      throw new StatusError(`${header.source}: ${describeObject(object)}: ${limit}`, 403);
    }
    const first = sources.get(objectId(object));
    if (first !== undefined) throw new StatusError(`${header.source}: ${describeObject(object)} is also at ${first}`);
    sources.set(objectId(object), header.source);
    return object;
  });

  const selectors = await resolveObjectOptions(caller.services, options, clusters, objects);

  // A kind that no cluster has reported may turn out to be cluster-scoped, so the revision cannot claim to stay within
  // namespaces. It can if the token is limited to namespaces, because nothing outside them will be written.
  const confinedTo = caller.token.namespaces;
  const inNamespaces = confinedTo !== undefined || objects.every((object) => scopeOf(object) === 'namespaced');
  const namespaces = inNamespaces
    ? [...new Set(objects.flatMap((object) => object.namespace ?? []))].sort()
    : undefined;
  const resolved = {
    ...options,
    ...selectors,
    ignore,
    ...(await healthRulesOf(caller.services, options, clusters, headers)),
  };
  const desired = { target, options: resolved, objects: count, namespaces, confinedTo };
  await checkRollout(caller, desired, current);
  return { current, objects, desired };
}

/** Counts the objects to apply. A bundle with none is refused, since with `--prune` it would delete everything. */
export function countApplied(bundle: string, headers: readonly DraftHeader[]): number {
  const count = headers.filter(({ leftOut }) => leftOut === undefined).length;
  if (count > 0) return count;
  const hooks = headers.length === 0 ? '' : `, only hooks that are left out (${listSome(headers.map(describeObject))})`;
  throw new StatusError(`there are no objects to apply${hooks}. To remove a bundle, run "tidemark delete ${bundle}"`);
}

function unknownKind(
  { source, kind, apiVersion }: Header & { source: string },
  clusters: readonly Cluster[],
): StatusError {
  const names = clusters.map(({ name }) => name).join(', ');
  return new StatusError(
    `${source}: unknown kind ${kind} in ${apiVersion}: it is not served by ${names}, ` +
      'and no CustomResourceDefinition in the bundle defines it',
  );
}

async function resolveTarget({ services, token }: Caller, target: Target): Promise<Cluster[]> {
  checkTarget(token, target);
  if ('selector' in target) {
    parseLabelSelector(target.selector);
    return (await listClusters(services.table)).filter((cluster) => targets(target, cluster));
  }
  const clusters = await Promise.all([...new Set(target.clusters)].map((name) => requireCluster(services.table, name)));
  const recordedOnly = clusters.find(({ access }) => access.type === 'none');
  if (recordedOnly === undefined) return clusters;
  throw new StatusError(`the cluster "${recordedOnly.name}" is only recorded: Tidemark has no credentials for it`, 409);
}
