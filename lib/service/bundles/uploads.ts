import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import * as v from 'valibot';
import { bodyOf, json, type ApiResponse, type Call } from '../../api/http.ts';
import { bundleName, checkCovers, type Caller } from '../../auth/policy.ts';
import { findBundle, findRevision, type Revision } from '../../bundles/bundles.ts';
import {
  readRevisionIndex,
  readManifest,
  readChunk,
  storeChunk,
  timeOfId,
  type IndexEntry,
} from '../../bundles/contents.ts';
import { StatusError } from '../../common/errors.ts';
import type { UploadPlan, Uploaded } from '../../contract/bundles.ts';
import { digest } from '../../kube/digest.ts';
import { isObject, jsonEqual, type JsonObject } from '../../kube/json.ts';
import { isSecret } from '../../kube/resource.ts';
import { leftOutReason } from '../../manifests/hooks.ts';
import { checkManifest, headerOf, HeaderSchema } from '../../manifests/manifests.ts';
import { MissingBlob } from '../../store/blobs.ts';
import { BlobRefSchema, type BlobRef } from '../../wire/blob.ts';
import { UPLOAD_LIFETIME } from '../cleanup.ts';
import { checkGuards, largePrunes, ReportPrune } from './guards.ts';
import { findEndings, type StoredDraft } from './notices.ts';
import { checkProposal, objectList, SETTINGS, Source } from './validate.ts';

const MAX_PIECES = 200;
const Base = v.optional(v.pipe(v.number(), v.safeInteger(), v.minValue(1)));

export const PlanSchema = v.strictObject({
  ...SETTINGS,
  reportPrune: ReportPrune,
  objects: objectList(
    v.object({ ...HeaderSchema.entries, leftOut: v.optional(v.pipe(v.string(), v.maxLength(500))), source: Source }),
  ),
});
export const PieceSchema = v.strictObject({
  base: Base,
  manifests: objectList(v.object({ source: Source, object: v.custom<JsonObject>(isObject, 'must be an object') })),
});
export const ProposalSchema = v.strictObject({
  ...SETTINGS,
  base: Base,
  pieces: v.pipe(v.array(BlobRefSchema), v.maxLength(MAX_PIECES)),
  objects: objectList(v.object({ source: Source, digest: v.pipe(v.string(), v.regex(/^[\w-]{22}$/)) })),
});
export type Proposal = v.InferOutput<typeof ProposalSchema>;

export async function planUpload(call: Call): Promise<ApiResponse> {
  const body = bodyOf(call, PlanSchema);
  const bundle = bundleName(call);
  const { current, desired, objects } = await checkProposal(call, bundle, body, body.objects);
  const draft = { bundle, desired, headers: objects };
  await checkGuards(call, draft, current, body);
  const prunes = await largePrunes(call, draft, current, body.reportPrune);
  const ends = await findEndings(call.services, draft, current);
  const entries = current === undefined ? [] : (await readRevisionIndex(call.services, current)).all;
  const stored = entries.filter((entry) => !isSecret(entry)).map((entry) => entry.digest);
  return json({ base: current?.number, stored, ends, prunes } satisfies UploadPlan);
}

async function entriesOfBase(caller: Caller, bundle: string, base: number | undefined): Promise<readonly IndexEntry[]> {
  const current = await findBundle(caller.services.table, bundle);
  checkCovers(caller.token, current);
  if (base === undefined) return [];
  const revision = current && (await findRevision(caller.services.table, current, base));
  if (revision === undefined) throw new StatusError(`the bundle has no revision ${base}`, 404);
  checkCovers(caller.token, revision);
  return (await readRevisionIndex(caller.services, revision)).all;
}

/** A Secret has no digest to compare, so it is always sent, and compared here with the one that is stored. */
export async function uploadPiece(call: Call): Promise<ApiResponse> {
  const { services } = call;
  const bundle = bundleName(call);
  const { base, manifests } = bodyOf(call, PieceSchema);
  for (const { object, source } of manifests) checkManifest(object, source);
  const storedSecrets = (await entriesOfBase(call, bundle, base)).filter(isSecret);
  const [plain, secrets]: [JsonObject, JsonObject] = [{}, {}];

  const add = async ({ object, source }: (typeof manifests)[number]): Promise<string> => {
    const header = headerOf(object, source);
    const secret = isSecret(header);
    for (const entry of secret ? storedSecrets.filter(({ name }) => name === header.name) : []) {
      if (jsonEqual(await readManifest(services, bundle, entry), object)) return entry.digest;
    }
    const id = digest(secret ? randomBytes(16).toString('hex') : object);
    (secret ? secrets : plain)[id] = object;
    return id;
  };
  const digests = await pMap(manifests, add, { concurrency: 1 });
  const isEmpty = Object.keys({ ...plain, ...secrets }).length === 0;
  const piece = isEmpty ? undefined : await storeChunk(services, bundle, plain, secrets);
  return json({ piece, digests } satisfies Uploaded);
}

/** The last step's request, checked. What each object is comes from the stored manifest, not from the client. */
export async function readProposal(
  caller: Caller,
  bundle: string,
  body: Proposal,
): Promise<{ draft: StoredDraft; current: Revision | undefined }> {
  const pieces = new Map((await entriesOfBase(caller, bundle, body.base)).map((one) => [one.digest, one.piece]));
  for (const piece of body.pieces) for (const id of await digestsIn(caller, bundle, piece)) pieces.set(id, piece);

  const describe = async ({
    digest: id,
    source,
  }: (typeof body.objects)[number]): Promise<IndexEntry & { source: string }> => {
    const piece = pieces.get(id);
    const manifest = piece && (await readChunk(caller.services, bundle, piece))[id];
    if (piece === undefined || !isObject(manifest))
      throw new StatusError(`${source}: its manifest was not uploaded`, 409);
    return { ...headerOf(manifest, source), leftOut: leftOutReason(manifest), digest: id, piece, source };
  };
  const { objects, desired, current } = await checkProposal(
    caller,
    bundle,
    body,
    await pMap(body.objects, describe, { concurrency: 4 }),
  );
  return { draft: { bundle, desired, headers: objects.map(({ source: _source, ...entry }) => entry) }, current };
}

async function digestsIn(caller: Caller, bundle: string, piece: BlobRef): Promise<string[]> {
  const expired = new StatusError('an upload is unknown or more than an hour old: apply again', 409);
  if (!(caller.services.now() - timeOfId(piece.version) < UPLOAD_LIFETIME)) throw expired;
  try {
    return Object.keys(await readChunk(caller.services, bundle, piece));
  } catch (error) {
    throw error instanceof MissingBlob ? expired : error;
  }
}
