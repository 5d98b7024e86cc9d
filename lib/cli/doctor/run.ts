import { pMapIterable } from 'p-map';
import { StatusError } from '../../common/errors.ts';
import { MINUTE } from '../../common/time.ts';
import { blockedBy, type Finding } from '../../contract/doctor-checks.ts';
import { SERVER_LINKS, type ChecksReply, type Link, type LinkCheck, type ServerLink } from '../../contract/doctor.ts';
import { ApiClient, route } from '../api-client.ts';
import type { ClientConfig } from '../config.ts';
import { checkConnection } from './connection.ts';

const CLUSTER_LINKS: readonly Link[] = ['forwarder', 'cluster', 'rights'];
/** Only the server knows whether it has a bus. */
const LINKS_ON_ANY_SERVER = SERVER_LINKS.filter((link) => link !== 'bus');

/** Yields each link's check in order. Without `cluster`, it checks every cluster that the token may see. */
export async function* runChecks(
  config: ClientConfig,
  cluster: string | undefined,
  timeoutMs: number,
): AsyncGenerator<LinkCheck> {
  const connection = await checkConnection(new ApiClient(config, timeoutMs));
  yield* connection;
  const blocker = connection.find(({ link, state }) => state === 'Failed' && link !== 'names')?.link;
  if (blocker !== undefined) {
    const rest = LINKS_ON_ANY_SERVER.filter((link) => link !== blocker);
    yield* rest.map((link) => ({ link, ...blockedBy(blocker) }));
    return yield* everyLinkOf(cluster, blockedBy(blocker));
  }

  // The server waits for at most four links in a row: the table, the bus, ingest and repair.
  const api = new ApiClient(config, 4 * timeoutMs + MINUTE);
  const { checks } = await api.send<ChecksReply>('POST', '/v1/doctor', { timeoutMs });
  yield* checks;
  const broken = SERVER_LINKS.filter((one) => checks.some(({ link, state }) => link === one && state !== 'OK'));
  if (broken.includes('table')) return yield* everyLinkOf(cluster, blockedBy('table'));

  const names = cluster === undefined ? await api.clusterNames() : [cluster];
  if (names.length === 0) {
    const detail = 'this token sees no cluster: see "tidemark cluster add --help"';
    return yield* everyLinkOf(undefined, { state: 'NotNeeded', detail });
  }
  const losesSlashes = connection.some(({ link, state }) => link === 'names' && state === 'Failed');
  const check = async (name: string): Promise<LinkCheck[]> =>
    losesSlashes && name.includes('/')
      ? everyLinkOf(name, { state: 'NotChecked', detail: 'its name does not get through the URL' })
      : checkCluster(api, name, { timeoutMs, broken }, cluster !== undefined);
  for await (const some of pMapIterable(names, check, { concurrency: 4 })) yield* some;
}

/** A request that fails for one cluster of many does not keep the others from being checked. */
async function checkCluster(
  api: ApiClient,
  cluster: string,
  request: { timeoutMs: number; broken: ServerLink[] },
  isNamed: boolean,
): Promise<LinkCheck[]> {
  try {
    return (await api.send<ChecksReply>('POST', route`/v1/clusters/${cluster}/doctor`, request)).checks;
  } catch (error) {
    if (isNamed || !(error instanceof StatusError)) throw error;
    return everyLinkOf(cluster, { state: 'NotChecked', detail: error.message });
  }
}

function everyLinkOf(cluster: string | undefined, finding: Finding): LinkCheck[] {
  return CLUSTER_LINKS.map((link) => ({ link, cluster, ...finding }));
}
