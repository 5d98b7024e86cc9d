// Reads history in place of the cluster, as a controller reads its informer's cache.
import type { JsonObject } from '../../kube/json.ts';
import { apiVersionOf, resourceId, type Resource } from '../../kube/resource.ts';
import type { Version } from '../../kube/version.ts';
import type { Services } from '../../store/services.ts';
import { objectOf } from '../../wire/entries.ts';
import { currentEpoch } from '../model/epochs.ts';
import { readStream, type Stream } from '../model/streams.ts';
import { isCurrent } from './health.ts';
import { openView, type View } from './view.ts';

/** History cannot say what the cluster holds now. This must never be taken to mean that an object is absent. */
export type Unknown = { kind: 'unknown'; reason: string };

/** `version` is the stream's watermark. Versions of two epochs cannot be compared. */
export type RecordedObject =
  | { kind: 'found'; object: JsonObject; version: Version; epoch: number }
  | { kind: 'absent'; version: Version; epoch: number }
  | Unknown;

export type LatestView = { kind: 'view'; view: View; epoch: number } | Unknown;

/** A view of a resource at its watermark, or `unknown` if the stream is not current. One view serves many objects. */
export async function openLatest(
  services: Services,
  cluster: string,
  resource: Pick<Resource, 'group' | 'version' | 'name'>,
): Promise<LatestView> {
  const id = resourceId(resource);
  const epoch = await currentEpoch(services.table, cluster);
  const stream = epoch && (await readStream(services.table, { cluster, epoch: epoch.epoch, resource: id }));
  if (stream === undefined || stream.apiVersion === apiVersionOf(resource)) return latestViewOf(services, id, stream);
  return { kind: 'unknown', reason: `${id} is recorded as ${stream.apiVersion}` };
}

/** Like `openLatest`, but it accepts whichever apiVersion the stream is recorded at. */
export async function latestViewOf(
  { table, now }: Services,
  id: string,
  stream: Stream | undefined,
): Promise<LatestView> {
  const unknown = (reason: string): Unknown => ({ kind: 'unknown', reason: `${id} ${reason}` });
  if (stream === undefined) return unknown('is not recorded');
  if (stream.goneAt !== undefined) return unknown('is no longer served by the cluster');
  if (stream.problem !== undefined) return unknown(`is not being recorded: ${stream.problem}`);
  if (!isCurrent(stream, now())) return unknown('has not been heard of lately');
  const opened = await openView(table, stream, stream.watermark);
  return opened.kind === 'view' ? { ...opened, epoch: stream.id.epoch } : unknown('cannot be read at its watermark');
}

/** Reads one object from a view that `openLatest` returned. A Secret's values are redacted. */
export async function readLatest(latest: LatestView, key: string): Promise<RecordedObject> {
  if (latest.kind === 'unknown') return latest;
  const { view, epoch } = latest;
  const entry = await view.get(key);
  if (entry === undefined) return { kind: 'absent', version: view.version, epoch };
  return { kind: 'found', object: objectOf(entry, view.apiResource), version: view.version, epoch };
}
