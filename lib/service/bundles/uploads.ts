import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import { authorize, checkCovers } from '../../auth/policy.ts';
import { findBundle, findRevision, isExpired, type Revision } from '../../bundles/bundles.ts';
import {
  readChunk,
  readManifest,
  readRevisionIndex,
  storeChunk,
  timeOfId,
  type IndexEntry,
} from '../../bundles/contents.ts';
import { StatusError } from '../../common/errors.ts';
import type { Uploaded, UploadPlan } from '../../contract/bundles.ts';
import { digest } from '../../kube/digest.ts';
import { isObject, jsonEqual, type JsonObject } from '../../kube/json.ts';
import { isSensitive } from '../../kube/sensitive.ts';
import { derivedNameOf, leftOutReason, waveAndHookOf } from '../../manifests/hooks.ts';
import { checkManifest, describeObject, headerOf } from '../../manifests/manifests.ts';
import { MissingBlob } from '../../store/blobs.ts';
import type { BlobRef } from '../../wire/blob.ts';
import type { Caller } from '../caller.ts';
import { UPLOAD_LIFETIME } from '../cleanup.ts';
import { checkGuards, largePrunes } from './guards.ts';
import { findEndings, type StoredDraft } from './notices.ts';
import type { ApplyRequest, ChunkRequest, PlanRequest } from './requests.ts';
import { validateBundle } from './validate.ts';
import { checkPlannedValues, withVariables } from './values.ts';

/** The first step of an apply: it validates the objects' headers, and says which manifests need no upload. */
export async function planUpload(caller: Caller, bundle: string, request: PlanRequest): Promise<UploadPlan> {
  authorize(caller.token, 'diffBundle');
  const { current, desired, objects } = await validateBundle(caller, bundle, request, request.objects);
  await checkPlannedValues(caller.services, desired, objects);
  const draft = { bundle, desired, headers: objects };
  await checkGuards(caller, draft, current, request);
  const prunes = await largePrunes(caller, draft, current, request.reportPrune);
  const ends = await findEndings(caller.services, draft, current);
  const entries = current === undefined ? [] : (await readRevisionIndex(caller.services, current)).all;
  const stored = entries.filter((entry) => !isSensitive(entry)).map((entry) => entry.digest);
  return { base: current?.number, stored, ends, prunes };
}

/** An apply reuses the chunks of its base, so it must check this against the revision that it replaces. */
export function checkBase(current: Revision | undefined, base: number | undefined): void {
  if (current === undefined || base === undefined || !isExpired(current, base)) return;
  throw new StatusError(
    `--revision-history-limit deleted revision ${base} while this upload built on it: apply again`,
    409,
  );
}

async function entriesOfBase(caller: Caller, bundle: string, base: number | undefined): Promise<readonly IndexEntry[]> {
  const current = await findBundle(caller.services.table, bundle);
  checkCovers(caller.token, current);
  if (base === undefined) return [];
  checkBase(current, base);
  const revision = current && (await findRevision(caller.services.table, current, base));
  if (revision === undefined) throw new StatusError(`the bundle has no revision ${base}`, 404);
  checkCovers(caller.token, revision);
  return (await readRevisionIndex(caller.services, revision)).all;
}

/**
 * The second step of an apply: it stores a chunk of manifests. A Secret's digest is random, so the client cannot tell
 * whether the Secret changed. It sends every Secret, and this compares each with the stored one.
 */
export async function uploadChunk(
  caller: Caller,
  bundle: string,
  { base, manifests }: ChunkRequest,
): Promise<Uploaded> {
  authorize(caller.token, 'diffBundle');
  const { services } = caller;
  for (const { object, source } of manifests) checkManifest(object, source);
  const storedSecrets = (await entriesOfBase(caller, bundle, base)).filter(isSensitive);
  const [plain, secrets]: [JsonObject, JsonObject] = [{}, {}];

  const add = async ({ object, source }: (typeof manifests)[number]): Promise<string> => {
    const header = headerOf(object, source);
    const secret = isSensitive(header);
    for (const entry of secret ? storedSecrets.filter(({ name }) => name === header.name) : []) {
      if (jsonEqual(await readManifest(services, bundle, entry), object)) return entry.digest;
    }
    const id = digest(secret ? randomBytes(16).toString('hex') : object);
    (secret ? secrets : plain)[id] = object;
    return id;
  };
  const digests = await pMap(manifests, add, { concurrency: 1 });
  const isEmpty = Object.keys({ ...plain, ...secrets }).length === 0;
  const chunk = isEmpty ? undefined : await storeChunk(services, bundle, plain, secrets);
  return { piece: chunk, digests };
}

/**
 * Validates an apply request and builds the revision that it would make. Each object's header is read from the stored
 * manifest, because what the client claimed in its plan cannot be trusted.
 */
export async function draftApply(
  caller: Caller,
  bundle: string,
  request: ApplyRequest,
): Promise<{ draft: StoredDraft; current: Revision | undefined }> {
  const chunks = new Map((await entriesOfBase(caller, bundle, request.base)).map((one) => [one.digest, one.piece]));
  for (const chunk of request.pieces) for (const id of await digestsIn(caller, bundle, chunk)) chunks.set(id, chunk);

  const describe = async ({
    digest: id,
    source,
  }: (typeof request.objects)[number]): Promise<IndexEntry & { source: string }> => {
    const chunk = chunks.get(id);
    const manifest = chunk && (await readChunk(caller.services, bundle, chunk))[id];
    if (chunk === undefined || !isObject(manifest))
      throw new StatusError(`${source}: its manifest was not uploaded`, 409);
    const header = headerOf(manifest, source);
    if (!request.options.rollout && derivedNameOf(manifest) !== undefined) {
      throw new StatusError(
        `${source}: metadata.name: is required, since a hook can have generateName only with --rollout`,
      );
    }
    const order = request.options.rollout && waveAndHookOf(manifest, `${source}: ${describeObject(header)}`);
    return { ...header, ...order, leftOut: leftOutReason(manifest), digest: id, piece: chunk, source };
  };
  const { objects, desired, current } = await validateBundle(
    caller,
    bundle,
    request,
    await pMap(request.objects, describe, { concurrency: 4 }),
  );
  return { draft: { bundle, desired, ...(await withVariables(caller.services, bundle, desired, objects)) }, current };
}

async function digestsIn(caller: Caller, bundle: string, chunk: BlobRef): Promise<string[]> {
  const expired = new StatusError('an upload is unknown or more than an hour old: apply again', 409);
  if (!(caller.services.now() - timeOfId(chunk.version) < UPLOAD_LIFETIME)) throw expired;
  try {
    return Object.keys(await readChunk(caller.services, bundle, chunk));
  } catch (error) {
    throw error instanceof MissingBlob ? expired : error;
  }
}
