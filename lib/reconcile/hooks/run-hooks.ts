// This folder runs the hooks of a rollout in one cluster: run-hook.ts has one hook's states, and preview.ts their diff.
import type { HookIndexEntry } from '../../bundles/contents.ts';
import { markManaged } from '../../clusters/clusters.ts';
import type { Holdup } from '../../contract/rollouts.ts';
import { clusterHealth } from '../../history/read/health.ts';
import { addToInventory } from '../../inventory/inventory.ts';
import { readRecords } from '../../inventory/records.ts';
import { resourceId } from '../../kube/resource.ts';
import { CRD, defines, kindId } from '../../manifests/manifests.ts';
import { isOwnedElsewhere } from '../bundle-owners.ts';
import type { Cancellation } from '../cancellation.ts';
import type { WritingContext } from '../context.ts';
import { locate } from '../locate.ts';
import { Superseded } from '../record-writer.ts';
import { RecordedHealth } from '../recorded-health.ts';
import type { RolloutStep } from '../rollout/steps.ts';
import type { HookHealth } from './ending.ts';
import { HookRunner, type HookSurroundings } from './run-hook.ts';
import { inRunOrder, runAt } from './runs.ts';

type HookStep = Extract<RolloutStep, { kind: 'hooks' }>;

/** A hook is tried this many times while other workers keep writing its record first. */
const MOST_ROUNDS = 5;

/**
 * Runs a step's hooks one at a time, and returns what holds the step up: nothing once all have succeeded. It never
 * waits. Each hook has a record, so the next change to its object queues the next check.
 */
export async function runHooks(
  context: WritingContext,
  cancellation: Cancellation,
  step: HookStep,
  steps: readonly RolloutStep[],
): Promise<Holdup[]> {
  const { bundle, revision } = context;
  const around = { context, cancellation, turn: { bundle, revision, phase: step.phase } };
  const holdups: Holdup[] = [];
  for (const entry of inRunOrder(step.entries)) {
    holdups.push(...(await withRunner(around, entry, (runner) => runner.advance())));
    if (holdups.length > 0) break;
  }

  // Nothing is deleted until the phase is over, so that a hook's ServiceAccount outlives the Job that uses it. Sync hooks
  // are one phase, though each wave has a step for its own.
  const ofPhase = steps.filter((one): one is HookStep => one.kind === 'hooks' && one.phase === step.phase);
  const isOver = holdups.length === 0 ? step === ofPhase.at(-1) : holdups[0]?.health === 'Degraded';
  if (!isOver) return holdups;
  const reached = ofPhase.slice(0, ofPhase.indexOf(step) + 1).flatMap(({ entries }) => inRunOrder(entries));
  const cleanUp = async (runner: HookRunner): Promise<HookHealth | undefined> => {
    const reason = await runner.cleanUp();
    return reason === undefined ? undefined : { state: 'Progressing', reason };
  };
  for (const entry of reached.reverse()) {
    if (cancellation.reason || entry.hook.deletePolicies.every((policy) => policy === 'before-creation')) continue;
    holdups.push(...(await withRunner(around, entry, cleanUp)));
  }
  return holdups;
}

async function withRunner(
  around: Omit<HookSurroundings, 'history'>,
  entry: HookIndexEntry,
  work: (runner: HookRunner) => Promise<HookHealth | undefined>,
): Promise<Holdup[]> {
  const { context, cancellation, turn } = around;
  const { services, cluster, bundle, index } = context;
  const { table } = services;
  if ([...index.entries, ...index.hooks].some((one) => kindId(one) === CRD && defines(one, entry))) {
    await context.kinds.waitFor([entry]);
  }
  const hook = await locate(context, entry);
  const holdup = ({ state: health, reason }: HookHealth): Holdup[] =>
    health === 'Healthy' ? [] : [{ object: hook.identity, health, reason }];
  if (hook.resource === undefined) return holdup({ state: 'Progressing', reason: hook.problem });

  for (let round = 0; round < MOST_ROUNDS && !cancellation.reason; round++) {
    const record = (await readRecords(table, cluster.name, [hook.id])).get(hook.id);
    if (await isOwnedElsewhere(context, record?.value)) {
      return holdup({
        state: 'Degraded',
        reason: `it belongs to the bundle ${record?.value.bundle}: drop it there first`,
      });
    }
    if (runAt(record?.value, turn) === undefined) {
      await markManaged(table, cluster, [resourceId(hook.resource)]);
      await addToInventory(table, cluster.name, bundle, [hook.id]);
    }
    // History is opened after the record is read, so that it is never behind what another worker saw there.
    const history = new RecordedHealth(services, await clusterHealth(services, cluster.name));
    try {
      const health = await work(new HookRunner({ ...around, history }, { ...hook, entry }, record));
      return health === undefined ? [] : holdup(health);
    } catch (error) {
      if (!(error instanceof Superseded)) throw error;
    }
  }
  return holdup({ state: 'Progressing', reason: 'another worker is running it' });
}
