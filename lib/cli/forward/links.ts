// How a forwarder reaches Tidemark's API, the bus and its cluster's queue:
//
//                 the bus                                   the queue, with --relay
//   --bus ARN     EventBridge, with its own AWS identity    SQS, with credentials that it gets for its token
//   on AWS        EventBridge, with those credentials       the same
//   locally       the API                                   the API
import { splitPin } from '../../auth/pins.ts';
import { eventBridgeBus } from '../../aws/eventbridge.ts';
import { relayQueueReceiver } from '../../aws/relay-receiver.ts';
import { renewedIdentity } from '../../aws/renewed-credentials.ts';
import { messageOf, StatusError } from '../../common/errors.ts';
import type { Log } from '../../common/log.ts';
import { SECOND } from '../../common/time.ts';
import { backoff, sleep } from '../../common/wait.ts';
import {
  apiBus,
  controlFor,
  fetchCredentials,
  relayControlFor,
  type Control,
  type RelayControl,
} from '../../forwarder/control.ts';
import type { RelaySettings } from '../../forwarder/relay.ts';
import type { Bus } from '../../wire/bus.ts';
import type { ClientConfig } from '../config.ts';
import { createTidemarkClient } from '../tidemark-client.ts';
import { pinnedCertificate } from './pinned.ts';

export interface Links {
  control: Control;
  relayControl: RelayControl;
  queueOf: RelaySettings['queueOf'];
  bus: Bus;
  /** Undefined in local mode. */
  busName: string | undefined;
}

interface LinkSettings {
  config: ClientConfig;
  cluster: string;
  bus: string | undefined;
  log: Log;
  signal: AbortSignal;
}

/** Waits for Tidemark if it must be asked and cannot be reached. Throws for a wrong token, cluster or bus. */
export async function openLinks(settings: LinkSettings): Promise<Links> {
  const { config, cluster, log, signal } = settings;
  const { secret, pin } = splitPin(config.token);
  const ca = pin ? await persist(settings, () => pinnedCertificate(config.endpoint, pin, signal)) : config.ca;
  const api = createTidemarkClient(config.endpoint, { ca, headers: { authorization: `Bearer ${secret}` } });
  const [control, relayControl] = [controlFor(api, cluster), relayControlFor(api, cluster)];
  await control.positions(signal).catch((error: unknown) => throwIfRefused(error, cluster));

  const { aws } = settings.bus ? {} : await persist(settings, () => fetchCredentials(api, cluster, signal));
  const identity = renewedIdentity(async () => (await fetchCredentials(api, cluster)).aws, aws);
  const queueOf: Links['queueOf'] = ({ queueUrl }) =>
    queueUrl === undefined ? (until) => relayControl.receive(until) : relayQueueReceiver(queueUrl, identity);
  const busName = settings.bus ?? aws?.bus;
  if (busName === undefined) return { control, relayControl, queueOf, bus: apiBus(api, cluster), busName };

  const bus = eventBridgeBus(busName, aws && identity.credentials);
  // Only a name that the user gave can be mistyped.
  const reason = aws ? undefined : await bus.check();
  if (reason) log.warn('cannot check that the bus exists', { cluster, bus: busName, reason });
  return { control, relayControl, queueOf, bus, busName };
}

async function persist<T>({ cluster, log, signal }: LinkSettings, call: () => Promise<T>): Promise<T> {
  for (let attempt = 0; ; attempt++) {
    try {
      return await call();
    } catch (error) {
      throwIfRefused(error, cluster);
      signal.throwIfAborted();
      log.warn('waiting for Tidemark', { cluster, reason: messageOf(error) });
      await sleep(backoff(attempt, 500, 30 * SECOND), signal);
    }
  }
}

/** No retry can mend a wrong token or a cluster's wrong name. */
function throwIfRefused(error: unknown, cluster: string): void {
  if (!(error instanceof StatusError) || ![401, 403, 404].includes(error.code)) return;
  const remedy = `"tidemark cluster add ${cluster}" adds the cluster and makes its forwarder's token`;
  throw new StatusError(`cannot forward "${cluster}": ${error.message}. ${remedy}`);
}
