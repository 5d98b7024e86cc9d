import type { Json } from '../../../kube/json.ts';
import {
  AGE,
  column,
  conditionOf,
  hasCondition,
  isTerminating,
  listAt,
  NAME,
  NONE,
  numberAt,
  since,
  text,
  textAt,
  textsAt,
  valueAt,
  wide,
  type Printers,
} from './cells.ts';

interface ContainerProgress {
  /** Why the init containers are not done, if they are not. */
  blocked: string | undefined;
  ready: number;
  /** The statuses of the containers whose restarts count. */
  counted: Json[];
}

const isReady = (status: Json): boolean => valueAt(status, 'ready') === true;

function isServing(status: Json): boolean {
  return isReady(status) && valueAt(status, 'state.running') !== undefined;
}

function sidecarsOf(pod: Json): string[] {
  return listAt(pod, 'spec.initContainers')
    .filter((container) => textAt(container, 'restartPolicy') === 'Always')
    .map((container) => textAt(container, 'name'));
}

function terminationOf(status: Json): string | undefined {
  const ended = valueAt(status, 'state.terminated');
  if (ended === undefined) return undefined;
  const signal = numberAt(ended, 'signal');
  return textAt(ended, 'reason') || (signal === 0 ? `ExitCode:${numberAt(ended, 'exitCode')}` : `Signal:${signal}`);
}

/**
 * While a pod initializes, its init containers count, up to the first that is not done. Afterwards only sidecars and
 * the main containers count.
 */
function progressOf(pod: Json): ContainerProgress & { initialized: boolean } {
  const sidecars = sidecarsOf(pod);
  const isSidecar = (status: Json): boolean => sidecars.includes(textAt(status, 'name'));
  const progress: ContainerProgress = { blocked: undefined, ready: 0, counted: [] };
  for (const [index, status] of listAt(pod, 'status.initContainerStatuses').entries()) {
    progress.counted.push(status);
    if (terminationOf(status) !== undefined && numberAt(status, 'state.terminated.exitCode') === 0) continue;
    if (isSidecar(status) && valueAt(status, 'started') === true) {
      progress.ready += Number(isReady(status));
      continue;
    }
    const waiting = textAt(status, 'state.waiting.reason').replace(/^PodInitializing$/, '');
    progress.blocked = `Init:${terminationOf(status) ?? (waiting || `${index}/${listAt(pod, 'spec.initContainers').length}`)}`;
    break;
  }
  if (progress.blocked !== undefined && !hasCondition(pod, 'Initialized')) return { ...progress, initialized: false };
  const main = listAt(pod, 'status.containerStatuses');
  return {
    blocked: progress.blocked,
    ready: progress.ready + main.filter(isServing).length,
    counted: [...progress.counted.filter(isSidecar), ...main],
    initialized: true,
  };
}

function statusOf(pod: Json): string {
  const phase = textAt(pod, 'status.phase');
  if (isTerminating(pod) && textAt(pod, 'status.reason') === 'NodeLost') return 'Unknown';
  if (isTerminating(pod) && phase !== 'Succeeded' && phase !== 'Failed') return 'Terminating';

  const { blocked, initialized } = progressOf(pod);
  const gated = textAt(conditionOf(pod, 'PodScheduled'), 'reason') === 'SchedulingGated';
  const ofPod = blocked ?? (gated ? 'SchedulingGated' : textAt(pod, 'status.reason') || phase);
  if (!initialized) return ofPod;

  const main = listAt(pod, 'status.containerStatuses');
  const reasons = main.map((status) => textAt(status, 'state.waiting.reason') || terminationOf(status));
  const reason = reasons.find((found) => found !== undefined) ?? ofPod;
  if (reason !== 'Completed' || !main.some(isServing)) return reason;
  return hasCondition(pod, 'Ready') ? 'Running' : 'NotReady';
}

function readyOf(pod: Json): string {
  return `${progressOf(pod).ready}/${listAt(pod, 'spec.containers').length + sidecarsOf(pod).length}`;
}

function restartsOf(pod: Json, now: number): string {
  const { counted } = progressOf(pod);
  const restarts = counted.reduce<number>((sum, status) => sum + numberAt(status, 'restartCount'), 0);
  const last = counted
    .map((status) => textAt(status, 'lastState.terminated.finishedAt'))
    .sort()
    .at(-1);
  return restarts > 0 && last ? `${restarts} (${since(last, now)} ago)` : String(restarts);
}

function readinessGatesOf(pod: Json): string {
  const gates = textsAt(pod, 'spec.readinessGates', 'conditionType');
  return gates.length === 0 ? NONE : `${gates.filter((gate) => hasCondition(pod, gate)).length}/${gates.length}`;
}

export const POD_PRINTERS: Printers = {
  pods: [
    NAME,
    column('Ready', readyOf),
    column('Status', statusOf),
    column('Restarts', restartsOf),
    AGE,
    wide('IP', text('status.podIP', NONE)),
    wide('Node', text('spec.nodeName', NONE)),
    wide('Nominated Node', text('status.nominatedNodeName', NONE)),
    wide('Readiness Gates', readinessGatesOf),
  ],
};
