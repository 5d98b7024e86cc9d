// What is wrong with one bundle: its rollout, its objects, and what it has left behind.
import { listSome } from '../../common/text.ts';
import { PAUSED_ANNOTATION } from '../../kube/annotations.ts';
import { describeStage } from '../../contract/rollouts.ts';
import {
  isMissing,
  isTerminating,
  objectGravity,
  type BundleStatus,
  type ObjectStatus,
} from '../../contract/status.ts';
import { counted, localTime, sentence } from '../format.ts';
import { worstFirst } from './model.ts';
import type { FleetProblem, PlacedObject } from './problem-kinds.ts';

/** Without a command, it is `tidemark status BUNDLE`. */
type BundleFinding = Pick<FleetProblem, 'kind' | 'cause' | 'step' | 'objects'> & { command?: string[] };

/** `status` may have only the clusters that a filter keeps. A rollout and an action concern all, which `whole` has. */
export function bundleProblems(status: BundleStatus, whole: BundleStatus): FleetProblem[] {
  const { bundle } = status;
  const [rollout, objects] = [rolloutFinding(whole), objectsFinding(status)];
  // The objects that hold a rollout up, or that failed it, are the same story.
  const isOne = rollout?.kind === 'Rollout failed' || (rollout?.kind === 'Rolling out' && isPassing(objects));
  const findings = isOne ? [{ ...rollout, objects: objects?.objects }] : [rollout, objects];
  return [...findings, targetFinding(status), droppedFinding(status), leftClustersFinding(status)]
    .filter((finding) => finding !== undefined)
    .map((finding) => ({
      subject: bundle,
      status: whole,
      link: { view: 'bundle', bundle },
      ...finding,
      command: finding.command ?? ['tidemark', 'status', bundle],
    }));
}

function isPassing(finding: BundleFinding | undefined): boolean {
  return finding === undefined || finding.kind === 'Pending' || finding.kind === 'Not healthy yet';
}

function fixOrRollBack({ bundle, revision, partial }: BundleStatus): Pick<BundleFinding, 'step' | 'command'> {
  if (revision === 1 || partial) return { step: 'Mend the cause, and apply again.' };
  return {
    step: 'Mend the cause and apply again, or see what a rollback would do.',
    command: ['tidemark', 'rollback', bundle, '--dry-run'],
  };
}

function rolloutFinding(status: BundleStatus): BundleFinding | undefined {
  const { bundle, revision, rollout, rolledBack } = status;
  if (rollout?.phase === 'Failed') {
    const cause = sentence(`revision ${revision} stopped at ${describeStage(rollout)}: ${rollout.failure?.reason}`);
    return { kind: 'Rollout failed', cause, ...fixOrRollBack(status) };
  }
  if (rolledBack !== undefined) {
    const cause = sentence(
      `revision ${rolledBack.revision} failed, and ${revision} undoes it: ${rolledBack.failure?.reason}`,
    );
    return { kind: 'Rolled back', cause, step: 'Read the evidence, and mend the cause before you apply again.' };
  }
  if (rollout === undefined || rollout.phase === 'Finished') return undefined;
  if (rollout.phase === 'AwaitingPromotion') {
    return {
      kind: 'Awaiting promotion',
      cause: `Revision ${revision} has passed ${describeStage(rollout)}.`,
      step: 'Start the next stage when you are ready.',
      command: ['tidemark', 'promote', bundle, '--if-revision', String(revision), '--if-stage', String(rollout.stage)],
    };
  }
  const soak = rollout.soakEndsAt === undefined ? '' : `, and soaks until ${localTime(rollout.soakEndsAt)}`;
  const cause = `Revision ${revision} has been at ${describeStage(rollout)} since ${localTime(rollout.stageStartedAt)}${soak}.`;
  const held = status.clusters
    .filter((cell) => cell.rollout?.state === 'Rolling' && cell.rollout.stage === rollout.stage)
    .filter(({ blocked, state }) => blocked || state === 'Unknown')
    .map(({ cluster }) => cluster);
  const step =
    held.length === 0
      ? 'It goes on by itself.'
      : `It cannot go on in ${listSome(held, 3)}. End the pause there, or mend what hides its state.`;
  return { kind: 'Rolling out', cause, step };
}

/** The bundle's own reason is about its clusters or its rollout. A partial view has only this of the rollout. */
function targetFinding({ reason, cause: about = 'clusterMissing', rollout }: BundleStatus): BundleFinding | undefined {
  if (reason === undefined) return undefined;
  const cause = sentence(reason);
  if (about === 'clusterMissing') {
    return {
      kind: 'Cluster missing',
      cause,
      step: 'Add or label the cluster, or apply the bundle to others.',
      command: ['tidemark', 'cluster', 'list'],
    };
  }
  const kind = about === 'rolloutFailed' ? 'Rollout failed' : 'Rolling out';
  return rollout ? undefined : { kind, cause, step: 'Ask someone whose token sees all of the bundle.' };
}

function objectsFinding(status: BundleStatus): BundleFinding | undefined {
  const { bundle, clusters, partial } = status;
  const all = clusters.flatMap(({ cluster, objects }) => objects.map((object) => ({ cluster, object })));
  const worst = worstFirst(all, ({ object }) => objectGravity(object));
  const [first] = worst;
  if (first === undefined) return waitingFinding(status);
  const count = clusters.reduce((sum, { omitted }) => sum + (omitted?.objects ?? 0), all.length);
  const where = listSome([...new Set(worst.map(({ cluster }) => cluster))], 3);
  return {
    ...adviceOn(status, first.cluster, first.object),
    cause: `${counted(count, 'object')} in ${where} ${count === 1 ? 'is' : 'are'} not in sync or not healthy.`,
    objects: { bundle, isPartial: partial === true, worst, count },
  };
}

export function adviceOn(status: BundleStatus, cluster: string, object: ObjectStatus): Omit<BundleFinding, 'cause'> {
  const state = object.lastKnown ?? object.state;
  const namespace = object.namespace === undefined ? [] : ['-n', object.namespace];
  const command = ['tidemark', 'changes', '--cluster', cluster, ...namespace, '--since', '1h'];
  if (state === 'Failed') return { kind: 'Failed', ...fixOrRollBack(status) };
  if (object.health === 'Degraded') return { kind: 'Degraded', step: 'See what changed just before.', command };
  if (state === 'Contested') {
    return { kind: 'Contested', step: 'Find the other writer. Stop it, or leave it the field with --ignore.', command };
  }
  if (isMissing(object)) {
    const step = status.observe
      ? 'The bundle only observes. Take the missing object out of its manifests, or apply it without --observe.'
      : 'The missing object is created when writing resumes. To do without it, take it out of the manifests and apply.';
    return { kind: 'Drifted', step, command };
  }
  if (state === 'Drifted') {
    const step = status.observe
      ? 'The bundle only observes. Put the live values in its manifests, or apply it without --observe.'
      : 'This is undone when writing resumes. To keep it, put the live values in the manifests and apply.';
    return { kind: 'Drifted', step, command };
  }
  if (state === 'Paused') return { kind: 'Paused', step: `Remove the annotation ${PAUSED_ANNOTATION} to resume.` };
  if (state === 'Unknown') return { kind: 'State unknown', step: 'Mend the cause that the object names.' };
  if (isTerminating(object)) {
    return { kind: 'Being deleted', step: 'If this lasts, find the finalizer that holds it.', command };
  }
  if (status.clusters.some((one) => one.cluster === cluster && one.rollout?.state === 'Halted')) {
    return { kind: 'Rollout failed', ...fixOrRollBack(status) };
  }
  if (state === 'Pending') return { kind: 'Pending', step: 'It goes on by itself, unless it is paused.' };
  return { kind: 'Not healthy yet', step: 'If this lasts, see what changed just before.', command };
}

/** No object stands out, but the bundle is not in sync and healthy. An `Unknown` state is its cluster's problem. */
function waitingFinding({ clusters }: BundleStatus): BundleFinding | undefined {
  // A cluster that waits for its stage is the rollout's story, and may need a promotion.
  const pending = clusters.find(({ state, revision }) => state === 'Pending' && revision > 0);
  if (pending !== undefined) {
    return {
      kind: 'Pending',
      cause: sentence(`in ${pending.cluster}, ${pending.reason ?? 'a check is due'}`),
      step: 'It goes on by itself.',
    };
  }
  const unseen = clusters
    .filter(({ state, health }) => health === 'Unknown' && state !== 'Unknown')
    .map(({ cluster }) => cluster);
  if (unseen.length === 0) return undefined;
  const cause = `The health of some objects in ${listSome(unseen, 3)} cannot be judged.`;
  return { kind: 'Health unknown', cause, step: 'See which, and why. Health needs their kinds to be recorded.' };
}

function droppedFinding({ bundle, clusters, partial }: BundleStatus): BundleFinding | undefined {
  const all = clusters.flatMap(({ cluster, dropped }) => dropped.map((object) => ({ cluster, object })));
  if (all.length === 0) return undefined;
  const worst: PlacedObject[] = worstFirst(all, ({ object }) => Number(object.failed));
  const count = clusters.reduce((sum, { omitted }) => sum + (omitted?.dropped ?? 0), all.length);
  const hasFailed = all.some(({ object }) => object.failed);
  return {
    kind: hasFailed ? 'Not pruned' : 'Left behind',
    cause: `${counted(count, 'object')} that the bundle no longer names ${count === 1 ? 'is' : 'are'} still there.`,
    step: hasFailed ? 'Mend the cause, and apply again.' : 'Apply with --prune to delete what may be deleted.',
    objects: { bundle, isPartial: partial === true, worst, count },
  };
}

function leftClustersFinding({ leftBehind = [] }: BundleStatus): BundleFinding | undefined {
  if (leftBehind.length === 0) return undefined;
  const names = listSome(
    leftBehind.map(({ cluster }) => cluster),
    3,
  );
  return {
    kind: 'Left behind',
    cause: `It no longer targets ${names}. What it wrote there goes on running, and is not repaired.`,
    step: 'Delete those objects, or apply the bundle there again.',
  };
}
