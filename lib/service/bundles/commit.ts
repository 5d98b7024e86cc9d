import { checkCovers, type Caller } from '../../auth/policy.ts';
import { authorOf } from '../../auth/tokens.ts';
import {
  commitRevision,
  findRevision,
  targets,
  unknownBundle,
  type NewRevision,
  type Desired,
  type Revision,
} from '../../bundles/bundles.ts';
import { readRevisionIndex, storeIndex, type IndexEntry } from '../../bundles/contents.ts';
import { pauseOver, readPauses } from '../../bundles/pauses.ts';
import { listClusters } from '../../clusters/clusters.ts';
import { StatusError } from '../../common/errors.ts';
import type { Committed, Notices, Options, RevisionInfo } from '../../contract/bundles.ts';
import { describePause } from '../../contract/pauses.ts';
import { digest } from '../../kube/digest.ts';
import { objectId } from '../../manifests/manifests.ts';
import type { Services } from '../../store/services.ts';
import type { BlobRef } from '../../wire/blob.ts';
import { queueBundles } from '../../work/reconcile.ts';
import { checkGuards, type Guards } from './guards.ts';
import { noticesOf, type StoredDraft } from './notices.ts';
import { countApplied } from './validate.ts';

export function infoOf({
  index: _index,
  namespaces: _namespaces,
  confinedTo: _confinedTo,
  ...info
}: Revision): RevisionInfo {
  return info;
}

interface CommitDecision {
  /** Absent when the current revision is to stay. */
  change?: Omit<NewRevision, 'author' | 'createdAt'>;
  notices: Notices;
}

/**
 * `decide` runs again if another revision comes first, so what it checks holds for the revision that is replaced.
 * Clusters are checked even when nothing changed, so that applying again makes up for a message that was lost.
 */
async function commit(
  { services, token }: Caller,
  bundle: string,
  decide: (current: Revision | undefined) => Promise<CommitDecision>,
): Promise<Committed> {
  let before: Revision | undefined;
  let notices = noNotices();
  const { revision, changed } = await commitRevision(services.table, bundle, async (current) => {
    checkCovers(token, (before = current));
    const { change, ...decision } = await decide(current);
    notices = decision.notices;
    const confinedTo = token.namespaces ?? change?.confinedTo;
    return change && { ...change, confinedTo, author: authorOf(token), createdAt: services.now() };
  });
  const askedAt = services.now();
  const [clusters, pauses] = await Promise.all([listClusters(services.table), readPauses(services)]);
  const keepsHolds =
    !changed && token.namespaces !== undefined && token.namespaces.join() !== revision.confinedTo?.join();
  const checks = clusters
    .filter((cluster) => [revision, before].some((one) => one !== undefined && targets(one.target, cluster)))
    .map(({ name }) => ({ cluster: name, bundle, askedAt, keepsHolds }));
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
  const delays = targeted.length === 0 ? ['it targets no cluster at present'] : [...holding].map(describePause);
  return { ...infoOf(revision), changed, askedAt, ...notices, warnings: [...notices.warnings, ...delays] };
}

function noNotices(): Notices {
  return { ends: [], leftOut: [], warnings: [] };
}

async function isSame(
  services: Services,
  current: Revision,
  next: Omit<Desired, 'index'>,
  entries: readonly IndexEntry[],
): Promise<boolean> {
  const summary = ({ target, options }: typeof next, objects: readonly IndexEntry[]): string =>
    digest([target, options, objects.map((entry) => `${objectId(entry)} ${entry.digest}`).sort()]);
  // A token with other limits may reach what the current revision could not.
  if (current.confinedTo !== undefined && current.confinedTo.join() !== next.confinedTo?.join()) return false;
  return summary(current, (await readRevisionIndex(services, current)).all) === summary(next, entries);
}

export async function commitApply(
  caller: Caller,
  draft: StoredDraft,
  { message, ...guards }: Guards & Pick<Revision, 'message'>,
): Promise<Committed> {
  const { services } = caller;
  const { bundle, desired, headers } = draft;
  let index: BlobRef | undefined;
  return commit(caller, bundle, async (current) => {
    await checkGuards(caller, draft, current, guards);
    const notices = await noticesOf(services, draft, current);
    if (current !== undefined && (await isSame(services, current, desired, headers))) {
      if (message && message !== current.message) notices.warnings.push('nothing changed, so the message is not kept');
      return { notices };
    }
    index ??= await storeIndex(services, bundle, headers);
    return { notices, change: { ...desired, index, action: 'apply', message: message || undefined } };
  });
}

export interface Rollback extends StoredDraft {
  desired: Desired;
  restores: number;
}

/** The revision that a rollback would make, once it has passed its guards. */
export async function draftRollback(
  caller: Caller,
  current: Revision,
  { to, ...guards }: Guards & { to?: number | undefined },
): Promise<Rollback> {
  const { services, token } = caller;
  const { bundle } = current;
  checkCovers(token, current);
  const number = to ?? current.number - 1;
  if (number === 0) throw new StatusError(`the bundle "${bundle}" has no earlier revision`, 409);
  const earlier = await requireRevision(caller, current, number);
  if (earlier.action === 'delete')
    throw new StatusError(`revision ${number} deleted the bundle: pass --to with another`, 409);
  const { target, index, namespaces } = earlier;
  const headers = (await readRevisionIndex(services, earlier)).all;
  const objects = countApplied(bundle, headers);
  // A limit stays, so that a rollback by an admin writes nothing that the revision's author could not.
  const confinedTo = token.namespaces ?? earlier.confinedTo;
  // Consent was given for what that revision dropped, not for what has been added since.
  const options = { ...earlier.options, allowDelete: [] };
  const desired =
    number === current.number
      ? { ...current, confinedTo }
      : { target, index, objects, namespaces, confinedTo, options };
  const draft = { bundle, desired, headers, restores: number };
  await checkGuards(caller, draft, current, guards);
  return draft;
}

async function requireRevision({ services, token }: Caller, current: Revision, number: number): Promise<Revision> {
  const revision = await findRevision(services.table, current, number);
  if (revision === undefined) throw new StatusError(`the bundle "${current.bundle}" has no revision ${number}`, 404);
  checkCovers(token, revision);
  return revision;
}

export async function commitRollback(
  caller: Caller,
  bundle: string,
  asked: Guards & { to?: number | undefined },
): Promise<Committed> {
  return commit(caller, bundle, async (current) => {
    if (current === undefined) throw unknownBundle(bundle);
    const draft = await draftRollback(caller, current, asked);
    const { desired, restores } = draft;
    const notices = await noticesOf(caller.services, draft, current);
    return restores === current.number
      ? { notices }
      : { notices, change: { ...desired, action: 'rollback', restores } };
  });
}

export type DeletionOptions = Pick<Options, 'prune' | 'allowDelete' | 'takeOver'>;

export async function commitDeletion(caller: Caller, bundle: string, asked: DeletionOptions): Promise<Committed> {
  return commit(caller, bundle, async (current) => {
    if (current === undefined) throw unknownBundle(bundle);
    if (current.action === 'delete' && !current.options.prune && asked.prune) {
      const advice = `run "tidemark rollback ${bundle}" first`;
      throw new StatusError(`the bundle "${bundle}" was deleted, and its objects were let go: ${advice}`, 409);
    }
    const notices = noNotices();
    const options = { observe: false, ignore: [], ...asked, takeOver: asked.takeOver || current.options.takeOver };
    if (current.action === 'delete' && digest(current.options) === digest(options)) return { notices };
    const { target, namespaces } = current;
    return { notices, change: { target, namespaces, objects: 0, options, action: 'delete' } };
  });
}
