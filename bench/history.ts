// The benchmarks that need 10,000 pods. The pods take a while to create, so these benchmarks share them.
import { isBefore } from '../lib/kube/version.ts';
import { memory } from './memory.ts';
import { exactLists, longerHistory } from './reading.ts';
import { fullSpeed, replay, snapshotsOf, steadyRecording } from './recording.ts';
import { startCluster } from './support/cluster.ts';
import { Pods } from './support/pods.ts';
import { figure, progress, type Report } from './support/report.ts';
import { Scope } from './support/scope.ts';
import { startStack, type Stack } from './support/stack.ts';

/** Returns every version from one snapshot up to the next, which the benchmarks call a cycle. */
async function cycleOf(stack: Stack, name: string, at: number): Promise<string[]> {
  const snapshots = await snapshotsOf(stack, name);
  const [from, to] = [Number(snapshots.at(at)), Number(snapshots.at(at + 1))];
  return Array.from({ length: to - from }, (_, i) => String(from + i));
}

export async function history(scope: Scope, report: Report): Promise<void> {
  const [cluster, stack] = await Promise.all([startCluster(scope), startStack(scope)]);
  const pods = new Pods(cluster, 10_000);
  progress('making 10,000 pods');
  await pods.create();

  await Scope.run(async (inner) => {
    await stack.forward(inner, 'live', cluster);
    progress('recording 100 events a second until the first snapshot');
    const { batches } = await steadyRecording(stack, 'live', pods, report);
    const api = await stack.startApi(inner);
    const [, snapshot = ''] = await snapshotsOf(stack, 'live');
    await exactLists(
      cluster,
      api,
      pods.versions.filter((version) => isBefore(version, snapshot)),
      report,
      { of: '10,000 pods', warm: 0.2, empty: 0.5 },
    );
    await fullSpeed(stack, pods, report);

    await replay(stack, 'young', batches, 2);
    const rates = await replay(stack, 'old', batches, 20);
    const perBatch = figure(batches.flat().length / batches.length);
    report({
      work: 'Ingest of a replayed capture: events a second',
      tidemark: `in batches of ${perBatch}`,
      peer: '',
      result: rates.recorded,
      atLeast: 5000,
    });
    report({
      work: 'The same, with the time of `compact` added',
      tidemark: '',
      peer: '',
      result: rates.compacted,
      atLeast: 5000,
    });
    await longerHistory(
      api,
      pods,
      { young: await cycleOf(stack, 'young', 0), old: await cycleOf(stack, 'old', -2) },
      report,
    );
  });
  await memory(stack, cluster, pods, report);
}
