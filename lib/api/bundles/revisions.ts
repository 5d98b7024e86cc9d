import * as v from 'valibot';
import type { BlobRef } from '../../aws/blobs.ts';
import type { Services } from '../../aws/services.ts';
import { Refusal } from '../../common/errors.ts';
import { validate } from '../../common/validate.ts';
import {
  commitRevision,
  findRevision,
  OptionsSchema,
  revisionsFrom,
  targets,
  unknownBundle,
  type Change,
  type Desired,
  type Revision,
} from '../../desired/bundles.ts';
import { listClusters } from '../../desired/clusters.ts';
import { readIndex, storeIndex, type Entry } from '../../desired/contents.ts';
import { objectId } from '../../desired/manifests.ts';
import { describePause, pauseOver, readPauses } from '../../desired/pauses.ts';
import { authorOf } from '../../desired/tokens.ts';
import { queueBundles } from '../../desired/work.ts';
import { digest } from '../../kube/digest.ts';
import { bodyOf, json, type ApiResponse, type Call } from '../http.ts';
import { bundleName, checkCovers, covers, requireBundle } from './access.ts';
import { readProposal } from './uploads.ts';

export type RevisionInfo = Omit<Revision, 'index' | 'namespaces' | 'confinedTo'>;

export interface Committed extends RevisionInfo {
  /** False when the current revision said all this already. */
  changed: boolean;
  /** For asking status whether the check that this queued has ended. */
  askedAt: number;
  /** Why it will not be written for now. */
  warnings: string[];
}

function infoOf({ index: _index, namespaces: _namespaces, confinedTo: _confinedTo, ...info }: Revision): RevisionInfo {
  return info;
}

type Decide = (current: Revision | undefined) => Promise<Omit<Change, 'author' | 'createdAt'> | undefined>;

/** Clusters are checked even when nothing changed, so that applying again makes up for a message that was lost. */
async function commit(call: Call, decide: Decide): Promise<ApiResponse> {
  const { services, token } = call;
  const bundle = bundleName(call);
  let before: Revision | undefined;
  const { revision, changed } = await commitRevision(services.table, bundle, async (current) => {
    checkCovers(token, (before = current));
    const change = await decide(current);
    const confinedTo = token.namespaces ?? change?.confinedTo;
    return change && { ...change, confinedTo, author: authorOf(token), createdAt: services.now() };
  });
  const askedAt = services.now();
  const [clusters, pauses] = await Promise.all([listClusters(services.table), readPauses(services)]);
  const checks = clusters
    .filter((cluster) => [revision, before].some((one) => one !== undefined && targets(one.target, cluster)))
    .map(({ name }) => ({ cluster: name, bundle, askedAt }));
  await queueBundles(services, checks, `revision ${revision.number} ${askedAt}`);
  if (changed)
    services.log.info('new revision', {
      bundle,
      revision: revision.number,
      action: revision.action,
      author: revision.author,
    });
  const targeted = clusters.filter((cluster) => targets(revision.target, cluster));
  const holding = new Set(targeted.flatMap(({ name }) => pauseOver(pauses, name, bundle) ?? []));
  const warnings = targeted.length === 0 ? ['it targets no cluster at present'] : [...holding].map(describePause);
  return json({ ...infoOf(revision), changed, askedAt, warnings } satisfies Committed);
}

async function isSame(
  services: Services,
  current: Revision,
  next: Omit<Desired, 'index'>,
  entries: readonly Entry[],
): Promise<boolean> {
  const summary = ({ target, options }: typeof next, objects: readonly Entry[]): string =>
    digest([target, options, objects.map((entry) => `${objectId(entry)} ${entry.digest}`).sort()]);
  // A token with other limits may reach what the current revision could not.
  if (current.confinedTo !== undefined && current.confinedTo.join() !== next.confinedTo?.join()) return false;
  return summary(current, (await readIndex(services, current)).all) === summary(next, entries);
}

export async function applyBundle(call: Call): Promise<ApiResponse> {
  const { desired, entries } = await readProposal(call);
  let index: BlobRef | undefined;
  return commit(call, async (current) => {
    if (current !== undefined && (await isSame(call.services, current, desired, entries))) return undefined;
    index ??= await storeIndex(call.services, bundleName(call), entries);
    return { ...desired, index, action: 'apply' };
  });
}

export const DeletionSchema = v.pick(OptionsSchema, ['prune', 'allowDelete', 'takeOver']);
export const RollbackSchema = v.strictObject({ to: v.optional(v.pipe(v.number(), v.safeInteger(), v.minValue(1))) });

export async function rollBack(call: Call): Promise<ApiResponse> {
  const { to } = bodyOf(call, RollbackSchema);
  const bundle = bundleName(call);
  return commit(call, async (current) => {
    if (current === undefined) throw unknownBundle(bundle);
    const number = to ?? current.number - 1;
    if (number === 0) throw new Refusal(`the bundle "${bundle}" has no earlier revision`, 409);
    const earlier = await findRevision(call.services.table, current, number);
    if (earlier === undefined) throw new Refusal(`the bundle "${bundle}" has no revision ${number}`, 404);
    checkCovers(call.token, earlier);
    if (earlier.action === 'delete')
      throw new Refusal(`revision ${number} deleted the bundle: pass --to with another`, 409);
    if (number === current.number) return undefined;
    // A limit stays, so that a rollback by an admin writes nothing that the revision's author could not.
    const { target, index, objects, namespaces, confinedTo } = earlier;
    // Consent was given for what that revision dropped, not for what has been added since.
    const options = { ...earlier.options, allowDelete: [] };
    return { target, index, objects, namespaces, confinedTo, options, action: 'rollback', restores: number };
  });
}

export async function deleteBundle(call: Call): Promise<ApiResponse> {
  const asked = bodyOf(call, DeletionSchema);
  return commit(call, async (current) => {
    if (current === undefined) throw unknownBundle(bundleName(call));
    if (current.action === 'delete' && !current.options.prune && asked.prune) {
      const advice = `run "tidemark rollback ${current.bundle}" first`;
      throw new Refusal(`the bundle "${current.bundle}" was deleted, and its objects were let go: ${advice}`, 409);
    }
    const options = { observe: false, ignore: [], ...asked, takeOver: asked.takeOver || current.options.takeOver };
    if (current.action === 'delete' && digest(current.options) === digest(options)) return undefined;
    return { target: current.target, namespaces: current.namespaces, objects: 0, options, action: 'delete' };
  });
}

export interface RevisionPage {
  revisions: RevisionInfo[];
  /** Pass it as `before` for the next page. */
  next?: number;
}

const PAGE = 100;
const Before = v.nullable(
  v.pipe(v.string(), v.regex(/^[1-9]\d{0,8}$/, 'must be the number of a revision'), v.transform(Number)),
);

/** Newest first. A scoped token sees the revisions that lie within its scope. */
export async function listRevisions(call: Call): Promise<ApiResponse> {
  const { table } = call.services;
  const before = validate(Before, call.query.get('before'), 'before');
  const current = await requireBundle(table, bundleName(call));
  checkCovers(call.token, current);
  const first = await findRevision(table, current, Math.min(current.number, (before ?? Infinity) - 1));
  const page: RevisionPage = { revisions: [] };
  for await (const revision of first === undefined ? [] : revisionsFrom(table, first)) {
    if (covers(call.token, revision)) page.revisions.push(infoOf(revision));
    if (page.revisions.length === PAGE && revision.number > 1) return json({ ...page, next: revision.number });
  }
  return json(page);
}
