import { authorize, checkCovers } from '../../auth/policy.ts';
import {
  desiredToRestore,
  requireBundle,
  requireRevision,
  unknownBundle,
  type Desired,
  type Revision,
} from '../../bundles/bundles.ts';
import { readRevisionIndex } from '../../bundles/contents.ts';
import { StatusError } from '../../common/errors.ts';
import type { Committed, RollbackPlan } from '../../contract/bundles.ts';
import type { Caller } from '../caller.ts';
import { commit } from './commit.ts';
import { checkGuards, largePrunes } from './guards.ts';
import { findEndings, noticesOf, type StoredDraft } from './notices.ts';
import type { RollbackPlanRequest, RollbackRequest } from './requests.ts';
import { checkRollout } from './rollout-checks.ts';
import { countApplied } from './validate.ts';

interface RollbackDraft extends StoredDraft {
  desired: Desired;
  restores: number;
}

/** Builds the revision that a rollback would make, and checks the request's guards against it. It stores nothing. */
export async function draftRollback(
  caller: Caller,
  current: Revision,
  { to, ...guards }: RollbackRequest,
): Promise<RollbackDraft> {
  const { services, token } = caller;
  const { bundle } = current;
  checkCovers(token, current);
  const number = to ?? current.number - 1;
  if (number === 0) throw new StatusError(`the bundle "${bundle}" has no earlier revision`, 409);
  const earlier = await requireRevision(services.table, current, number);
  checkCovers(token, earlier);
  if (to === undefined && earlier.rollout?.phase === 'Failed') {
    const { lastFinished } = earlier.rollout;
    const hint = lastFinished === 0 ? '' : `, such as ${lastFinished}, the last that had finished by then`;
    throw new StatusError(
      `the rollout of revision ${number} failed: pass --to with the revision that you mean${hint}`,
      409,
    );
  }
  if (earlier.action === 'delete')
    throw new StatusError(`revision ${number} deleted the bundle: pass --to with another`, 409);
  const headers = (await readRevisionIndex(services, earlier)).all;
  const restored = { ...desiredToRestore(earlier, token.namespaces), objects: countApplied(bundle, headers) };
  const desired = number === current.number ? { ...current, confinedTo: restored.confinedTo } : restored;
  if (number !== current.number) await checkRollout(caller, desired, current);
  const draft = { bundle, desired, headers, restores: number };
  await checkGuards(caller, draft, current, guards);
  return draft;
}

/** A rollback makes a new revision with the contents of an earlier one. */
export async function rollBack(caller: Caller, bundle: string, request: RollbackRequest): Promise<Committed> {
  authorize(caller.token, 'writeBundle');
  return commit(caller, bundle, async (current) => {
    if (current === undefined) throw unknownBundle(bundle);
    const draft = await draftRollback(caller, current, request);
    const { desired, restores } = draft;
    const notices = await noticesOf(caller.services, draft, current);
    return restores === current.number
      ? { notices }
      : { notices, change: { ...desired, action: 'rollback', restores } };
  });
}

export async function planRollback(
  caller: Caller,
  bundle: string,
  request: RollbackPlanRequest,
): Promise<RollbackPlan> {
  authorize(caller.token, 'writeBundle');
  const current = await requireBundle(caller.services.table, bundle);
  const draft = await draftRollback(caller, current, request);
  const prunes = await largePrunes(caller, draft, current, request.reportPrune);
  const ends = await findEndings(caller.services, draft, current);
  return { restores: draft.restores, ends, prunes };
}
