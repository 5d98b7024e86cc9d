// Gathers the evidence of a failure, from history alone. It starts from the objects of the revision and never leaves
// their namespaces, so any token that covers the revision may see it.
import type { Revision } from '../bundles/bundles.ts';
import { messageOf } from '../common/errors.ts';
import { plural } from '../common/text.ts';
import { formatDuration, SECOND } from '../common/time.ts';
import { sleep } from '../common/wait.ts';
import type { RolloutEvidence } from '../contract/evidence.ts';
import type { RolloutFailure } from '../contract/rollouts.ts';
import { boundedLine } from '../health/reasons.ts';
import { clusterHealth } from '../history/read/health.ts';
import type { Services } from '../store/services.ts';
import { gatherChanges } from './evidence-changes.ts';
import { gatherPodsAndEvents } from './evidence-pods.ts';
import type { Gathering } from './gathering.ts';

/** It is stored in the bundle's item, which every check reads. */
export const MAX_EVIDENCE_BYTES = 8 * 2 ** 10;
const MOST_TIME = 5 * SECOND;
const MOST_NOTES = 5;

/** It never rejects. After `timeLimit` it returns what it has. */
export async function gatherEvidence(
  services: Services,
  revision: Revision,
  { cluster, holdups }: RolloutFailure,
  timeLimit: number = MOST_TIME,
): Promise<RolloutEvidence | undefined> {
  if (cluster === undefined) return undefined;
  const evidence: RolloutEvidence = { changes: [], pods: [], events: [], notes: [] };
  const ended = new AbortController();
  const noteError = (what: string) => (error: unknown) => {
    // The error may name anything in the table, so only the log has it.
    services.log.warn('evidence is missing', { bundle: revision.bundle, cluster, what, error: messageOf(error) });
    evidence.notes.push(`${what} could not be read`);
  };
  const gather = async (): Promise<void> => {
    // This fixes the versions that are read, so a rollback that follows does not change what is found.
    const recording = await clusterHealth(services, cluster);
    const failing = holdups.flatMap(({ object }) => object ?? []);
    const hasTime = (): boolean => !ended.signal.aborted;
    const gathering: Gathering = { services, revision, cluster, recording, failing, hasTime, evidence };
    await Promise.all([
      gatherChanges(gathering).catch(noteError('what the revision changed')),
      gatherPodsAndEvents(gathering).catch(noteError('the pods and Events')),
    ]);
  };
  const done = gather().catch(noteError('history'));
  const isLate = await Promise.race([done.then(() => false), sleep(timeLimit, ended.signal).then(() => true)]);
  ended.abort();
  if (isLate) evidence.notes.unshift(`reading stopped after ${formatDuration(timeLimit)}, so some may be missing`);
  return bounded(evidence);
}

/** Cuts the longest list from its end, again and again, until the whole fits. */
export function bounded(found: RolloutEvidence): RolloutEvidence {
  const notes = [...new Set(found.notes)].slice(0, MOST_NOTES).map(boundedLine);
  const kept = { changes: found.changes.slice(0, 30), pods: found.pods.slice(0, 5), events: found.events.slice(0, 12) };
  const sizeOf = (value: object): number => Buffer.byteLength(JSON.stringify(value));
  for (;;) {
    const cut = (
      [
        ['changes', 'changed object'],
        ['pods', 'failing pod'],
        ['events', 'Event'],
      ] as const
    )
      .filter(([list]) => kept[list].length < found[list].length)
      .map(([list, noun]) => plural(found[list].length - kept[list].length, `more ${noun}`));
    const evidence = { ...kept, notes: cut.length === 0 ? notes : [...notes, `left out for room: ${cut.join(', ')}`] };
    const [longest] = Object.values(kept).toSorted((a, b) => sizeOf(b) - sizeOf(a));
    if (sizeOf(evidence) <= MAX_EVIDENCE_BYTES || longest?.pop() === undefined) return evidence;
  }
}
