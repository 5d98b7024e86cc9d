// Works out which resources existed at a past time or version, and what their CRDs said, from the history of CRDs.
import pMap from 'p-map';
import type { EpochId } from '../../history/model/keys.ts';
import { pointAtTime, snapshotAt } from '../../history/model/snapshots.ts';
import { listStreams, readStream, type Stream } from '../../history/model/streams.ts';
import { wasGone, type AsOf, type ReadSource } from '../../history/read/read.ts';
import { resolveTime } from '../../history/read/version-at-time.ts';
import { openView, type View } from '../../history/read/view.ts';
import { textIn } from '../../kube/json.ts';
import { resourceId } from '../../kube/resource.ts';
import { isBefore } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import { crdNameOf, CRDS, customResourceIn } from '../../wire/crd.ts';
import { objectOf } from '../../wire/entries.ts';
import type { ApiResource } from '../../wire/messages.ts';
import type { ObjectsRequest } from './request.ts';

interface Crds {
  view: View;
  /** This is false if the view may be older than `asOf`. A CRD that is missing from it may then have existed. */
  certain: boolean;
}

/** The CRDs at `asOf`, or the latest if it is empty. It returns undefined if history does not hold them. */
async function crdsAt(table: Table, { cluster, epoch }: EpochId, asOf: AsOf): Promise<Crds | undefined> {
  const stream = await readStream(table, { cluster, epoch, resource: resourceId(CRDS) });
  if (stream === undefined) return undefined;
  const resolved = asOf.time === undefined ? undefined : await resolveTime(table, stream, asOf.time);
  if (resolved?.kind === 'expired') return undefined;
  const { version, warning } = resolved?.kind === 'version' ? resolved : { version: asOf.version, warning: undefined };
  const isReached = version !== undefined && !isBefore(stream.watermark, version);
  const opened = await openView(table, stream, isReached ? version : stream.watermark);
  return opened.kind === 'view' ? { view: opened.view, certain: isReached && warning === undefined } : undefined;
}

/**
 * Updates a custom resource's columns, list kind and selectable fields from its CRD, which can be edited without a new
 * baseline. A read under `/at/` uses the CRD as it was then. Any other read uses the current CRD, as the API server
 * does. If history does not hold the CRD, the copy in the baseline is used.
 */
export async function definitionOf(
  { call, asOf }: ObjectsRequest,
  { stream }: ReadSource,
  apiResource: ApiResource,
): Promise<ApiResource> {
  if (apiResource.custom === undefined) return apiResource;
  const crds = await crdsAt(call.services.table, stream.id, asOf);
  const entry = await crds?.view.get(crdNameOf(apiResource));
  if (crds === undefined || entry === undefined) return apiResource;
  const crd = objectOf(entry, crds.view.apiResource);
  const custom = customResourceIn(crd, apiResource.version);
  // A CRD of the same name may have replaced the one that the objects belong to.
  if (custom === undefined || textIn(crd, 'spec', 'names', 'kind') !== apiResource.kind) return apiResource;
  return { ...apiResource, custom };
}

/**
 * The discovery entries at `asOf`. A resource is left out only if it is known not to have existed. One that was merely
 * not recorded then stays in, so that `kubectl get all` fails and does not look complete.
 */
export async function apiResourcesAt(table: Table, epoch: EpochId, asOf: AsOf): Promise<ApiResource[]> {
  const streams = (await listStreams(table, epoch)).filter((stream) => !wasGone(stream, asOf));
  if (asOf.version === undefined && asOf.time === undefined) return streams.map(({ apiResource }) => apiResource);

  let reading: Promise<Crds | undefined> | undefined;
  const wasAbsent = async (apiResource: ApiResource): Promise<boolean> => {
    if (apiResource.custom === undefined) return false;
    const crds = await (reading ??= crdsAt(table, epoch, asOf));
    return crds?.certain === true && (await crds.view.get(crdNameOf(apiResource))) === undefined;
  };
  const apiResourceIn = async (stream: Stream): Promise<ApiResource[]> => {
    const earlier = await earlierApiResource(table, stream, asOf);
    const apiResource = earlier ?? stream.apiResource;
    // CRDs are large, so they are read only if the stream itself does not show that the resource existed.
    const isInDoubt = earlier !== undefined || stream.goneAt !== undefined;
    return isInDoubt && (await wasAbsent(apiResource)) ? [] : [apiResource];
  };
  return (await pMap(streams, apiResourceIn, { concurrency: 16 })).flat();
}

/**
 * The discovery entry at `asOf`, if that lies before the newest baseline, and otherwise undefined. The resource may
 * have moved to another apiVersion since.
 */
async function earlierApiResource(
  table: Table,
  stream: Stream,
  { time, version }: AsOf,
): Promise<ApiResource | undefined> {
  const { id, floor, floorTime, baseline, apiResource } = stream;
  if ((time !== undefined && time < floorTime) || (version !== undefined && isBefore(version, floor)))
    return apiResource;
  if (!isBefore(floor, baseline)) return undefined;
  const at = time === undefined ? version : (await pointAtTime(table, id, time))?.version;
  if (at === undefined || !isBefore(at, baseline)) return undefined;
  return (await snapshotAt(table, id, at))?.shape ?? apiResource;
}
