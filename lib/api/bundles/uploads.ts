import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import * as v from 'valibot';
import { BlobRefSchema, MissingBlob, type BlobRef } from '../../aws/blobs.ts';
import { Refusal } from '../../common/errors.ts';
import { findBundle, findRevision } from '../../desired/bundles.ts';
import { UPLOAD_LIFETIME } from '../../desired/cleanup.ts';
import { readIndex, readManifest, readPiece, storePiece, timeOfId, type Entry } from '../../desired/contents.ts';
import { checkManifest, HeaderSchema, headerOf } from '../../desired/manifests.ts';
import { digest } from '../../kube/digest.ts';
import { isObject, jsonEqual, type JsonObject } from '../../kube/json.ts';
import { isSecret } from '../../kube/resource.ts';
import { bodyOf, json, type ApiResponse, type Call } from '../http.ts';
import { bundleName, checkCovers } from './access.ts';
import { checkProposal, objectList, SETTINGS, Source, type Checked } from './proposal.ts';

/**
 * A bundle can outgrow one request, so it arrives in three steps:
 *
 *   plans      what each object is         →  refused, or the digests that the current revision (`base`) has
 *   pieces     the other manifests         →  a blob and their digests, for each request
 *   revisions  every digest, and the blobs →  one revision
 */
export interface Plan {
  base?: number | undefined;
  stored: string[];
}

export interface Uploaded {
  piece?: BlobRef | undefined;
  digests: string[];
}

const MAX_PIECES = 200;
const Base = v.optional(v.pipe(v.number(), v.safeInteger(), v.minValue(1)));

export const PlanSchema = v.strictObject({
  ...SETTINGS,
  objects: objectList(v.object({ ...HeaderSchema.entries, source: Source })),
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

export async function planUpload(call: Call): Promise<ApiResponse> {
  const body = bodyOf(call, PlanSchema);
  const { current } = await checkProposal(call, body, body.objects);
  const entries = current === undefined ? [] : (await readIndex(call.services, current)).all;
  const stored = entries.filter((entry) => !isSecret(entry)).map((entry) => entry.digest);
  return json({ base: current?.number, stored } satisfies Plan);
}

async function entriesOfBase(call: Call, base: number | undefined): Promise<readonly Entry[]> {
  const current = await findBundle(call.services.table, bundleName(call));
  checkCovers(call.token, current);
  if (base === undefined) return [];
  const revision = current && (await findRevision(call.services.table, current, base));
  if (revision === undefined) throw new Refusal(`the bundle has no revision ${base}`, 404);
  checkCovers(call.token, revision);
  return (await readIndex(call.services, revision)).all;
}

/** A Secret has no digest to compare, so it is always sent, and compared here with the one that is stored. */
export async function uploadPiece(call: Call): Promise<ApiResponse> {
  const { services } = call;
  const bundle = bundleName(call);
  const { base, manifests } = bodyOf(call, PieceSchema);
  for (const { object, source } of manifests) checkManifest(object, source);
  const storedSecrets = (await entriesOfBase(call, base)).filter(isSecret);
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
  const piece = isEmpty ? undefined : await storePiece(services, bundle, plain, secrets);
  return json({ piece, digests } satisfies Uploaded);
}

/** The last step's request, checked. What each object is comes from the stored manifest, not from the client. */
export async function readProposal(call: Call): Promise<Omit<Checked<Entry>, 'objects'> & { entries: Entry[] }> {
  const bundle = bundleName(call);
  const body = bodyOf(call, ProposalSchema);
  const pieces = new Map((await entriesOfBase(call, body.base)).map((one) => [one.digest, one.piece]));
  for (const piece of body.pieces) for (const id of await digestsIn(call, piece)) pieces.set(id, piece);

  const describe = async ({
    digest: id,
    source,
  }: (typeof body.objects)[number]): Promise<Entry & { source: string }> => {
    const piece = pieces.get(id);
    const manifest = piece && (await readPiece(call.services, bundle, piece))[id];
    if (piece === undefined || !isObject(manifest)) throw new Refusal(`${source}: its manifest was not uploaded`, 409);
    return { ...headerOf(manifest, source), digest: id, piece, source };
  };
  const { objects, ...checked } = await checkProposal(
    call,
    body,
    await pMap(body.objects, describe, { concurrency: 4 }),
  );
  return { ...checked, entries: objects.map(({ source: _source, ...entry }) => entry) };
}

async function digestsIn(call: Call, piece: BlobRef): Promise<string[]> {
  const expired = new Refusal('an upload is unknown or more than an hour old: apply again', 409);
  if (!(call.services.now() - timeOfId(piece.version) < UPLOAD_LIFETIME)) throw expired;
  try {
    return Object.keys(await readPiece(call.services, bundleName(call), piece));
  } catch (error) {
    throw error instanceof MissingBlob ? expired : error;
  }
}
