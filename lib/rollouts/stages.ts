// lib/rollouts takes a revision from stage to stage. It decides only which clusters may have the revision:
//
//   stages.ts     fixes the stages when the revision is made
//   standing.ts   reads how each cluster stands, from the placement that its checks write (reconcile/rollout/)
//   decide.ts     decides what follows from that, as a pure function
//   advance.ts    stores the decision, and queues the next stage's checks
//   roll-back.ts  makes the revision that undoes a failed one
//
// A rollout is stored in its bundle's own item. So one conditional write orders every step of it against a new
// revision, a promotion and a second worker. This folder may import reconcile, changes and the layers below them.
import { assignedNumber } from '../bundles/assignment.ts';
import { needsNoStages, targets, type Desired, type Revision, type Rollout } from '../bundles/bundles.ts';
import type { Cluster } from '../clusters/clusters.ts';
import { messageOf, StatusError } from '../common/errors.ts';
import { listSome } from '../common/text.ts';
import type { Stage } from '../contract/rollouts.ts';
import { matchesLabels, parseLabelSelector } from '../kube/labels.ts';

/** Sorts clusters into stages. The first selector that matches wins, and the rest form a last stage. */
export function stagesOf(selectors: readonly string[], clusters: readonly Cluster[]): Stage[] {
  if (clusters.length === 0) throw new StatusError('a rollout needs a cluster, and the bundle targets none', 409);
  let left = clusters;
  const stages = selectors.map((selector): Stage => {
    const isSelected = matcherOf(selector);
    const members = left.filter(isSelected);
    if (members.length === 0) {
      const why = clusters.some(isSelected)
        ? 'matches only clusters that an earlier --stage has taken'
        : `matches none of the bundle's clusters (${listSome(namesOf(clusters))})`;
      throw new StatusError(`--stage ${selector} ${why}: see their labels with "tidemark cluster list"`);
    }
    left = left.filter((cluster) => !isSelected(cluster));
    return { selector, clusters: namesOf(members) };
  });
  return left.length === 0 ? stages : [...stages, { clusters: namesOf(left) }];
}

function matcherOf(selector: string): (cluster: Cluster) => boolean {
  try {
    const parsed = parseLabelSelector(selector);
    return ({ labels }) => matchesLabels(parsed, labels);
  } catch (error) {
    throw new StatusError(`--stage ${selector}: ${messageOf(error)}`);
  }
}

function namesOf(clusters: readonly Cluster[]): string[] {
  return clusters.map(({ name }) => name);
}

/** The number of the newest revision that needs no more stages, or 0 if there is none. */
export function lastFinishedOf(current: Revision | undefined): number {
  if (current === undefined) return 0;
  return needsNoStages(current) ? current.number : (current.rollout?.lastFinished ?? 0);
}

/** The rollout that the revision after `current` starts with, if it has one. */
export function newRollout(
  { target, options, atOnce }: Pick<Desired, 'target' | 'options' | 'atOnce'>,
  current: Revision | undefined,
  fleet: readonly Cluster[],
  now: number,
): Rollout | undefined {
  const clusters = fleet.filter((cluster) => targets(target, cluster));
  if (options.rollout === undefined || (atOnce && clusters.length === 0)) return undefined;
  const earlier = new Map<number, string[]>();
  for (const cluster of clusters) {
    const number = current === undefined ? 0 : assignedNumber(current, cluster);
    if (!earlier.has(number)) earlier.set(number, []);
    earlier.get(number)?.push(cluster.name);
  }
  return {
    revision: (current?.number ?? 0) + 1,
    phase: 'Progressing',
    stages: stagesOf(atOnce ? [] : options.rollout.stages, clusters),
    stage: 1,
    stageStartedAt: now,
    earlier: [...earlier].map(([revision, names]) => ({ revision, clusters: names })),
    lastFinished: lastFinishedOf(current),
    writes: 1,
  };
}
