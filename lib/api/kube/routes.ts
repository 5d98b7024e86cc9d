// The Kubernetes read API, served from history. This folder parses requests and renders replies as the API server does,
// and may import lib/service and every layer below it. Whether a read is answered, a 410 or a 504 is decided in
// lib/history/read/read.ts.
import { rolesFor } from '../../auth/policy.ts';
import { checkNamespace } from '../../auth/scope.ts';
import { StatusError } from '../../common/errors.ts';
import { readForwarderStatus } from '../../history/model/forwarder-status.ts';
import { missingCrdBehind } from '../../history/read/crds.ts';
import { epochOf } from '../../history/read/read.ts';
import { resourceId } from '../../kube/resource.ts';
import { json, type ApiResponse, type Call, type Route } from '../http.ts';
import { addressOf } from './address.ts';
import { apiResourcesAt } from './definition.ts';
import { discoveryReply } from './discovery.ts';
import { getObject } from './get.ts';
import { listObjects } from './list.ts';
import { openApiReply } from './openapi/reply.ts';
import { flagIn } from './options.ts';
import { parsePath, type ObjectsPath } from './paths.ts';
import type { ObjectsRequest } from './request.ts';
import { answerReview, isSelfReview } from './reviews.ts';
import { withErrorWarnings } from './warning.ts';
import { watchObjects } from './watch.ts';

function route(path: string, summary: string, handle: Route['handle']): Route {
  return { method: 'ANY', path, roles: rolesFor('readHistory'), summary, handle: withErrorWarnings(handle) };
}

export const kubeRoutes: Route[] = [
  // The router only sends everything under /clusters/ to `serve`, and these two entries show its forms in docs/api.md.
  // `:name` and `:when` are never read: a name may span several segments, so `addressOf` parses the path. It also
  // checks the token's clusters, which the router does only under /v1/clusters/.
  route(
    '/clusters/:name/at/:when/*',
    'The Kubernetes read API, pinned to a resourceVersion or an RFC 3339 time',
    serve,
  ),
  route('/clusters/:name/*', 'The Kubernetes read API at the watermark', serve),
  ...['/api/*', '/apis/*', '/version/*'].map((path) =>
    route(path, 'An error for a Kubernetes client that dropped the path of its server URL', refuseWithoutPrefix),
  ),
];

async function refuseWithoutPrefix(): Promise<ApiResponse> {
  throw new StatusError(
    'this request names no cluster. The Kubernetes API is under /clusters/NAME and /clusters/NAME/at/WHEN: ' +
      'check that the client keeps the path of its server URL',
  );
}

async function serve(call: Call): Promise<ApiResponse> {
  const { table } = call.services;
  const address = await addressOf(call);
  const { cluster, asOf, rest } = address;
  const path = parsePath(rest);
  if (path.type === 'objects') checkSubresource(path);
  if (call.method === 'POST' && path.type === 'objects' && isSelfReview(path)) {
    return answerReview(call, address, path.resource);
  }
  if (call.method !== 'GET') {
    throw new StatusError(
      'Tidemark serves a read-only history. To write, use "tidemark apply" or the cluster itself',
      405,
    );
  }

  if (path.type === 'objects') {
    checkNamespace(call.token, path.namespace);
    const resource = resourceId({ group: path.group, name: path.resource });
    return readObjects({ call, cluster, asOf, path }).catch(async (error: unknown) => {
      throw (await missingCrdBehind(error, table, { cluster, resource, asOf })) ?? error;
    });
  }
  const epoch = await epochOf(table, cluster, asOf);
  if (path.type === 'openapi') return openApiReply(call, address, epoch, path);
  if (path.type !== 'version')
    return discoveryReply(path, await apiResourcesAt(table, epoch, asOf), call.headers['accept']);
  const forwarder = await readForwarderStatus(table, epoch);
  if (forwarder === undefined) throw new StatusError(`the forwarder of "${cluster}" has not sent a heartbeat yet`, 503);
  return json(forwarder.server);
}

async function readObjects(read: ObjectsRequest): Promise<ApiResponse> {
  const { call, path } = read;
  if (path.watch) return watchObjects(read);
  if (path.name !== undefined) return getObject(read, path.name);
  return flagIn(call.query, 'watch') ? watchObjects(read) : listObjects(read);
}

function checkSubresource({ resource, subresource }: ObjectsPath): void {
  if (subresource === undefined) return;
  throw new StatusError(
    `Tidemark serves a read-only history of whole objects. For ${resource}/${subresource}, use the cluster itself`,
    405,
  );
}
