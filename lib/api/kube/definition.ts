// Works out which resources existed at a past time or version, and what their CRDs said, from the history of CRDs.
import pMap from 'p-map';
import type { EpochId } from '../../history/model/keys.ts';
import { listStreams, type Stream } from '../../history/model/streams.ts';
import { crdsAt, lacksCrdOf, type Crds } from '../../history/read/crds.ts';
import { earlierApiResource } from '../../history/read/past-resources.ts';
import { wasGone, type AsOf, type ReadSource } from '../../history/read/read.ts';
import { textIn } from '../../kube/json.ts';
import type { Table } from '../../store/table.ts';
import { crdNameOf, customResourceIn } from '../../wire/crd.ts';
import { objectOf } from '../../wire/entries.ts';
import type { ApiResource } from '../../wire/messages.ts';
import type { ObjectsRequest } from './request.ts';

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
    return lacksCrdOf(apiResource, await (reading ??= crdsAt(table, epoch, asOf)));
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
