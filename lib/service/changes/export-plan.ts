// What an export is of: which resources, in which order, and which of their objects.
import { StatusError } from '../../common/errors.ts';
import type { Stream } from '../../history/model/streams.ts';
import { findResource, resourceId } from '../../kube/resource.ts';

export interface ExportPart {
  stream: Stream;
  namespace?: string;
  name?: string;
}

export interface ExportPlan {
  parts: ExportPart[];
  /** Set when all of a namespace is asked for. */
  wholeNamespace?: string;
}

/** Records of what happened, which nobody applies. */
const NEVER_EXPORTED = ['events', 'events.k8s.io/events', 'coordination.k8s.io/leases'];

/** kubectl applies in order, and a pod needs its service account to exist. */
function rank({ id, apiResource: shape }: Stream): number {
  return id.resource === 'pods' ? 2 : shape.group === '' ? 0 : 1;
}

/** `ns/shop`, and `all` or `ns` with a namespace, are the whole namespace. `deploy,svc` is two kinds. */
export function planExport(
  streams: readonly Stream[],
  asked: { kind: string; name?: string; namespace?: string },
): ExportPlan {
  const { kind, name, namespace } = asked;
  const isNamespace = ['ns', 'namespace', 'namespaces'].includes(kind.toLowerCase());
  if (kind === 'all' && name !== undefined) throw new StatusError('"all" takes a namespace, and no name');
  const whole = kind === 'all' ? (namespace ?? 'default') : isNamespace ? (name ?? namespace) : undefined;
  if (whole !== undefined) {
    const inside = streams
      .filter(
        ({ id, apiResource: shape }) =>
          shape.namespaced && shape.verbs.includes('create') && !NEVER_EXPORTED.includes(id.resource),
      )
      .sort((a, b) => rank(a) - rank(b));
    const itself = streams.filter(({ id }) => id.resource === 'namespaces').map((stream) => ({ stream, name: whole }));
    return { parts: [...itself, ...inside.map((stream) => ({ stream, namespace: whole }))], wholeNamespace: whole };
  }
  const shapes = streams.map(({ apiResource: shape }) => shape);
  const named = kind.split(',').map((one) => {
    const shape = findResource(shapes, one);
    const stream = shape && streams.find(({ id }) => id.resource === resourceId(shape));
    if (stream === undefined) throw new StatusError(`no resource called ${JSON.stringify(one)} is recorded`, 404);
    return stream;
  });
  const partOf = (stream: Stream): ExportPart => ({
    stream,
    name,
    namespace: stream.apiResource.namespaced ? (namespace ?? 'default') : undefined,
  });
  return { parts: [...new Set(named)].map(partOf) };
}
