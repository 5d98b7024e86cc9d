import type { Command } from 'commander';
import { plural } from '../../common/text.ts';
import { formatDuration, rfc3339 } from '../../common/time.ts';
import type { Target } from '../../contract/bundles.ts';
import { describeUser } from '../../contract/changes.ts';
import { readFleet, type FleetPage } from '../../contract/fleet-pages.ts';
import { describeCommit, shortCommit } from '../../contract/git.ts';
import { describePause } from '../../contract/pauses.ts';
import type { BundleDetails, BundleStatus, ClusterStatus, FleetStatus, ObjectStatus } from '../../contract/status.ts';
import { describeObject } from '../../manifests/manifests.ts';
import { apiOf, route } from '../api-client.ts';
import { examples, outputOption } from '../options.ts';
import { EXIT, note, print, printTable, report, type OutputFlags } from '../output.ts';
import { describeUnrecorded } from '../unrecorded.ts';
import { failureLines } from './failure-text.ts';
import { colourOf, describeBundleHealth, describeClusterHealth, hasHealth, NO_HEALTH, passes } from './health-text.ts';
import { printAll } from './lines.ts';
import { describeOwnRevision, describePhase, howToPromote, rolloutLines } from './rollout-text.ts';

type StatusFlags = OutputFlags & { cluster?: string; healthy?: boolean };

export function addStatusCommand(program: Command): void {
  program
    .command('status')
    .description('show whether bundles are in sync and healthy, and why not; exits 1 unless all are in sync')
    .argument('[bundle]', 'show each object of this bundle')
    .option('--cluster <name>', 'only this cluster')
    .option('--healthy', 'exit 1 unless all are healthy too')
    .addOption(outputOption())
    .addHelpText('after', examples('tidemark status', 'tidemark status shop --healthy', 'tidemark status shop -o json'))
    .action(async (bundle: string | undefined, flags: StatusFlags, command: Command) => {
      const [api, query] = [apiOf(command), { cluster: flags.cluster }];
      let bundles: BundleStatus[];
      if (bundle === undefined) {
        const fleet = await readFleet((page) => api.get<FleetPage>('/v1/bundles', { ...query, ...page }));
        report(flags, fleet, printFleet);
        bundles = fleet.bundles;
      } else {
        const details = await api.get<BundleDetails>(route`/v1/bundles/${bundle}`, query);
        report(flags, details, printBundle);
        bundles = [details];
      }
      if (flags.healthy && !bundles.every(hasHealth)) note(NO_HEALTH);
      if (bundles.some((one) => one.state !== 'InSync' || (flags.healthy && !passes(one))))
        process.exitCode = EXIT.differences;
    });
}

export function describeTarget(target: Target): string {
  return 'clusters' in target ? target.clusters.join(', ') : `selector ${target.selector}`;
}

function describeRevision({ revision, deleted, observe }: BundleStatus): string {
  return `${revision}${deleted ? ' (deleted)' : observe ? ' (observed)' : ''}`;
}

function describeCounts({ counts }: ClusterStatus): string {
  return Object.entries(counts)
    .map(([state, count]) => `${count} ${state}`)
    .join(', ');
}

export function printFleet({ bundles, pauses, unrecorded }: FleetStatus): void {
  const rows = bundles.flatMap((status) => {
    const start = [status.bundle, describeRevision(status)];
    const perCluster = status.clusters.map((at) => [
      ...start,
      at.cluster,
      at.state,
      describeCounts(at),
      explain(at),
      ...(hasHealth(at) ? [at.revision || 'none', describeClusterHealth(at)] : []),
      ...(at.git ? [shortCommit(at.git)] : []),
    ]);
    return status.reason === undefined
      ? perCluster
      : [...perCluster, [...start, '', status.state, '', status.reason, '', status.health ?? '']];
  });
  const added = bundles.some(hasHealth) ? ['AT', 'HEALTH'] : [];
  if (bundles.some(({ clusters }) => clusters.some(({ git }) => git !== undefined))) added.push('COMMIT');
  if (rows.length === 0) print('There are no bundles. Make one with "tidemark apply".');
  else printTable(['BUNDLE', 'REVISION', 'CLUSTER', 'STATE', 'OBJECTS', 'WHY', ...added], rows);
  bundles.forEach(printRolloutSummary);
  bundles.forEach(printLeftBehind);
  for (const pause of pauses) print(describePause(pause), 'yellow');
  printUnrecorded(unrecorded);
}

function printRolloutSummary({ bundle, rollout, rolledBack }: BundleStatus): void {
  for (const one of [rolledBack, rollout]) {
    if (one === undefined || one.phase === 'Finished') continue;
    const end = one === rolledBack ? ', and was rolled back' : '';
    const text = `${bundle}: the rollout of revision ${one.revision} ${describePhase(one, Date.now())}${end}`;
    print(one.failure ? `${text}: ${one.failure.reason}` : text, one.failure ? 'red' : 'yellow');
  }
}

function explain({ reason, objects, dropped }: ClusterStatus): string {
  const first = objects.find((object) => object.reason !== undefined) ?? dropped[0];
  return [reason, first && `${describeObject(first)}: ${first.reason?.slice(0, 120)}`].filter(Boolean).join('; ');
}

export function printBundle(status: BundleDetails): void {
  const made = `by ${status.author} at ${rfc3339(status.createdAt)}`;
  print(`${status.bundle}: ${status.state}, revision ${describeRevision(status)} ${made}`, 'bold');
  if (status.git !== undefined) print(`Commit: ${describeCommit(status.git)}`);
  if (status.reason !== undefined) print(status.reason, 'yellow');
  if (hasHealth(status)) print(`Health: ${describeBundleHealth(status)}`, colourOf(status));
  printRollout(status);
  for (const cluster of status.clusters) {
    print();
    print(`${cluster.cluster}: ${cluster.state}${cluster.reason ? ` (${cluster.reason})` : ''}`, 'bold');
    if (hasHealth(cluster)) {
      print(`Health: ${describeClusterHealth(cluster)}, with ${describeOwnRevision(cluster)}`, colourOf(cluster));
    }
    if (cluster.git !== undefined && cluster.revision !== status.revision)
      print(`Commit: ${describeCommit(cluster.git)}`);
    const rows = cluster.objects.map(objectRow);
    if (rows.length > 0) printTable(['OBJECT', 'STATE', 'WHY', ...(hasHealth(cluster) ? ['HEALTH'] : [])], rows);
    for (const object of cluster.objects) printNotes(object);
    printDropped(cluster);
  }
  for (const { object, reason } of status.leftOut ?? [])
    print(`${describeObject(object)} is left out: ${reason}`, 'yellow');
  printLeftBehind(status);
  printUnrecorded(status.unrecorded);
}

function objectRow(object: ObjectStatus): string[] {
  const { state, reason = '', health, healthReason } = object;
  const judged = healthReason ? `${health} (${healthReason})` : health;
  return [describeObject(object), state, reason, ...(hasHealth(object) ? [judged] : [])];
}

function printRollout({ bundle, revision, rollout, rolledBack, clusters }: BundleStatus): void {
  // The automatic rollback's own rollout is of interest only until it has finished.
  if (rollout !== undefined && !(rolledBack && rollout.phase === 'Finished')) {
    print();
    printAll([...rolloutLines(rollout, clusters, Date.now()), ...failureLines(rollout)]);
    if (rollout.phase === 'AwaitingPromotion') print(howToPromote(bundle));
  }
  if (rolledBack === undefined) return;
  print();
  print(`Revision ${revision} is an automatic rollback to revision ${rolledBack.failure?.restores}.`, 'yellow');
  printAll(failureLines(rolledBack));
}

function printLeftBehind({ bundle, leftBehind }: BundleStatus): void {
  for (const { cluster, revision } of leftBehind ?? []) {
    const at = revision === undefined ? '' : ` at revision ${revision}`;
    print(`${cluster} was left behind${at}: ${bundle} no longer targets it, and repairs nothing there`, 'yellow');
  }
}

function printNotes(object: ObjectStatus): void {
  const notes = [
    ...(object.lastRepair ? describeRepair(object.lastRepair) : []),
    ...(object.warnings ?? []).map((warning) => `warning: ${warning}`),
    ...(object.yielded ?? []).map(({ path, reason }) => `yielded: ${path} (${reason})`),
    ...(object.extra ?? []).map(({ path, manager }) => `extra: ${path}, set by ${manager}`),
  ];
  if (notes.length === 0) return;
  print();
  print(describeObject(object));
  for (const line of notes) print(`  ${line}`);
}

function describeRepair({
  at,
  action,
  fields,
  driftedVersion,
  writtenVersion,
  patch,
  truncated,
  bytes,
  driftedBy,
}: NonNullable<ObjectStatus['lastRepair']>): string[] {
  const what = action === 'create' ? 'created again' : fields.join(', ');
  const versions = `resourceVersion ${driftedVersion === undefined ? '' : `${driftedVersion} to `}${writtenVersion}`;
  const by = driftedBy === undefined ? '' : `, after a change by ${describeUser(driftedBy)}`;
  const summary = `repaired ${formatDuration(Date.now() - at)} ago: ${what} (${versions})${by}`;
  return action === 'create'
    ? [summary]
    : [summary, `patch of ${plural(bytes, 'byte')}: ${patch}${truncated ? '…' : ''}`];
}

export function printDropped({ dropped }: ClusterStatus): void {
  for (const object of dropped) {
    print(
      `  ${describeObject(object)} is no longer in the bundle, and is still there: ${object.reason}`,
      object.failed ? 'red' : 'yellow',
    );
  }
}

function printUnrecorded(unrecorded: FleetStatus['unrecorded']): void {
  for (const cluster of new Set(unrecorded.map((one) => one.cluster))) {
    const lines = describeUnrecorded(unrecorded.filter((one) => one.cluster === cluster));
    for (const line of lines) print(`${cluster}: ${line}`, 'yellow');
  }
}
