// Serves OpenAPI v3 for the recorded resources, for `kubectl explain`. As in Kubernetes, any reader may see all of it.
import { StatusError } from '../../../common/errors.ts';
import type { EpochId } from '../../../history/model/keys.ts';
import { readStream } from '../../../history/model/streams.ts';
import { openSource, viewOf } from '../../../history/read/read.ts';
import { parseJson, type Json, type JsonObject } from '../../../kube/json.ts';
import { apiVersionOf, groupVersionPath, resourceId } from '../../../kube/resource.ts';
import { notFound } from '../../../kube/status-errors.ts';
import { crdNameOf, CRDS } from '../../../wire/crd.ts';
import { objectOf } from '../../../wire/entries.ts';
import type { ApiResource } from '../../../wire/messages.ts';
import { json, type ApiResponse, type Call } from '../../http.ts';
import { negotiate } from '../accept.ts';
import type { ClusterAddress } from '../address.ts';
import { apiResourcesAt } from '../definition.ts';
import type { OpenApiPath } from '../paths.ts';
import { replyHeaders, warningHeaders } from '../warning.ts';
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

  const apiResources = recorded.filter(({ group, version }) => group === at.group && version === at.version);
  if (apiResources.length === 0) throw notFound(`no resource is recorded at ${apiVersionOf(at)}`);
  const isInCrds =
    apiResources.every(({ custom }) => custom !== undefined) &&
    (await readStream(table, { ...epoch, resource: resourceId(CRDS) })) !== undefined;
  const { schemas, headers } = isInCrds
    ? await fromCrds(call, address, apiResources)
    : await fromCluster(call, address, epoch, at, apiResources);
  const reply = json({
    openapi: '3.0.0',
    info: { title: 'Tidemark', version: 'unversioned' },
    paths: Object.fromEntries(apiResources.map(listOperation)),
    components: { schemas },
  });
  return { ...reply, headers: { ...reply.headers, ...headers } };
}

/** client-go puts the path of its server URL in front of a URL that starts with `/openapi/v3`. */
function indexEntry(apiResource: ApiResource): [string, JsonObject] {
  const path = groupVersionPath(apiResource);
  return [path.slice(1), { serverRelativeURL: `/openapi/v3${path}` }];
}

/** kubectl finds a resource's kind here. No write is listed, so it never expects Tidemark to validate a manifest. */
function listOperation(apiResource: ApiResource): [string, JsonObject] {
  const { group, version, kind, name } = apiResource;
  const get = {
    responses: { 200: { description: 'OK' } },
    'x-kubernetes-action': 'list',
    'x-kubernetes-group-version-kind': { group, version, kind },
  };
  return [`${groupVersionPath(apiResource)}/${name}`, { get }];
}

/** The CRDs are read like any other objects, so this fails with a 410 or a 504 if history lacks them at `asOf`. */
async function fromCrds(call: Call, { cluster, asOf }: ClusterAddress, apiResources: ApiResource[]): Promise<Schemas> {
  const source = await openSource(call, { cluster, asOf, resource: resourceId(CRDS) });
  const view = await viewOf(call, source, { match: 'latest' });
  const schemas = { ...METADATA_SCHEMAS };
  for (const apiResource of apiResources) {
    const entry = await view.get(crdNameOf(apiResource));
    if (entry !== undefined) Object.assign(schemas, customSchemaIn(objectOf(entry, view.apiResource), apiResource));
  }
  return { schemas, headers: replyHeaders(source, { match: 'latest' }, { as: 'objects' }, false) };
}

async function fromCluster(
  call: Call,
  { asOf }: ClusterAddress,
  epoch: EpochId,
  at: NonNullable<OpenApiPath['at']>,
  apiResources: ApiResource[],
): Promise<Schemas> {
  const isPast = asOf.time !== undefined || asOf.version !== undefined;
  const isBuiltIn = /^[^.]*$|\.k8s\.io$/.test(at.group) && apiResources.every(({ custom }) => custom === undefined);
  if (isPast && !isBuiltIn) {
    throw new StatusError(
      `history holds no CRD for ${apiVersionOf(at)}, so its schema at that time is not known. ` +
        "For today's, ask without a time or a version",
      410,
    );
  }
  const { gitVersion, schemas } = await publishedSchemas(call, epoch, at, isBuiltIn);
  const warning = `this is the schema that the cluster has now, in Kubernetes ${gitVersion}: an upgrade may have changed it`;
  return { schemas: parseJson(schemas), headers: warningHeaders(isPast ? warning : undefined) };
}
