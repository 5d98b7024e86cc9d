import { formatDuration, HOUR } from '../../common/time.ts';
import { formatLocal, zoneName } from '../../common/when.ts';
import type { ClusterReport } from '../../contract/clusters.ts';
import { note, print, printTable } from '../output.ts';
import { describeUnrecorded } from '../unrecorded.ts';

const GAPS_SHOWN = 5;

export function labelText(labels: Record<string, string>): string {
  return (
    Object.entries(labels)
      .map((pair) => pair.join('='))
      .join(',') || '-'
  );
}

export function printClusters({ clusters }: { clusters: ClusterReport[] }): void {
  if (clusters.length === 0) return print('There are no clusters.');
  printTable(
    [
      'CLUSTER',
      'STATE',
      'LAG',
      'EPOCH',
      `FLOOR (${zoneName()})`,
      'RETENTION',
      'RESOURCES',
      'GAPS',
      'UNRECORDED',
      'AWS $/MONTH',
      'LABELS',
    ],
    clusters.map((one) => [
      one.name,
      one.state,
      one.lagMs === undefined ? '-' : formatDuration(one.lagMs),
      one.epoch ?? '-',
      one.floorTime === undefined ? '-' : formatLocal(one.floorTime),
      formatDuration(one.retentionMs),
      one.resources,
      one.gapCount,
      one.unrecorded.length,
      one.estimatedDollarsPerMonth === undefined ? '-' : `~${one.estimatedDollarsPerMonth.toFixed(2)}`,
      labelText(one.labels),
    ]),
  );
  if (clusters.some(({ estimatedOverMs = Infinity }) => estimatedOverMs < HOUR)) {
    note('In the first hour of recording, one burst of changes can make the estimate of cost far too high.');
  }
  for (const { name, gaps, gapCount, unrecorded } of clusters) {
    if (gaps.length + unrecorded.length === 0) continue;
    print();
    print(`${name}:`, 'bold');
    for (const { resource, from, to } of gaps.slice(0, GAPS_SHOWN)) {
      print(
        `  gap in ${resource}: ${formatLocal(from.time)} to ${formatLocal(to.time)} (versions ${from.version} to ${to.version})`,
      );
    }
    if (gapCount > GAPS_SHOWN) print(`  and ${gapCount - GAPS_SHOWN} earlier gaps`);
    for (const line of describeUnrecorded(unrecorded, Infinity)) print(`  ${line}`);
  }
}
