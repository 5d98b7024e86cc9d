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
import { crdNameOf, CRDS, customShapeIn } from '../../wire/crd.ts';
import { objectOf } from '../../wire/entries.ts';
import type { Shape } from '../../wire/messages.ts';
import { wasGone, type Pin, type Read, type Source } from './source.ts';

interface Crds {
  view: View;
  /** False if the view is only the nearest before the pin, so that a CRD missing from it may have existed. */
  certain: boolean;
}

/** Without a pin, the latest. Undefined if CRDs are not recorded, or not for that moment. */
async function crdsAt(table: Table, { cluster, epoch }: EpochId, pin: Pin): Promise<Crds | undefined> {
  const stream = await readStream(table, { cluster, epoch, resource: resourceId(CRDS) });
  if (stream === undefined) return undefined;
  const moment = pin.time === undefined ? undefined : await resolveTime(table, stream, pin.time);
  if (moment?.kind === 'expired') return undefined;
  const { version, warning } = moment?.kind === 'version' ? moment : { version: pin.version, warning: undefined };
  const isReached = version !== undefined && !isBefore(stream.watermark, version);
  const opened = await openView(table, stream, isReached ? version : stream.watermark);
  return opened.kind === 'view' ? { view: opened.view, certain: isReached && warning === undefined } : undefined;
}

/**
 * A CRD can be edited without a new baseline. A pinned read takes it as it was then, and any other as it is now, like
 * the server. What the baseline kept of it serves when history does not hold the CRD.
 */
export async function definitionOf({ call, pin }: Read, { stream }: Source, shape: Shape): Promise<Shape> {
  if (shape.custom === undefined) return shape;
  const crds = await crdsAt(call.services.table, stream.id, pin);
  const entry = await crds?.view.get(crdNameOf(shape));
  if (crds === undefined || entry === undefined) return shape;
  const crd = objectOf(entry, crds.view.shape);
  const custom = customShapeIn(crd, shape.version);
  // A CRD of the same name may have replaced the one that the objects belong to.
  if (custom === undefined || textIn(crd, 'spec', 'names', 'kind') !== shape.kind) return shape;
  return { ...shape, custom };
}

/**
 * The discovery entries at the pin. A resource is left out only if it is known not to have existed. One that is merely
 * not recorded for that moment stays, so that `kubectl get all` fails rather than look complete.
 */
export async function shapesAt(table: Table, epoch: EpochId, pin: Pin): Promise<Shape[]> {
  const streams = (await listStreams(table, epoch)).filter((stream) => !wasGone(stream, pin));
  if (pin.version === undefined && pin.time === undefined) return streams.map(({ shape }) => shape);

  let reading: Promise<Crds | undefined> | undefined;
  const wasAbsent = async (shape: Shape): Promise<boolean> => {
    if (shape.custom === undefined) return false;
    const crds = await (reading ??= crdsAt(table, epoch, pin));
    return crds?.certain === true && (await crds.view.get(crdNameOf(shape))) === undefined;
  };
  const shapeOf = async (stream: Stream): Promise<Shape[]> => {
    const earlier = await earlierShape(table, stream, pin);
    const shape = earlier ?? stream.shape;
    // CRDs are large, so they are read only where the stream's own record leaves a doubt.
    const isInDoubt = earlier !== undefined || stream.goneAt !== undefined;
    return isInDoubt && (await wasAbsent(shape)) ? [] : [shape];
  };
  return (await pMap(streams, shapeOf, { concurrency: 16 })).flat();
}

/** The shape at a pin that lies before the newest baseline: the resource may since have moved to another apiVersion. */
async function earlierShape(table: Table, stream: Stream, { time, version }: Pin): Promise<Shape | undefined> {
  const { id, floor, floorTime, baseline, shape } = stream;
  if ((time !== undefined && time < floorTime) || (version !== undefined && isBefore(version, floor))) return shape;
  if (!isBefore(floor, baseline)) return undefined;
  const at = time === undefined ? version : (await pointAtTime(table, id, time))?.version;
  if (at === undefined || !isBefore(at, baseline)) return undefined;
  return (await snapshotAt(table, id, at))?.shape ?? shape;
}
