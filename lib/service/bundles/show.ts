import * as v from 'valibot';
import { json, type ApiResponse, type Call } from '../../api/http.ts';
import { bundleName, checkCovers, requireBundle, type Caller } from '../../auth/policy.ts';
import { checkCluster } from '../../auth/scope.ts';
import { findRevision, targets, type Revision } from '../../bundles/bundles.ts';
import { readRevisionIndex, readManifest, type IndexEntry } from '../../bundles/contents.ts';
import { requireCluster } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import { validate } from '../../common/validate.ts';
import type { ManifestPage } from '../../contract/bundles.ts';
import { isObject, printReadableJson, type JsonObject } from '../../kube/json.ts';
import { isSecret } from '../../kube/resource.ts';
import { hideSecret } from './hide-secret.ts';
import { omit } from '../../patch/prepare.ts';
import { RevisionParameter } from './revisions.ts';

const PAGE_BYTES = 2 ** 20;
const From = v.nullable(v.pipe(v.string(), v.regex(/^\d{1,9}$/, 'must be a number'), v.transform(Number)));

export async function getManifests(call: Call): Promise<ApiResponse> {
  const { services, query } = call;
  const number = validate(RevisionParameter, query.get('revision'), 'revision');
  const from = validate(From, query.get('from'), 'from') ?? 0;
  const revision = await revisionToShow(call, bundleName(call), number ?? undefined, query.get('cluster') ?? undefined);
  const { all: entries } = await readRevisionIndex(services, revision);
  const page: ManifestPage = { revision: revision.number, manifests: [] };
  let bytes = 0;
  for (const entry of entries.slice(from)) {
    const object = asShown(await readManifest(services, revision.bundle, entry), entry);
    page.manifests.push({ object, leftOut: entry.leftOut });
    bytes += printReadableJson(object).length;
    if (bytes > PAGE_BYTES) break;
  }
  const end = from + page.manifests.length;
  if (end < entries.length) page.next = end;
  return json(page);
}

/** A token sees all of a revision's objects or none, since a part could be mistaken for the whole and applied. */
async function revisionToShow(
  { services, token }: Caller,
  bundle: string,
  number: number | undefined,
  cluster: string | undefined,
): Promise<Revision> {
  const { table } = services;
  const checkScope = (one: Revision): void =>
    checkCovers(token, cluster === undefined ? one : { ...one, target: { clusters: [cluster] } });
  if (cluster !== undefined) checkCluster(token, cluster);
  const current = await requireBundle(table, bundle);
  checkScope(current);
  const revision = await findRevision(table, current, number ?? current.number);
  if (revision === undefined) throw new StatusError(`the bundle "${bundle}" has no revision ${number}`, 404);
  checkScope(revision);
  const what = `revision ${revision.number} of the bundle "${bundle}"`;
  if (cluster !== undefined && !targets(revision.target, await requireCluster(table, cluster))) {
    throw new StatusError(`${what} is not for the cluster "${cluster}"`, 404);
  }
  if (revision.action === 'delete') throw new StatusError(`${what} deleted it: pass --revision with another`, 404);
  return revision;
}

/** With the namespace that `-n` gave it, so that applying it again means the same object. */
function asShown(manifest: JsonObject, entry: IndexEntry): JsonObject {
  const { namespace } = entry;
  const given = isObject(manifest['metadata']) ? manifest['metadata'] : {};
  const metadata = namespace === undefined ? omit(given, (key) => key === 'namespace') : { ...given, namespace };
  return isSecret(entry) ? hideSecret({ ...manifest, metadata }) : { ...manifest, metadata };
}
