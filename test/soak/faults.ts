import { SECOND } from '../../lib/common/time.ts';
import { sleep } from '../../lib/common/wait.ts';
import type { Fault, FaultProxy, ProxiedRequest } from '../support/fault-proxy.ts';
import type { Random } from '../support/random.ts';
import { pauseAndEdit } from './pauses.ts';
import type { BusFault } from './protocol.ts';
import type { World } from './world.ts';

export interface FaultKind {
  name: string;
  /** How often it is drawn, against the others. */
  weight: number;
  /** It can leave a gap, as by making the server expire a watch. */
  loses?: true;
  /** Only one fault at a time acts on this. */
  holds?: 'product' | 'twin' | 'server' | 'worker' | 'pause' | 'relay' | 'replica';
  /** Ends when the fault is over, and says whether it struck anything. */
  strike(world: World, random: Random): Promise<boolean>;
}

export type Matches = (request: ProxiedRequest) => boolean;

const LIES_IN_WAIT = 2 * SECOND;
/** As often as the AWS SDK tries a call. */
const SDK_ATTEMPTS = 3;

const callOf = ({ headers }: ProxiedRequest): string => String(headers['x-amz-target']);
const isTableWrite: Matches = (request) => /Put|Update|Delete|Write/.test(callOf(request));
export const isClusterWrite: Matches = ({ method, path }) => method !== 'GET' && !path.includes('dryRun');
export const isWatch: Matches = ({ path }) => path.includes('watch=true');

export async function ambush(proxy: FaultProxy, matches: Matches, fault: Fault, times = 1): Promise<boolean> {
  const rule = proxy.inject(matches, fault, times);
  for (const end = Date.now() + LIES_IN_WAIT; rule.hits < times && Date.now() < end;) await sleep(20);
  rule.lift();
  if (rule.hits > 0 && 'delayMs' in fault) await sleep(fault.delayMs);
  return rule.hits > 0;
}

/** Half of these last through the SDK's retries, so that Tidemark's own code sees the failure. */
function onTable(name: string, weight: number, matches: Matches, fault: (random: Random) => Fault): FaultKind {
  const strike: FaultKind['strike'] = ({ toTable }, random) => {
    let call: unknown;
    const isSameCall: Matches = ({ headers }) =>
      (call ??= headers['amz-sdk-invocation-id']) === headers['amz-sdk-invocation-id'];
    const chosen = fault(random);
    const times = 'delayMs' in chosen || random.chance(0.5) ? 1 : SDK_ATTEMPTS;
    return ambush(toTable, (request) => matches(request) && isSameCall(request), chosen, times);
  };
  return { name: `table: ${name}`, weight, strike };
}

const tableError = (status: number, type: string, after = false): Fault => ({
  fail: { status, body: { __type: `com.amazonaws.dynamodb.v20120810#${type}`, message: type } },
  after,
});

function onCluster(name: string, weight: number, fault: (random: Random) => Fault): FaultKind {
  const strike: FaultKind['strike'] = ({ toCluster }, random) => ambush(toCluster, isClusterWrite, fault(random));
  return { name: `cluster: ${name}`, weight, strike };
}

const serverError = (status: number, after = false): Fault => ({
  fail: { status, body: { kind: 'Status', code: status, message: 'injected' } },
  after,
});

function onBus(name: string, weight: number, how: BusFault['how']): FaultKind {
  const strike: FaultKind['strike'] = ({ product }, random) => {
    const type = random.pick(['batch', 'batch', 'batch', 'batch', 'heartbeat', 'part', 'baseline']);
    return product.order({ bus: { how, type, delayMs: random.below(3 * SECOND) } });
  };
  return { name: `bus: ${name}`, weight, strike };
}

async function restart({ product }: World): Promise<boolean> {
  await product.kill();
  await product.start();
  return true;
}

/** The write takes effect, and the product dies before it hears so. */
function killAfter(name: string, proxy: 'toTable' | 'toCluster', matches: Matches): FaultKind {
  const strike: FaultKind['strike'] = async (world) =>
    (await ambush(world[proxy], matches, { silent: true, after: true })) && restart(world);
  return { name: `product: ${name}`, weight: 1.5, holds: 'product', strike };
}

export const FAULTS: FaultKind[] = [
  { name: 'product: killed', weight: 1.5, holds: 'product', strike: restart },
  killAfter('killed in a write to the table', 'toTable', isTableWrite),
  killAfter('killed in a write to the cluster', 'toCluster', isClusterWrite),
  {
    name: 'product: frozen',
    weight: 1.5,
    holds: 'product',
    strike: ({ product }, random) => product.freeze(200 + random.below(1500)).then(() => true),
  },
  {
    name: 'product: run twice at once',
    weight: 2,
    holds: 'twin',
    async strike({ twin, relay }, random) {
      await twin.start();
      const replica = relay?.replica(twin);
      await sleep(SECOND + random.below(3 * SECOND));
      await twin.kill();
      await replica?.stop();
      return true;
    },
  },
  {
    // Events and revisions pile up, and then race each other.
    name: 'worker: stalled for a moment',
    weight: 3,
    holds: 'worker',
    async strike({ product }, random) {
      const stalled = await product.order({ stall: true });
      await sleep(300 + random.below(2 * SECOND));
      await product.order({ stall: false });
      return stalled;
    },
  },
  { name: 'user: paused', weight: 2, holds: 'pause', strike: pauseAndEdit },
  {
    name: 'cluster: API server killed',
    weight: 1.5,
    loses: true,
    holds: 'server',
    strike: ({ cluster }) => cluster.restartApiServer().then(() => true),
  },
  {
    name: 'cluster: etcd compacted',
    weight: 5,
    loses: true,
    holds: 'server',
    async strike(world) {
      await world.checkWrites();
      await world.cluster.compactEtcd();
      return true;
    },
  },
  {
    name: 'cluster: CRD changed',
    weight: 2,
    loses: true,
    holds: 'server',
    strike: ({ widgets }) => widgets.change().then(() => true),
  },
  {
    name: 'cluster: CRD deleted and made again',
    weight: 1,
    loses: true,
    holds: 'server',
    strike: ({ widgets }) => widgets.remake().then(() => true),
  },
  {
    name: 'cluster: watch expired',
    weight: 2,
    loses: true,
    strike: ({ toCluster }) => ambush(toCluster, isWatch, serverError(410)),
  },
  { name: 'cluster: watches cut', weight: 4, strike: async ({ toCluster }) => (toCluster.cutAll(), true) },
  onCluster('write delayed', 8, (random) => ({ delayMs: 50 + random.below(SECOND) })),
  onCluster('write refused', 3, (random) => serverError(random.pick([429, 500, 503]))),
  onCluster('write failed after it took effect', 5, (random) =>
    random.chance(0.5) ? serverError(504, true) : { cut: true, after: true },
  ),
  onTable('call throttled', 8, Boolean, () => tableError(400, 'ProvisionedThroughputExceededException')),
  onTable('call delayed', 8, Boolean, (random) => ({ delayMs: 50 + random.below(SECOND) })),
  onTable('write failed before it took effect', 10, isTableWrite, () => tableError(500, 'InternalServerError')),
  onTable('write failed after it took effect', 14, isTableWrite, (random) =>
    random.chance(0.5) ? tableError(500, 'InternalServerError', true) : { cut: true, after: true },
  ),
  onBus('event duplicated', 10, 'duplicate'),
  onBus('event delayed', 10, 'delay'),
  onBus('event dropped', 5, 'drop'),
  onBus('event refused', 4, 'refuse'),
];

export function drawFault(kinds: readonly FaultKind[], random: Random, mayLose: boolean): FaultKind {
  const allowed = kinds.filter(({ loses }) => mayLose || !loses);
  return random.pick(allowed.flatMap((kind) => Array<FaultKind>(kind.weight * 2).fill(kind)));
}
