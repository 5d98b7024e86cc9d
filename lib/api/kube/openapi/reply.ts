// OpenAPI v3 for the recorded resources, which `kubectl explain` reads. As in Kubernetes, any reader may see all of it.
import { StatusError } from '../../../common/errors.ts';
import type { EpochId } from '../../../history/model/keys.ts';
import { readStream } from '../../../history/model/streams.ts';
import { parseJson, type Json, type JsonObject } from '../../../kube/json.ts';
import { apiVersionOf, groupVersionPath, resourceId } from '../../../kube/resource.ts';
import { crdNameOf, CRDS } from '../../../wire/crd.ts';
import { objectOf } from '../../../wire/entries.ts';
import type { ApiResource } from '../../../wire/messages.ts';
import { json, type ApiResponse, type Call } from '../../http.ts';
import { negotiate } from '../accept.ts';
import type { ClusterAddress } from '../address.ts';
import { apiResourcesAt } from '../definition.ts';
import { notFound, type OpenApiPath } from '../paths.ts';
import { openSource, replyHeaders, viewOf } from '../../../history/read/read.ts';
import { warningHeaders } from '../warning.ts';
import { customSchemaIn, METADATA_SCHEMAS } from './custom.ts';
import { publishedSchemas } from './published.ts';

interface Schemas {
  schemas: Json;
  headers: Record<string, string>;
}

export async function openApiReply(
  call: Call,
  address: ClusterAddress,
  epoch: EpochId,
  { at }: OpenApiPath,
): Promise<ApiResponse> {
  const { table } = call.services;
  negotiate(call.headers['accept'], call.query, false);
  const recorded = await apiResourcesAt(table, epoch, address.asOf);
  if (at === undefined) return json({ paths: Object.fromEntries(recorded.map(indexEntry)) });

  const shapes = recorded.filter(({ group, version }) => group === at.group && version === at.version);
  if (shapes.length === 0) throw notFound(`no resource is recorded at ${apiVersionOf(at)}`);
  const isInCrds =
    shapes.every(({ custom }) => custom !== undefined) &&
    (await readStream(table, { ...epoch, resource: resourceId(CRDS) })) !== undefined;
  const { schemas, headers } = isInCrds
    ? await fromCrds(call, address, shapes)
    : await fromCluster(call, address, epoch, at, shapes);
  const reply = json({
    openapi: '3.0.0',
    info: { title: 'Tidemark', version: 'unversioned' },
    paths: Object.fromEntries(shapes.map(listOperation)),
    components: { schemas },
  });
  return { ...reply, headers: { ...reply.headers, ...headers } };
}

/** client-go puts the path of its server URL in front of a URL that starts with `/openapi/v3`. */
function indexEntry(shape: ApiResource): [string, JsonObject] {
  const path = groupVersionPath(shape);
  return [path.slice(1), { serverRelativeURL: `/openapi/v3${path}` }];
}

/** kubectl finds a resource's kind here. No write is listed, so it never counts on Tidemark to validate a manifest. */
function listOperation(shape: ApiResource): [string, JsonObject] {
  const { group, version, kind, name } = shape;
  const get = {
    responses: { 200: { description: 'OK' } },
    'x-kubernetes-action': 'list',
    'x-kubernetes-group-version-kind': { group, version, kind },
  };
  return [`${groupVersionPath(shape)}/${name}`, { get }];
}

/** The CRDs are read like any other objects: as they were at the asOf, or not at all. */
async function fromCrds(call: Call, { cluster, asOf }: ClusterAddress, shapes: ApiResource[]): Promise<Schemas> {
  const source = await openSource({ call, cluster, asOf, path: { group: CRDS.group, resource: CRDS.name } });
  const view = await viewOf(call, source, { match: 'latest' });
  const schemas = { ...METADATA_SCHEMAS };
  for (const shape of shapes) {
    const entry = await view.get(crdNameOf(shape));
    if (entry !== undefined) Object.assign(schemas, customSchemaIn(objectOf(entry, view.apiResource), shape));
  }
  return { schemas, headers: replyHeaders(source, { match: 'latest' }, { as: 'objects' }) };
}

async function fromCluster(
  call: Call,
  { asOf }: ClusterAddress,
  epoch: EpochId,
  at: NonNullable<OpenApiPath['at']>,
  shapes: ApiResource[],
): Promise<Schemas> {
  const isPinned = asOf.time !== undefined || asOf.version !== undefined;
  const isBuiltIn = /^[^.]*$|\.k8s\.io$/.test(at.group) && shapes.every(({ custom }) => custom === undefined);
  if (isPinned && !isBuiltIn) {
    throw new StatusError(
      `history holds no CRD for ${apiVersionOf(at)}, so its schema at that time is not known. ` +
        "For today's, ask without a time or a version",
      410,
    );
  }
  const { gitVersion, schemas } = await publishedSchemas(call, epoch, at, isBuiltIn);
  const warning = `this is the schema that the cluster has now, in Kubernetes ${gitVersion}: an upgrade may have changed it`;
  return { schemas: parseJson(schemas), headers: warningHeaders(isPinned ? warning : undefined) };
}
