import { readable } from '../apply/outcome.ts';
import { digestKeyOf, redactedPathsIn, type Cluster } from '../clusters/clusters.ts';
import type { JsonObject } from '../kube/json.ts';
import { Redactor } from '../kube/redactor.ts';
import { objectKey, resourceId } from '../kube/resource.ts';
import { HIDDEN, isSensitive } from '../kube/sensitive.ts';
import type { Identity } from '../manifests/manifests.ts';
import { digestsFor } from '../wire/redact.ts';
import type { ReconcileContext } from './context.ts';
import type { LocatedObject } from './locate.ts';

/** Whether the object is a Secret, or a redaction rule is about it. */
export function mayHoldSensitive(cluster: Cluster, object: Identity): boolean {
  return isSensitive(object) || redactedPathsIn(cluster, object).length > 0;
}

/** Its digests are those of history, so that a diff can be compared with `changes`. */
export async function redactorFor(
  { services, cluster }: ReconcileContext,
  { identity, resource }: LocatedObject,
): Promise<Redactor | undefined> {
  const paths = redactedPathsIn(cluster, identity);
  if (paths.length === 0) return undefined;
  if (resource === undefined) return new Redactor(paths, () => HIDDEN);
  const key = objectKey(identity.namespace, identity.name);
  return new Redactor(paths, digestsFor(await digestKeyOf(services, cluster), resourceId(resource), key));
}

/** The manifest as a diff may show it. */
export async function shownManifest(
  context: ReconcileContext,
  object: LocatedObject,
  manifest: JsonObject,
): Promise<JsonObject> {
  return (await redactorFor(context, object))?.inObject(readable(manifest)) ?? readable(manifest);
}
