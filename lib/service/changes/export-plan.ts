// Decides what an export covers: which resources, in which order, and which of their objects.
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
  /** This is set when everything in a namespace is exported. */
  wholeNamespace?: string;
}

/** These resources report what happened, and nobody applies them. */
const NEVER_EXPORTED = ['events', 'events.k8s.io/events', 'coordination.k8s.io/leases'];

/** Core resources come first and pods last, because kubectl applies in order and a pod needs its service account. */
function rank({ id, apiResource }: Stream): number {
  return id.resource === 'pods' ? 2 : apiResource.group === '' ? 0 : 1;
}

/** `ns/shop` exports a whole namespace, and so do `all` and `ns` with a namespace. `deploy,svc` exports two kinds. */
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
        ({ id, apiResource }) =>
          apiResource.namespaced && apiResource.verbs.includes('create') && !NEVER_EXPORTED.includes(id.resource),
      )
      .sort((a, b) => rank(a) - rank(b));
    const itself = streams.filter(({ id }) => id.resource === 'namespaces').map((stream) => ({ stream, name: whole }));
    return { parts: [...itself, ...inside.map((stream) => ({ stream, namespace: whole }))], wholeNamespace: whole };
  }
  const apiResources = streams.map(({ apiResource }) => apiResource);
  const named = kind.split(',').map((one) => {
    const apiResource = findResource(apiResources, one);
    const stream = apiResource && streams.find(({ id }) => id.resource === resourceId(apiResource));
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
