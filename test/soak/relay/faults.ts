// A request is the reply to the forwarder's claim, and a reply is what the forwarder posts.
import { SECOND } from '../../../lib/common/time.ts';
import { sleep } from '../../../lib/common/wait.ts';
import type { Fault, ProxiedRequest } from '../../support/fault-proxy.ts';
import type { Random } from '../../support/random.ts';
import { ambush, isClusterWrite, type FaultKind, type Matches } from '../faults.ts';
import { RELAYED_TIMEOUT, type IdFault } from '../protocol.ts';
import type { World } from '../world.ts';
import type { RelayLink } from './link.ts';

export const isClaim: Matches = ({ path }) => path.endsWith('/claim');
export const isReply: Matches = ({ path }) => path.endsWith('/reply');

export function linkOf({ relay }: World): RelayLink {
  if (relay === undefined) throw new Error('this world has no relay');
  return relay;
}

function onQueue(how: IdFault['how']): FaultKind {
  const strike: FaultKind['strike'] = ({ product }, random) =>
    product.order({ relayId: { how, delayMs: random.below(3 * SECOND) } });
  return { name: `relay: id ${how}`, weight: 2.5, strike };
}

function onCall(name: string, weight: number, matches: Matches, fault: (random: Random) => Fault): FaultKind {
  const strike: FaultKind['strike'] = (world, random) => ambush(linkOf(world).toTidemark, matches, fault(random));
  return { name: `relay: ${name}`, weight, strike };
}

/** Mostly a moment. Otherwise longer than the forwarder waits, and perhaps longer than the worker does. */
const lateness = (random: Random): number => 50 + random.below(random.chance(0.8) ? SECOND : 1.5 * RELAYED_TIMEOUT);

/** Tidemark gets the same call again, at once or long after the exchange is over. */
function repeated(name: string, matches: Matches): FaultKind {
  const strike: FaultKind['strike'] = async (world, random) => {
    const { toTidemark, asForwarder } = linkOf(world);
    let seen: ProxiedRequest | undefined;
    await ambush(toTidemark, matches, { before: (request) => (seen = request) });
    if (seen === undefined) return false;
    await sleep(random.chance(0.5) ? 0 : random.below(3 * SECOND));
    return asForwarder.send({ method: 'POST', path: seen.path, body: seen.body }).then(Boolean, () => false);
  };
  return { name: `relay: ${name}`, weight: 2.5, strike };
}

/** One call is held until Tidemark has answered a later one. */
function reordered(name: string, matches: Matches): FaultKind {
  const strike: FaultKind['strike'] = async (world) => {
    const { toTidemark } = linkOf(world);
    let release = (): void => undefined;
    const released = new Promise<void>((resolve) => (release = resolve));
    let later: ProxiedRequest | undefined;
    if (await ambush(toTidemark, matches, { before: () => released }))
      await ambush(toTidemark, matches, { before: (request) => (later = request) });
    for (let n = 0; later && later.status === undefined && n < 50; n++) await sleep(20);
    release();
    return later?.status !== undefined;
  };
  return { name: `relay: ${name}`, weight: 2.5, strike };
}

function killed(name: string, lieInWait: (world: World) => Promise<boolean>): FaultKind {
  const strike: FaultKind['strike'] = async (world, random) => {
    if (!(await lieInWait(world))) return false;
    await linkOf(world).kill();
    await sleep(random.below(SECOND));
    linkOf(world).start();
    return true;
  };
  return { name: `relay: ${name}`, weight: 1, holds: 'relay', strike };
}

const flipped = (body: string): string =>
  body.replace(/("sealed":".{20})(.)/, (_, start, one) => start + (one === 'A' ? 'B' : 'A'));

/** What is lost for good keeps a worker waiting until its deadline, so it is drawn less often. */
export const RELAY_FAULTS: FaultKind[] = [
  ...(['dropped', 'repeated', 'late', 'reordered'] as const).map(onQueue),
  onCall('request dropped', 3, isClaim, (random) => ({ cut: true, after: random.chance(0.7) })),
  onCall('request dropped for good', 1, isClaim, () => ({ fail: { status: 410 }, after: true })),
  onCall('request late', 3, isClaim, (random) =>
    random.chance(0.5) ? { delayMs: lateness(random) } : { bodyDelayMs: lateness(random) },
  ),
  onCall('request damaged', 1.5, isClaim, () => ({ rewrite: flipped })),
  repeated('request repeated', isClaim),
  reordered('requests reordered', isClaim),
  onCall('reply dropped', 3, isReply, (random) => ({ cut: true, after: random.chance(0.3) })),
  onCall('reply dropped for good', 1, isReply, () => ({ fail: { status: 200, body: {} } })),
  onCall('reply late', 3, isReply, (random) => ({ delayMs: lateness(random) })),
  onCall('reply damaged', 1.5, isReply, () => ({ before: (request) => (request.body = flipped(request.body)) })),
  repeated('reply repeated', isReply),
  reordered('replies reordered', isReply),
  killed('killed before a write', ({ toCluster }) => ambush(toCluster, isClusterWrite, { silent: true })),
  killed('killed in a write', ({ toCluster }) => ambush(toCluster, isClusterWrite, { silent: true, after: true })),
  killed('killed in a reply', (world) => ambush(linkOf(world).toTidemark, isReply, { silent: true, after: true })),
  {
    name: 'relay: two replicas',
    weight: 1.5,
    holds: 'replica',
    async strike(world, random) {
      const replica = linkOf(world).replica();
      await sleep(SECOND + random.below(4 * SECOND));
      await replica.stop();
      return true;
    },
  },
];
