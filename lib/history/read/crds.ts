// Reads the history of CRDs, which shows whether a custom resource existed at a past time or version.
import { StatusError } from '../../common/errors.ts';
import { rfc3339 } from '../../common/time.ts';
import { resourceId } from '../../kube/resource.ts';
import { isBefore } from '../../kube/version.ts';
import type { Table } from '../../store/table.ts';
import { crdNameOf, CRDS } from '../../wire/crd.ts';
import type { ApiResource } from '../../wire/messages.ts';
import type { EpochId } from '../model/keys.ts';
import { readStream } from '../model/streams.ts';
import { epochOf, type AsOf } from './read.ts';
import { resolveTime } from './version-at-time.ts';
import { openView, type View } from './view.ts';

export interface Crds {
  view: View;
  /** This is false if the view may be older than `asOf`. A CRD that is missing from it may then have existed. */
  certain: boolean;
}

/** The CRDs at `asOf`, or the latest if it is empty. It returns undefined if history does not hold them. */
export async function crdsAt(table: Table, { cluster, epoch }: EpochId, asOf: AsOf): Promise<Crds | undefined> {
  const stream = await readStream(table, { cluster, epoch, resource: resourceId(CRDS) });
  if (stream === undefined) return undefined;
  const resolved = asOf.time === undefined ? undefined : await resolveTime(table, stream, asOf.time);
  if (resolved?.kind === 'expired') return undefined;
  const { version, warning } = resolved?.kind === 'version' ? resolved : { version: asOf.version, warning: undefined };
  const isReached = version !== undefined && !isBefore(stream.watermark, version);
  const opened = await openView(table, stream, isReached ? version : stream.watermark);
  return opened.kind === 'view' ? { view: opened.view, certain: isReached && warning === undefined } : undefined;
}

/** Whether the resource's CRD is known not to have existed. */
export async function lacksCrdOf(apiResource: ApiResource, crds: Crds | undefined): Promise<boolean> {
  return crds?.certain === true && (await crds.view.get(crdNameOf(apiResource))) === undefined;
}

/**
 * To a stream, the time in which its CRD did not exist looks like a gap, or like the time before its history. If that
 * is why a read failed with `error`, this returns a 410 that says so, since nothing was lost.
 */
export async function missingCrdBehind(
  error: unknown,
  table: Table,
  { cluster, resource, asOf }: { cluster: string; resource: string; asOf: AsOf },
): Promise<StatusError | undefined> {
  const when = asOf.time === undefined ? asOf.version && `resourceVersion ${asOf.version}` : rfc3339(asOf.time);
  if (when === undefined || !(error instanceof StatusError) || error.code !== 410) return undefined;
  const epoch = await epochOf(table, cluster, asOf);
  const apiResource = (await readStream(table, { ...epoch, resource }))?.apiResource;
  if (apiResource?.custom === undefined || !(await lacksCrdOf(apiResource, await crdsAt(table, epoch, asOf))))
    return undefined;
  const crd = crdNameOf(apiResource);
  return new StatusError(
    `the cluster had no CRD ${crd} at ${when}: "tidemark history crd/${crd}" shows when it did`,
    410,
  );
}
