// The rights that Tidemark needs in a cluster, as far as the caller's token may know of them.
import { covers } from '../../auth/policy.ts';
import { seesNamespace } from '../../auth/scope.ts';
import { isActiveIn, listBundles } from '../../bundles/bundles.ts';
import { readRevisionIndex } from '../../bundles/contents.ts';
import type { Cluster } from '../../clusters/clusters.ts';
import type { Options } from '../../contract/bundles.ts';
import { CRD, kindId, type Typed } from '../../manifests/manifests.ts';
import { listStampRules } from '../../stamps/rules.ts';
import type { Right } from '../../work/access-review.ts';
import type { Caller } from '../caller.ts';

/** This bounds the size of a probe, and the number of reviews. */
export const MAX_RIGHTS = 100;

function verbsFor({ observe, prune }: Options): string[] {
  return observe ? ['get'] : ['get', 'create', 'patch', ...(prune ? ['delete'] : [])];
}

/** Every delete policy deletes, with or without `--prune`. A CRD alone is never deleted as a hook. */
function hookVerbsFor(hook: Typed): string[] {
  return ['get', 'create', ...(kindId(hook) === CRD ? [] : ['delete'])];
}

/** One for each kind in each namespace. It stops at the first bundle that takes it past `MAX_RIGHTS`. */
export async function bundleRights({ services, token }: Caller, cluster: Cluster): Promise<Right[]> {
  const rights = new Map<string, Right>();
  for (const revision of await listBundles(services.table)) {
    // The rights are those in this cluster, so the token need not see the bundle's other clusters.
    const here = { target: { clusters: [cluster.name] }, namespaces: revision.namespaces };
    if (!isActiveIn(revision, cluster) || !covers(token, here)) continue;
    const { entries, hooks } = await readRevisionIndex(services, revision);
    for (const { apiVersion, kind, namespace, name, hook } of [...entries, ...hooks]) {
      const verbs = hook ? hookVerbsFor({ apiVersion, kind }) : verbsFor(revision.options);
      const key = JSON.stringify([apiVersion, kind, namespace, verbs]);
      if (!rights.has(key)) rights.set(key, { verbs, on: { apiVersion, kind }, namespace, name });
    }
    if (rights.size > MAX_RIGHTS) break;
  }
  return [...rights.values()];
}

export async function stampRights({ services, token }: Caller, cluster: Cluster): Promise<Right[]> {
  const rules = (await listStampRules(services.table, cluster.name)).map(({ value }) => value);
  return rules
    .filter(({ namespace }) => seesNamespace(token, namespace))
    .map(({ resource: id, namespace }) => {
      const slash = id.indexOf('/');
      const on = { group: id.slice(0, Math.max(slash, 0)), resource: id.slice(slash + 1) };
      return { verbs: ['patch'], on, namespace };
    });
}
