import * as v from 'valibot';
import { checkCovers, coversTarget, type Caller } from '../../auth/policy.ts';
import { checkCluster, seesNamespace } from '../../auth/scope.ts';
import { findBundle, targets, type Desired, type Revision } from '../../bundles/bundles.ts';
import { listClusters, requireCluster, type Cluster } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import { listSome } from '../../common/text.ts';
import { NamespaceName } from '../../common/validate.ts';
import { OptionsSchema, TargetSchema, type Target } from '../../contract/bundles.ts';
import { parseLabelSelector } from '../../kube/labels.ts';
import { describeObject, MAX_OBJECTS, objectId, type Header } from '../../manifests/manifests.ts';
import { parseIgnoreRule } from '../../patch/ignore.ts';
import type { DraftHeader } from '../../reconcile/prune/count.ts';
import { GUARDS } from './guards.ts';
import { resolveKinds, withFullKinds } from './kinds.ts';

/** `file:line`, for messages. */
export const Source = v.pipe(v.string(), v.maxLength(4096));

export const SETTINGS = {
  target: TargetSchema,
  options: v.optional(OptionsSchema, {}),
  /** For objects that have namespaces and name none. */
  namespace: v.optional(NamespaceName, 'default'),
  ...GUARDS,
  message: v.optional(v.pipe(v.string(), v.maxLength(1000, 'is longer than 1000 characters'))),
};
type Settings = v.InferOutput<v.ObjectSchema<typeof SETTINGS, undefined>>;

export function objectList<S extends v.GenericSchema>(item: S): v.GenericSchema<v.InferInput<S>[], v.InferOutput<S>[]> {
  return v.pipe(v.array(item), v.maxLength(MAX_OBJECTS, `a bundle has at most ${MAX_OBJECTS} objects`));
}

export interface Checked<T> {
  current: Revision | undefined;
  clusters: Cluster[];
  /** With the namespace that each will have. */
  objects: T[];
  desired: Omit<Desired, 'index'>;
}

/** Every reason to refuse a bundle that needs no more than its headers. It runs before any upload, and again after. */
export async function checkProposal<T extends DraftHeader & { source: string }>(
  caller: Caller,
  bundle: string,
  { target, options, namespace }: Settings,
  headers: readonly T[],
): Promise<Checked<T>> {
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

  // A kind of which no cluster has spoken may turn out to be cluster-wide, unless the token's limit rules that out.
  const confinedTo = caller.token.namespaces;
  const inNamespaces = confinedTo !== undefined || objects.every((object) => scopeOf(object) === 'namespaced');
  const namespaces = inNamespaces
    ? [...new Set(objects.flatMap((object) => object.namespace ?? []))].sort()
    : undefined;
  return {
    current,
    clusters,
    objects,
    desired: { target, options: { ...options, ignore }, objects: count, namespaces, confinedTo },
  };
}

/** How many objects are written. A bundle with none is refused, since with `--prune` it would delete everything. */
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
  if ('selector' in target) {
    if (!coversTarget(token, target)) throw new StatusError('a token that is limited to clusters must name them', 403);
    parseLabelSelector(target.selector);
    return (await listClusters(services.table)).filter((cluster) => targets(target, cluster));
  }
  for (const name of target.clusters) checkCluster(token, name);
  const clusters = await Promise.all([...new Set(target.clusters)].map((name) => requireCluster(services.table, name)));
  const recordedOnly = clusters.find(({ access }) => access.type === 'none');
  if (recordedOnly === undefined) return clusters;
  throw new StatusError(`the cluster "${recordedOnly.name}" is only recorded: Tidemark has no credentials for it`, 409);
}
