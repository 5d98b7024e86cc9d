import pMap from 'p-map';
import type { Recorded } from '../apply/types.ts';
import { currentEpoch } from '../history/model/epochs.ts';
import { readStream } from '../history/model/streams.ts';
import { openLatest, latestViewOf, readLatest, type LatestView } from '../history/read/latest.ts';
import { getJson } from '../kube/client.ts';
import { getIn, listIn, parseJson, textIn, type Json } from '../kube/json.ts';
import { objectKey, resourceId, resourcePath, splitApiVersion, type Resource } from '../kube/resource.ts';
import { isRedacted, isRedactedWhole } from '../kube/sensitive.ts';
import type { Identity } from '../manifests/manifests.ts';
import type { Services } from '../store/services.ts';
import type { ReconcileContext } from './context.ts';
import type { LocatedObject } from './locate.ts';
import { CONCURRENCY } from './order.ts';

/** History's copy of an object, and the epoch that its resourceVersion belongs to. */
export interface RecordedCopy {
  recorded: Recorded;
  epoch: number;
}

/** Looks objects up in history, with one view for each resource and no request to the cluster. */
export async function readRecorded(
  { services, cluster }: ReconcileContext,
  objects: readonly LocatedObject[],
  opened?: { resource: Resource; view: LatestView },
): Promise<(object: LocatedObject) => Promise<RecordedCopy>> {
  const resources = new Set(objects.flatMap(({ resource }) => resource ?? []));
  const open = async (resource: Resource): Promise<[Resource, LatestView]> => [
    resource,
    opened && resourcePath(opened.resource) === resourcePath(resource)
      ? opened.view
      : await listInAnyVersion(services, cluster.name, resource),
  ];
  const views = new Map(await pMap(resources, open, { concurrency: CONCURRENCY }));
  let epoch: Promise<{ epoch: number } | undefined> | undefined;
  return async ({ resource, identity }) => {
    const view = resource && views.get(resource);
    const copy = view && (await readLatest(view, objectKey(identity.namespace, identity.name)));
    if (copy !== undefined && copy.kind !== 'unknown') return { recorded: copy, epoch: copy.epoch };
    epoch ??= currentEpoch(services.table, cluster.name);
    return { recorded: { kind: 'unknown' }, epoch: (await epoch)?.epoch ?? 0 };
  };
}

/** A copy in another apiVersion cannot be compared with a manifest, but it shows whether the object has changed. */
async function listInAnyVersion(services: Services, cluster: string, resource: Resource): Promise<LatestView> {
  const id = resourceId(resource);
  const epoch = await currentEpoch(services.table, cluster);
  const stream = epoch && (await readStream(services.table, { cluster, epoch: epoch.epoch, resource: id }));
  return latestViewOf(services, id, stream);
}

const AUTOSCALERS = { group: 'autoscaling', version: 'v2', name: 'horizontalpodautoscalers' };

/** Whether a HorizontalPodAutoscaler targets the object. */
export async function isAutoscaled(
  { services, cluster, client }: ReconcileContext,
  object: Identity,
): Promise<boolean> {
  if (object.namespace === undefined) return false;
  const targetsIt = (autoscaler: Json): boolean => {
    const ref = (field: string): string | undefined => textIn(autoscaler, 'spec', 'scaleTargetRef', field);
    const groups = [ref('apiVersion') || object.apiVersion, object.apiVersion].map((at) => splitApiVersion(at).group);
    return ref('kind') === object.kind && ref('name') === object.name && groups[0] === groups[1];
  };
  const askCluster = async (): Promise<boolean> =>
    listIn(await getJson(client, { path: resourcePath(AUTOSCALERS, object.namespace) }), 'items').some(targetsIt);
  const latest = await openLatest(services, cluster.name, AUTOSCALERS);
  if (latest.kind === 'unknown') return askCluster();
  for await (const entries of latest.view.scan({ prefix: `${object.namespace}/` })) {
    const autoscalers = entries.map(({ body }) => parseJson(body));
    if (autoscalers.some(targetsIt)) return true;
    if (autoscalers.some((one) => isRedactedWhole(one) || isRedacted(getIn(one, 'spec', 'scaleTargetRef'))))
      return askCluster();
  }
  return false;
}
