// Reads a Helm release from the Secrets in which Helm keeps it, one for each revision. A release holds passwords, so no
// error here quotes one.
import { gunzipSync } from 'node:zlib';
import * as v from 'valibot';
import { codeOf, StatusError } from '../../common/errors.ts';
import { listSome } from '../../common/text.ts';
import { ApiServerError, getJson, Unreachable, type KubeClient, type KubeRequest } from '../../kube/client.ts';
import { listIn, textIn, type Json } from '../../kube/json.ts';
import { route } from '../api-client.ts';

export interface ReleaseName {
  name: string;
  namespace: string;
}

export interface ReleaseRevision {
  revision: number;
  status: string;
  secret: string;
}

export interface HelmRelease extends ReleaseName {
  /** The highest revision that is deployed. */
  revision: number;
  /** The newest revision of all, which may have failed. */
  latest: ReleaseRevision;
  /** The path of the revision's Secret in the Kubernetes API. */
  path: string;
  /** An operator that installs charts makes its own object the owner of the Secret. */
  owner: string | undefined;
  manifest: string;
  /** The chart has a `crds/` folder, whose objects are not in the manifest. */
  hasCrds: boolean;
}

const MAX_RELEASE_MIB = 64;
const METADATA_ONLY = 'application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io';

const PayloadSchema = v.object({
  manifest: v.nullish(v.string(), ''),
  chart: v.nullish(v.object({ files: v.nullish(v.array(v.object({ name: v.string() })), []) }), {}),
});

export async function readRelease(client: KubeClient, { name, namespace }: ReleaseName): Promise<HelmRelease> {
  const revisions = await listRevisions(client, { name, namespace });
  const [latest] = revisions;
  const what = `the release "${name}"`;
  if (latest.status.startsWith('pending') || latest.status.startsWith('uninstall')) {
    const advice = latest.status.startsWith('pending') ? ': wait for Helm to finish, or run "helm rollback"' : '';
    throw new StatusError(`revision ${latest.revision} of ${what} is ${latest.status}${advice}`);
  }
  const deployed = revisions.find(({ status }) => status === 'deployed');
  if (deployed === undefined) {
    throw new StatusError(`${what} has no deployed revision: revision ${latest.revision} is ${latest.status}`);
  }
  const path = route`/api/v1/namespaces/${namespace}/secrets/${deployed.secret}`;
  const secret = await read(client, namespace, { path });
  const [owner] = listIn(secret, 'metadata', 'ownerReferences');
  const { manifest, chart } = decode(textIn(secret, 'data', 'release') ?? '', `${namespace}/${deployed.secret}`);
  return {
    name,
    namespace,
    revision: deployed.revision,
    latest,
    path,
    owner: owner === undefined ? undefined : `${textIn(owner, 'kind')} ${textIn(owner, 'name')}`,
    manifest,
    hasCrds: chart.files.some((file) => file.name.startsWith('crds/')),
  };
}

/** Newest first. If there is none, the error names the releases that the namespace has. */
export async function listRevisions(
  client: KubeClient,
  { name, namespace }: ReleaseName,
): Promise<[ReleaseRevision, ...ReleaseRevision[]]> {
  const list = await read(client, namespace, {
    path: route`/api/v1/namespaces/${namespace}/secrets`,
    query: { labelSelector: 'owner=helm' },
    headers: { accept: METADATA_ONLY },
  });
  const label = (item: Json, key: string): string => textIn(item, 'metadata', 'labels', key) ?? '';
  const items = listIn(list, 'items').filter((item) => /^\d{1,9}$/.test(label(item, 'version')));
  const [latest, ...earlier] = items
    .filter((item) => label(item, 'name') === name)
    .map((item) => ({
      revision: Number(label(item, 'version')),
      status: label(item, 'status'),
      secret: textIn(item, 'metadata', 'name') ?? '',
    }))
    .sort((a, b) => b.revision - a.revision);
  if (latest !== undefined) return [latest, ...earlier];
  const others = listSome([...new Set(items.map((item) => label(item, 'name')))], 20);
  const found = others ? `it has: ${others}` : 'it has none that is stored in Secrets';
  throw new StatusError(`the namespace ${namespace} at ${client.server} has no Helm release "${name}"; ${found}`, 404);
}

async function read(client: KubeClient, namespace: string, request: KubeRequest): Promise<Json> {
  try {
    return await getJson(client, request);
  } catch (error) {
    if (!(error instanceof ApiServerError || error instanceof Unreachable)) throw error;
    throw new StatusError(`cannot read Helm's Secrets in ${namespace} with your kubeconfig: ${error.message}`);
  }
}

/** Helm stores JSON, gzipped unless it is old, in base64. The API server adds a second base64. */
function decode(data: string, secret: string): v.InferOutput<typeof PayloadSchema> {
  try {
    const bytes = Buffer.from(Buffer.from(data, 'base64').toString('latin1'), 'base64');
    const isGzipped = bytes[0] === 0x1f && bytes[1] === 0x8b;
    const json = isGzipped ? gunzipSync(bytes, { maxOutputLength: MAX_RELEASE_MIB * 2 ** 20 }) : bytes;
    return v.parse(PayloadSchema, JSON.parse(json.toString()));
  } catch (error) {
    const isHuge = codeOf(error) === 'ERR_BUFFER_TOO_LARGE';
    const fault = isHuge ? `unpacks to more than ${MAX_RELEASE_MIB} MiB` : 'is damaged';
    throw new StatusError(`the release in the Secret ${secret} ${fault}`);
  }
}
