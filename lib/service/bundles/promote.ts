import { authorize, checkCovers } from '../../auth/policy.ts';
import { authorOf } from '../../auth/tokens.ts';
import {
  findRevision,
  hasRollout,
  requireBundle,
  type Revision,
  type RevisionWithRollout,
} from '../../bundles/bundles.ts';
import { StatusError } from '../../common/errors.ts';
import { listSome } from '../../common/text.ts';
import { describeHoldup, describeStage, type Promoted, type PromoteRequest } from '../../contract/rollouts.ts';
import { passStage } from '../../rollouts/advance.ts';
import { answerable, readStandings } from '../../rollouts/standing.ts';
import type { Caller } from '../caller.ts';
import { rolloutInfoOf } from './commit.ts';

const MOST_TRIES = 4;

/** Ends the current stage now. That cuts a soak short, but never skips a cluster that is not healthy (P9). */
export async function promote(
  { services, token }: Caller,
  bundle: string,
  { ifRevision, ifStage }: PromoteRequest,
): Promise<Promoted> {
  authorize(token, 'writeBundle');
  let first: RevisionWithRollout | undefined;
  for (let tries = 0; tries < MOST_TRIES; tries++) {
    const current = await requireBundle(services.table, bundle);
    checkCovers(token, current);
    const revision = promotable(current, ifRevision ?? first?.number);
    if (first === undefined && ifStage !== undefined && ifStage !== revision.rollout.stage) {
      throw new StatusError(`the rollout is at ${describeStage(revision.rollout)}, and not at stage ${ifStage}`, 409);
    }
    first ??= revision;
    // The next stage prunes what its clusters' earlier revisions named, which may lie beyond this revision's namespaces.
    for (const { revision: number } of revision.rollout.earlier)
      checkCovers(token, await findRevision(services.table, current, number));
    // The stage ended meanwhile, and the user has not seen the next one.
    if (revision.rollout.stage !== first.rollout.stage) return { bundle, rollout: rolloutInfoOf(revision.rollout) };

    const standings = await readStandings(services, revision);
    const [holder, ...others] = answerable(revision.rollout, standings).filter(({ holdups }) => holdups.length > 0);
    const stage = describeStage(revision.rollout);
    if (standings.length === 0) throw new StatusError(`${stage} has no cluster left: apply again`, 409);
    if (holder !== undefined) {
      const why = holder.holdups.slice(0, 1).map(describeHoldup).join();
      const also = others.length === 0 ? '' : `. Nor is ${listSome(others.map(({ cluster }) => cluster))}`;
      throw new StatusError(`${stage} cannot end, since ${holder.cluster} is not healthy: ${why}${also}`, 409);
    }
    const rollout = await passStage(services, revision);
    if (rollout === undefined) continue;
    services.log.info('promoted', { bundle, revision: revision.number, author: authorOf(token) });
    return { bundle, rollout: rolloutInfoOf(rollout) };
  }
  throw new StatusError('the rollout keeps changing: try again', 409);
}

function promotable(current: Revision, expected: number | undefined): RevisionWithRollout {
  const what = `revision ${current.number} of the bundle "${current.bundle}"`;
  if (expected !== undefined && expected !== current.number) {
    throw new StatusError(`${what}, by ${current.author}, is the current one, and not ${expected}`, 409);
  }
  if (!hasRollout(current)) throw new StatusError(`${what} has no rollout to promote`, 409);
  const { phase, failure } = current.rollout;
  if (phase === 'Finished')
    throw new StatusError(`the rollout of ${what} has finished, so there is nothing to promote`, 409);
  if (failure === undefined) return current;
  throw new StatusError(`the rollout of ${what} has failed: ${failure.reason}. Apply again, or roll back`, 409);
}
