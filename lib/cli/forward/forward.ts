import type { AddressInfo } from 'node:net';
import { setFlagsFromString } from 'node:v8';
import * as v from 'valibot';
import { eventBridgeBus } from '../../aws/eventbridge.ts';
import { StatusError } from '../../common/errors.ts';
import type { Log, LogFields } from '../../common/log.ts';
import { MINUTE, parseDuration, SECOND } from '../../common/time.ts';
import { validate } from '../../common/validate.ts';
import { sleep } from '../../common/wait.ts';
import { ClusterName } from '../../contract/clusters.ts';
import { controlFor, type Control } from '../../forwarder/control.ts';
import { serveHealth } from '../../forwarder/health-server.ts';
import { MonitoredForwarder } from '../../forwarder/health.ts';
import { AWS_INTERVALS, LOCAL_INTERVALS, type Intervals } from '../../forwarder/settings.ts';
import { clientFor, loadKubeconfig } from '../../kube/kubeconfig.ts';
import { loadConfig, type ConnectionFlags } from '../config.ts';
import type { SelectionFlags } from '../options.ts';
import { print } from '../output.ts';
import { untilInterrupted, whenAborted } from '../signals.ts';
import { createTidemarkClient } from '../tidemark-client.ts';

export interface ForwardFlags extends SelectionFlags, ConnectionFlags {
  cluster: string;
  bus: string;
  kubeconfig?: string;
  context?: string;
  heartbeat: string;
  port: number;
  bind: string;
  /** Warnings about flags that were given more than once. */
  overridden: string[];
}

/** This is shorter than a pod's grace period. The next forwarder sends whatever is still unsent after it. */
const STOP_WAIT = 10 * SECOND;
const RANGE = 'must be from 1s to 1m';
const HeartbeatInterval = v.pipe(v.number(), v.minValue(SECOND, RANGE), v.maxValue(MINUTE, RANGE));
const BusName = v.pipe(v.string(), v.regex(/^[\w.:/-]{1,1600}$/, "must be a bus's ARN or name"));

export async function forward(flags: ForwardFlags): Promise<void> {
  // The live heap is small, but by default V8 lets the garbage from a baseline grow to several times that size.
  setFlagsFromString('--optimize-for-size');
  const cluster = validate(ClusterName, flags.cluster, '--cluster');
  const intervals = intervalsFor(validate(HeartbeatInterval, parseDuration(flags.heartbeat), '--heartbeat'));
  const bus = eventBridgeBus(validate(BusName, flags.bus, '--bus'));
  const client = clientFor(loadKubeconfig(flags.kubeconfig), flags.context);
  const { endpoint, token, ca } = loadConfig(flags);
  const api = createTidemarkClient(endpoint, { ca, headers: { authorization: `Bearer ${token}` } });
  const control = controlFor(api, cluster);
  const selection = { include: flags.include ?? [], exclude: flags.exclude ?? [] };
  const log = jsonLog();

  const interrupted = untilInterrupted();
  let monitored: MonitoredForwarder | undefined;
  const server = await serveHealth(flags, () => monitored);
  const checks = checkAccess(control, cluster, interrupted).then(() => bus.check());
  const busWarning = await Promise.race([checks, whenAborted(interrupted)]);
  if (interrupted.aborted) process.exit();
  if (busWarning) log.warn('cannot check that the bus exists', { cluster, bus: flags.bus, reason: busWarning });

  monitored = new MonitoredForwarder({ cluster, client, control, bus, selection, intervals, log });
  const { address, port } = server.address() as AddressInfo;
  log.info('started', { cluster, server: client.server, bus: flags.bus, endpoint, address, port });
  for (const line of flags.overridden) log.info(line, { cluster });
  for (let wasReady = false; !interrupted.aborted; await sleep(100, interrupted)) {
    const { problem } = monitored;
    if (problem === undefined && !wasReady) log.info('ready', { cluster });
    if (problem !== undefined && wasReady) log.warn('not ready', { cluster, reason: problem });
    wasReady = problem === undefined;
  }
  server.close();
  await Promise.race([monitored.forwarder.stop(), sleep(STOP_WAIT)]);
  log.info('stopped', { cluster });
  process.exit();
}

/** Scales the ack timeout and the length of a watch to the heartbeat interval. */
function intervalsFor(heartbeatMs: number): Intervals {
  const ackTimeoutMs = Math.max(
    LOCAL_INTERVALS.ackTimeoutMs,
    (AWS_INTERVALS.ackTimeoutMs * heartbeatMs) / AWS_INTERVALS.heartbeatMs,
  );
  const watchSeconds = Math.max(LOCAL_INTERVALS.watchSeconds, Math.round(heartbeatMs / SECOND));
  return { ...AWS_INTERVALS, heartbeatMs, ackTimeoutMs, watchSeconds };
}

/** Fails at startup for a wrong token or cluster name, which no retry can fix. The forwarder retries other errors. */
async function checkAccess(control: Control, cluster: string, signal: AbortSignal): Promise<void> {
  await control.positions(signal).catch((error: unknown) => {
    if (!(error instanceof StatusError) || ![401, 403, 404].includes(error.code)) return;
    const remedy = `"tidemark cluster add ${cluster}" adds the cluster and makes its forwarder's token`;
    throw new StatusError(`cannot forward "${cluster}": ${error.message}. ${remedy}`);
  });
}

function jsonLog(): Log {
  const at = (level: string) => (message: string, fields?: LogFields) =>
    print(JSON.stringify({ timestamp: new Date().toISOString(), level, message, ...fields }));
  return { info: at('INFO'), warn: at('WARN'), error: at('ERROR'), metric: () => undefined };
}
