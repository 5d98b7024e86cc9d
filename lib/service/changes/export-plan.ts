// Decides what an export covers: which resources, in which order, and which of their objects.
import pMap from 'p-map';
import { StatusError } from '../../common/errors.ts';
import type { Stream } from '../../history/model/streams.ts';
import { earlierApiResource, wasNamespaced } from '../../history/read/past-resources.ts';
import type { AsOf } from '../../history/read/read.ts';
import { findResource, resourceId } from '../../kube/resource.ts';
import type { Table } from '../../store/table.ts';
import type { ApiResource } from '../../wire/messages.ts';

export interface ExportPart {
  stream: Stream;
  namespace?: string;
  name?: string;
}

export interface ExportPlan {
  parts: ExportPart[];
  /** This is set when everything in a namespace is exported. */
  wholeNamespace?: string;
}

interface ExportSubject {
  kind: string;
  name?: string;
  namespace?: string;
  asOf: AsOf;
}

/** These resources report what happened, and nobody applies them. */
const NEVER_EXPORTED = ['events', 'events.k8s.io/events', 'coordination.k8s.io/leases'];

/** Core resources come first and pods last, because kubectl applies in order and a pod needs its service account. */
function rank({ id, apiResource }: Stream): number {
  return id.resource === 'pods' ? 2 : apiResource.group === '' ? 0 : 1;
}

/** `ns/shop` exports a whole namespace, and so do `all` and `ns` with a namespace. `deploy,svc` exports two kinds. */
export async function planExport(table: Table, streams: readonly Stream[], asked: ExportSubject): Promise<ExportPlan> {
  const { kind, name, namespace, asOf } = asked;
  const isNamespace = ['ns', 'namespace', 'namespaces'].includes(kind.toLowerCase());
  if (kind === 'all' && name !== undefined) throw new StatusError('"all" takes a namespace, and no name');
  const whole = kind === 'all' ? (namespace ?? 'default') : isNamespace ? (name ?? namespace) : undefined;
  if (whole === undefined) return { parts: await partsOfKinds(table, streams, asked) };

  // A resource that became namespaced later is read too, because `asOf` may lie in the gap in which it did. If it was
  // still cluster-scoped, none of its keys has the namespace.
  const isPresent = asOf.time === undefined && asOf.version === undefined;
  const isInside = async (stream: Stream): Promise<boolean> =>
    isPresent ? stream.apiResource.namespaced : wasNamespaced(table, stream, asOf.time ?? 0, Infinity);
  const applied = streams.filter(
    ({ id, apiResource }) => apiResource.verbs.includes('create') && !NEVER_EXPORTED.includes(id.resource),
  );
  const inside = (await pMap(applied, async (one) => ((await isInside(one)) ? [one] : []), { concurrency: 16 }))
    .flat()
    .sort((a, b) => rank(a) - rank(b));
  const itself = streams.filter(({ id }) => id.resource === 'namespaces').map((stream) => ({ stream, name: whole }));
  return { parts: [...itself, ...inside.map((stream) => ({ stream, namespace: whole }))], wholeNamespace: whole };
}

/** A kind may be given by its name of today or of `asOf`. It has the scope that it had at `asOf`. */
async function partsOfKinds(
  table: Table,
  streams: readonly Stream[],
  { kind, name, namespace = 'default', asOf }: ExportSubject,
): Promise<ExportPart[]> {
  const apiResourceThen = async (stream: Stream): Promise<ApiResource> =>
    (await earlierApiResource(table, stream, asOf)) ?? stream.apiResource;
  const newest = streams.map(({ apiResource }) => apiResource);
  let earlier: ApiResource[] | undefined;
  const named = new Set<Stream>();
  for (const one of kind.split(',')) {
    const apiResource =
      findResource(newest, one) ??
      findResource((earlier ??= await pMap(streams, apiResourceThen, { concurrency: 16 })), one);
    const stream = apiResource && streams.find(({ id }) => id.resource === resourceId(apiResource));
    if (stream === undefined) throw new StatusError(`no resource called ${JSON.stringify(one)} is recorded`, 404);
    named.add(stream);
  }
  const partOf = async (stream: Stream): Promise<ExportPart> => ({
    stream,
    name,
    namespace: (await apiResourceThen(stream)).namespaced ? namespace : undefined,
  });
  return pMap(named, partOf, { concurrency: 16 });
}
