// Which resources there were at a moment, and what their CRDs said, as the history of CRDs tells it.
import pMap from 'p-map';
import type { EpochId } from '../../history/model/keys.ts';
import { pointAtTime, snapshotAt } from '../../history/model/snapshots.ts';
import { listStreams, readStream, type Stream } from '../../history/model/streams.ts';
import { resolveTime } from '../../history/read/version-at-time.ts';
import { openView, type View } from '../../history/read/view.ts';
import { textIn } from '../../kube/json.ts';
import { resourceId } from '../../kube/resource.ts';
import { isBefore } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import { crdNameOf, CRDS, customResourceIn } from '../../wire/crd.ts';
import { objectOf } from '../../wire/entries.ts';
import type { ApiResource } from '../../wire/messages.ts';
import { wasGone, type AsOf, type Read, type ReadSource } from '../../history/read/read.ts';

interface Crds {
  view: View;
  /** False if the view is only the nearest before the asOf, so that a CRD missing from it may have existed. */
  certain: boolean;
}

/** Without a asOf, the latest. Undefined if CRDs are not recorded, or not for that moment. */
async function crdsAt(table: Table, { cluster, epoch }: EpochId, asOf: AsOf): Promise<Crds | undefined> {
  const stream = await readStream(table, { cluster, epoch, resource: resourceId(CRDS) });
  if (stream === undefined) return undefined;
  const moment = asOf.time === undefined ? undefined : await resolveTime(table, stream, asOf.time);
  if (moment?.kind === 'expired') return undefined;
  const { version, warning } = moment?.kind === 'version' ? moment : { version: asOf.version, warning: undefined };
  const isReached = version !== undefined && !isBefore(stream.watermark, version);
  const opened = await openView(table, stream, isReached ? version : stream.watermark);
  return opened.kind === 'view' ? { view: opened.view, certain: isReached && warning === undefined } : undefined;
}

/**
 * A CRD can be edited without a new baseline. A pinned read takes it was then, and any other as it is now, like
 * the server. What the baseline kept of it serves when history does not hold the CRD.
 */
export async function definitionOf(
  { call, asOf }: Read,
  { stream }: ReadSource,
  shape: ApiResource,
): Promise<ApiResource> {
  if (shape.custom === undefined) return shape;
  const crds = await crdsAt(call.services.table, stream.id, asOf);
  const entry = await crds?.view.get(crdNameOf(shape));
  if (crds === undefined || entry === undefined) return shape;
  const crd = objectOf(entry, crds.view.apiResource);
  const custom = customResourceIn(crd, shape.version);
  // A CRD of the same name may have replaced the one that the objects belong to.
  if (custom === undefined || textIn(crd, 'spec', 'names', 'kind') !== shape.kind) return shape;
  return { ...shape, custom };
}

/**
 * The discovery entries at the asOf. A resource is left out only if it is known not to have existed. One that is merely
 * not recorded for that moment stays, so that `kubectl get all` fails rather than look complete.
 */
export async function apiResourcesAt(table: Table, epoch: EpochId, asOf: AsOf): Promise<ApiResource[]> {
  const streams = (await listStreams(table, epoch)).filter((stream) => !wasGone(stream, asOf));
  if (asOf.version === undefined && asOf.time === undefined) return streams.map(({ apiResource: shape }) => shape);

  let reading: Promise<Crds | undefined> | undefined;
  const wasAbsent = async (shape: ApiResource): Promise<boolean> => {
    if (shape.custom === undefined) return false;
    const crds = await (reading ??= crdsAt(table, epoch, asOf));
    return crds?.certain === true && (await crds.view.get(crdNameOf(shape))) === undefined;
  };
  const shapeOf = async (stream: Stream): Promise<ApiResource[]> => {
    const earlier = await earlierShape(table, stream, asOf);
    const shape = earlier ?? stream.apiResource;
    // CRDs are large, so they are read only where the stream's own record leaves a doubt.
    const isInDoubt = earlier !== undefined || stream.goneAt !== undefined;
    return isInDoubt && (await wasAbsent(shape)) ? [] : [shape];
  };
  return (await pMap(streams, shapeOf, { concurrency: 16 })).flat();
}

/** The shape at a asOf that lies before the newest baseline: the resource may since have moved to another apiVersion. */
async function earlierShape(table: Table, stream: Stream, { time, version }: AsOf): Promise<ApiResource | undefined> {
  const { id, floor, floorTime, baseline, apiResource: shape } = stream;
  if ((time !== undefined && time < floorTime) || (version !== undefined && isBefore(version, floor))) return shape;
  if (!isBefore(floor, baseline)) return undefined;
  const at = time === undefined ? version : (await pointAtTime(table, id, time))?.version;
  if (at === undefined || !isBefore(at, baseline)) return undefined;
  return (await snapshotAt(table, id, at))?.shape ?? shape;
}
