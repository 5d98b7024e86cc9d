import type { AddressInfo } from 'node:net';
import { setFlagsFromString } from 'node:v8';
import * as v from 'valibot';
import { StatusError } from '../../common/errors.ts';
import type { Log, LogFields } from '../../common/log.ts';
import { MINUTE, parseDuration, SECOND } from '../../common/time.ts';
import { validate } from '../../common/validate.ts';
import { sleep } from '../../common/wait.ts';
import { ClusterName } from '../../contract/clusters.ts';
import { serveHealth } from '../../forwarder/health-server.ts';
import { MonitoredForwarder } from '../../forwarder/health.ts';
import { Relay } from '../../forwarder/relay.ts';
import { AWS_INTERVALS, LOCAL_INTERVALS, type Intervals } from '../../forwarder/settings.ts';
import { clientFor, loadKubeconfig } from '../../kube/kubeconfig.ts';
import { loadConfig, type ConnectionFlags } from '../config.ts';
import type { SelectionFlags } from '../options.ts';
import { print } from '../output.ts';
import { untilInterrupted, whenAborted } from '../signals.ts';
import { openLinks } from './links.ts';

export interface ForwardFlags extends SelectionFlags, ConnectionFlags {
  cluster: string;
  bus?: string;
  relay?: boolean;
  kubeconfig?: string;
  context?: string;
  heartbeat?: string;
  window?: string;
  port: number;
  bind: string;
  /** Warnings about flags that were given more than once. */
  overridden: string[];
}

/** This is shorter than a pod's grace period. The next forwarder sends whatever is still unsent after it. */
const STOP_WAIT = 10 * SECOND;
const RANGE = 'must be from 1s to 1m';
const HeartbeatInterval = v.pipe(v.number(), v.minValue(SECOND, RANGE), v.maxValue(MINUTE, RANGE));
const WINDOWS = 'must be from 1s to 20s';
const Window = v.pipe(v.number(), v.minValue(SECOND, WINDOWS), v.maxValue(AWS_INTERVALS.maxWindowMs, WINDOWS));
const BusName = v.pipe(v.string(), v.regex(/^[\w.:/-]{1,1600}$/, "must be a bus's ARN or name"));

export async function forward(flags: ForwardFlags): Promise<void> {
  // The live heap is small, but by default V8 lets the garbage from a baseline grow to several times that size.
  setFlagsFromString('--optimize-for-size');
  const cluster = validate(ClusterName, flags.cluster, '--cluster');
  const heartbeatMs =
    flags.heartbeat === undefined
      ? undefined
      : validate(HeartbeatInterval, parseDuration(flags.heartbeat), '--heartbeat');
  const windowMs = flags.window === undefined ? undefined : validate(Window, parseDuration(flags.window), '--window');
  const givenBus = flags.bus ? validate(BusName, flags.bus, '--bus') : undefined;
  const client = clientFor(loadKubeconfig(flags.kubeconfig), flags.context);
  const config = loadConfig(flags);
  const selection = { include: flags.include ?? [], exclude: flags.exclude ?? [] };
  const log = jsonLog();

  const interrupted = untilInterrupted();
  let monitored: MonitoredForwarder | undefined;
  const server = await serveHealth(flags, () => monitored);
  const opening = openLinks({ config, cluster, bus: givenBus, log, signal: interrupted });
  const links = await Promise.race([whenAborted(interrupted), opening]);
  if (!links) process.exit();

  const { control, bus, busName, relayControl, queueOf } = links;
  const relay = flags.relay ? new Relay({ cluster, client, control: relayControl, queueOf, log }) : undefined;
  const refusal = await Promise.race([relay?.firstRefusal, whenAborted(interrupted)]);
  if (refusal) {
    await relay?.stop();
    throw new StatusError(`cannot relay "${cluster}": ${refusal}`);
  }
  const intervals = intervalsFor(busName === undefined ? LOCAL_INTERVALS : AWS_INTERVALS, heartbeatMs, windowMs);
  monitored = new MonitoredForwarder({ cluster, client, control, bus, selection, intervals, log }, relay);
  const { address, port } = server.address() as AddressInfo;
  log.info('started', { cluster, server: client.server, bus: busName, endpoint: config.endpoint, address, port });
  for (const line of flags.overridden) log.info(line, { cluster });
  for (let wasReady = false; !interrupted.aborted; await sleep(100, interrupted)) {
    const { problem } = monitored;
    if (problem === undefined && !wasReady) log.info('ready', { cluster });
    if (problem !== undefined && wasReady) log.warn('not ready', { cluster, reason: problem });
    wasReady = problem === undefined;
  }
  server.close();
  await Promise.race([Promise.all([monitored.forwarder.stop(), relay?.stop()]), sleep(STOP_WAIT)]);
  log.info('stopped', { cluster });
  process.exit();
}

/** Scales the ack timeout, the length of a watch and the longest window to the heartbeat interval. */
function intervalsFor(
  usual: Intervals,
  heartbeatMs: number = usual.heartbeatMs,
  windowMs: number = usual.maxWindowMs,
): Intervals {
  const ackTimeoutMs = Math.max(
    LOCAL_INTERVALS.ackTimeoutMs,
    (AWS_INTERVALS.ackTimeoutMs * heartbeatMs) / AWS_INTERVALS.heartbeatMs,
  );
  const watchSeconds = Math.max(LOCAL_INTERVALS.watchSeconds, Math.round(heartbeatMs / SECOND));
  // A stream counts as stale after three heartbeats, and a held change must not bring it near that.
  const maxWindowMs = Math.min(windowMs, heartbeatMs);
  return { ...usual, heartbeatMs, ackTimeoutMs, watchSeconds, maxWindowMs };
}

function jsonLog(): Log {
  const at = (level: string) => (message: string, fields?: LogFields) =>
    print(JSON.stringify({ timestamp: new Date().toISOString(), level, message, ...fields }));
  return { info: at('INFO'), warn: at('WARN'), error: at('ERROR'), metric: () => undefined };
}
