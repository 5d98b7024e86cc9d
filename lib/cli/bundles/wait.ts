import { Option, type Command } from 'commander';
import { StatusError } from '../../common/errors.ts';
import { plural } from '../../common/text.ts';
import { formatDuration, MINUTE, parseDuration, SECOND } from '../../common/time.ts';
import { backoff, sleep } from '../../common/wait.ts';
import type { Committed, RevisionPage } from '../../contract/bundles.ts';
import { hasEnded } from '../../contract/rollouts.ts';
import { BEING_WRITTEN, type BundleDetails, type ClusterStatus, type ObjectStatus } from '../../contract/status.ts';
import { describeObject } from '../../manifests/manifests.ts';
import { route, type ApiClient } from '../api-client.ts';
import { EXIT, note, print, report, type OutputFlags } from '../output.ts';
import { GatewayError } from '../tidemark-client.ts';
import { printAll } from './lines.ts';
import { printNotices } from './notices.ts';
import { describePhase, stageLines } from './rollout-text.ts';
import { printDropped } from './status.ts';
import { reportWatch } from './wait-healthy.ts';

export interface WaitFlags extends OutputFlags {
  wait?: boolean;
  waitHealthy?: boolean;
  timeout: number;
  /** `timeout` is the user's own, and not the default. */
  isTimeoutGiven?: boolean;
}

export function waitFlagsOf(command: Command): WaitFlags {
  return { ...command.opts<WaitFlags>(), isTimeoutGiven: command.getOptionValueSource('timeout') !== 'default' };
}

export function timeoutOption(mayWatchRollout: boolean = false): Option {
  const usual = mayWatchRollout ? '5m, or as long as a rollout takes' : '5m';
  return new Option('--timeout <duration>', 'how long to wait').argParser(parseDuration).default(5 * MINUTE, usual);
}

function lastKnownState({ state, lastKnown }: ObjectStatus): ObjectStatus['state'] {
  return lastKnown ?? state;
}

/** Reports a commit. With `--wait`, it also waits for the clusters and reports the outcome in each. */
export async function reportCommit(api: ApiClient, flags: WaitFlags, committed: Committed): Promise<void> {
  const { bundle, number, rollout, askedAt } = committed;
  printNotices(flags, committed);
  if (flags.output === 'text') print(headline(committed));
  if (flags.output === 'text' && rollout !== undefined && !hasEnded(rollout)) printAll(stageLines(rollout.stages));
  if (flags.waitHealthy || (flags.wait && rollout !== undefined)) {
    return reportWatch(api, flags, { revision: committed, reply: committed, askedAt });
  }
  if (flags.output === 'text' && rollout !== undefined && !hasEnded(rollout)) {
    print(`The rollout ${describePhase(rollout)}: see "tidemark status ${bundle}".`);
  }
  const status = flags.wait ? await awaitCheck(api, committed, flags.timeout) : undefined;
  const replaced = flags.wait ? await describeNewerRevision(api, committed) : undefined;
  // If a newer revision has replaced this one, the status describes that revision, so it is not printed.
  report(flags, { ...committed, revision: number, status, replaced }, () =>
    printOutcome(replaced ? undefined : status),
  );
  if (replaced !== undefined) note(`${replaced}: see "tidemark status ${bundle}".`);
  if (replaced !== undefined || status?.reason !== undefined || status?.clusters.every(isConfirmed) === false) {
    process.exitCode = EXIT.differences;
  }
}

/**
 * Says which newer revision has replaced this one, if any has. Call it after reading the status, because a revision can
 * be replaced during that read.
 */
async function describeNewerRevision(api: ApiClient, { bundle, number }: Committed): Promise<string | undefined> {
  try {
    const [latest] = (await api.get<RevisionPage>(route`/v1/bundles/${bundle}/revisions`, { limit: '1' })).revisions;
    if (latest === undefined || latest.number === number) return undefined;
    return `Revision ${latest.number}, by ${latest.author}, has replaced it since`;
  } catch (error) {
    if (!(error instanceof StatusError && error.code === 403)) throw error;
    return "A revision beyond this token's clusters or namespaces has replaced it since";
  }
}

function headline({ bundle, number, action, restores, objects, options, changed }: Committed): string {
  if (action === 'delete') return `${bundle}: deleted${options.prune ? '' : '; its objects go on running'}`;
  if (!changed) return `${bundle}: unchanged, at revision ${number}`;
  const origin = restores === undefined ? '' : `, a rollback to ${restores}`;
  const mode = options.observe ? ', only observed' : options.prune ? ', pruning any others' : '';
  return `${bundle}: revision ${number}${origin}, with ${plural(objects, 'object')}${mode}`;
}

/**
 * Polls until every cluster has been checked, and returns the status. Returns undefined if the bundle has been deleted
 * and is gone from every cluster, whether this revision or a newer one deleted it.
 */
async function awaitCheck(api: ApiClient, committed: Committed, timeout: number): Promise<BundleDetails | undefined> {
  const { bundle, askedAt, action, number } = committed;
  const end = performance.now() + timeout;
  for (let shown = '', attempt = 0; ;) {
    let status: BundleDetails;
    try {
      status = await api.get(route`/v1/bundles/${bundle}`, { askedAt: String(askedAt) });
    } catch (error) {
      if (error instanceof GatewayError && performance.now() < end) {
        if (error.message !== shown) note(`Still waiting. ${(shown = error.message)}`);
        continue;
      }
      const isGone = error instanceof StatusError && error.code === 404;
      if (isGone && (action === 'delete' || (await describeNewerRevision(api, committed)))) return undefined;
      throw error;
    }
    const busy = status.clusters.filter(
      (cluster) => !cluster.atRest || isUnconfirmed(cluster) || isBeingRepaired(cluster),
    );
    if (busy.length === 0 || status.revision !== number) return status;
    const progress = busy.map(describeProgress).join('; ');
    if (progress !== shown) note((shown = progress));
    if (performance.now() > end) {
      note(`Stopped waiting after ${formatDuration(timeout)}. The work goes on: see "tidemark status ${bundle}".`);
      return status;
    }
    // The server holds a request open only while a check is running. With none running, sleep to avoid a busy loop.
    if (busy.every(({ atRest }) => atRest)) await sleep(backoff(attempt++, 100, SECOND));
  }
}

function describeProgress({ cluster, atRest, objects, dropped }: ClusterStatus): string {
  if (atRest) return `${cluster}: written, and waiting for its state to be known`;
  if (objects.length === 0) return `${cluster}: ${plural(dropped.length, 'object')} to go`;
  return `${cluster}: ${objects.filter((object) => lastKnownState(object) !== 'Pending').length} of ${objects.length} done`;
}

function isWritten({ blocked, atRest, finished, objects, dropped }: ClusterStatus): boolean {
  const written =
    objects.every((object) => lastKnownState(object) === 'InSync') && !dropped.some(({ failed }) => failed);
  return atRest && finished && written && !blocked;
}

/** Every object was written, but history cannot confirm their state, for example because the forwarder is silent. */
function isUnconfirmed(status: ClusterStatus): boolean {
  return isWritten(status) && status.state === 'Unknown';
}

/** A controller can change an object straight after the check, whose repair then has yet to end. */
function isBeingRepaired({ blocked, objects }: ClusterStatus): boolean {
  return !blocked && objects.some(({ state, reason }) => state === 'Pending' && reason === BEING_WRITTEN);
}

function isConfirmed(status: ClusterStatus): boolean {
  return isWritten(status) && status.state !== 'Unknown';
}

function printOutcome(status: BundleDetails | undefined): void {
  if (status?.reason !== undefined) print(status.reason, 'yellow');
  for (const cluster of status?.clusters ?? []) {
    const written = cluster.objects.filter((object) => lastKnownState(object) === 'InSync').length;
    const summary =
      cluster.objects.length > 0 ? `, ${written} of ${plural(cluster.objects.length, 'object')} in sync` : '';
    print(
      `${cluster.cluster}: ${cluster.state}${cluster.reason ? ` (${cluster.reason})` : summary}`,
      isConfirmed(cluster) ? 'green' : 'yellow',
    );
    for (const object of cluster.objects.filter(
      (one) => one.reason !== undefined && lastKnownState(one) !== 'InSync',
    )) {
      print(`  ${describeObject(object)}: ${lastKnownState(object)}: ${object.reason}`, 'red');
    }
    for (const object of cluster.objects) {
      if (object.state === 'Unknown' && lastKnownState(object) === 'InSync' && cluster.reason === undefined) {
        print(`  ${describeObject(object)}: Unknown: ${object.reason}`, 'yellow');
      }
      for (const warning of object.warnings ?? []) print(`  ${describeObject(object)}: Warning: ${warning}`, 'yellow');
    }
    const { count = 0, first = [] } = cluster.pruned ?? {};
    for (const object of first) print(`  ${describeObject(object)} was deleted`);
    if (count > first.length) print(`  and ${count - first.length} more`);
    printDropped(cluster);
  }
}
