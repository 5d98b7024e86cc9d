// What a forwarder is willing to ask of its API server for Tidemark. RBAC limits the rest.
import type { RelayedRequest } from '../wire/relay.ts';

/** No other header is passed on, so a request can neither impersonate anyone nor upgrade the connection. */
const HEADERS = ['accept', 'content-type'];
const SERVER_PATHS = /^\/(livez|readyz|version|openapi\/v[23](\/.+)?)$/;
/** The API server reads these as a verb when they come first, as in `/api/v1/proxy/nodes/a`. */
const VERBS_IN_PATHS = ['proxy', 'watch'];

/**
 * Says why a request is refused, if it is. Tidemark needs no subresource, so all are refused and not only known ones:
 *
 *   /api/v1/namespaces/proxy/pods/exec        a pod named exec, in a namespace named proxy: allowed
 *   /api/v1/namespaces/shop/pods/web/exec     a subresource, like attach, portforward, proxy and token: refused
 */
export function refusalOf({ method, path, query, headers }: RelayedRequest): string | undefined {
  const header = Object.keys(headers).find((name) => !HEADERS.includes(name.toLowerCase()));
  if (header !== undefined) return `the header ${JSON.stringify(header.slice(0, 50))}`;
  if ('watch' in query) return 'a watch';
  const segments = segmentsOf(path);
  if (segments === undefined) return 'a path that is not in its plain form';
  if (method === 'GET' && SERVER_PATHS.test(path)) return undefined;
  const [root] = segments;
  if (root !== 'api' && root !== 'apis') return 'a path outside the Kubernetes API';
  const rest = segments.slice(root === 'api' ? 2 : 3);
  if (VERBS_IN_PATHS.includes(rest[0] ?? '')) return `a ${rest[0]}`;
  const isNamespaced = rest[0] === 'namespaces' && rest.length > 2 && !['status', 'finalize'].includes(rest[2] ?? '');
  const [, name, subresource] = isNamespaced ? rest.slice(2) : rest;
  if (subresource !== undefined) return `the subresource ${JSON.stringify(subresource.slice(0, 50))}`;
  return method === 'DELETE' && name === undefined ? 'the deletion of a whole collection' : undefined;
}

/** Gives undefined for a path that the server might split in another way, or that holds a query. */
function segmentsOf(path: string): string[] | undefined {
  if (!/^(\/[^/?#\\\s]+)+$/.test(path)) return undefined;
  try {
    const segments = path.slice(1).split('/').map(decodeURIComponent);
    return segments.some((one) => one === '.' || one === '..' || one.includes('/')) ? undefined : segments;
  } catch {
    return undefined;
  }
}
