import { createHash } from 'node:crypto';
import { nextContainerStatus, stopped, waitingStatus } from './container-status.ts';
import {
  formatTime,
  type PodCondition,
  type Container,
  type ContainerStatus,
  type Pod,
  type PodStatus,
} from './pod.ts';

type Statuses = { init: ContainerStatus[]; main: ContainerStatus[] };

const hasSucceeded = (status: ContainerStatus): boolean => status.state.terminated?.exitCode === 0;
const hasFailed = (status: ContainerStatus): boolean => (status.state.terminated?.exitCode ?? 0) !== 0;
const isSidecar = (container: Container | undefined): boolean => container?.restartPolicy === 'Always';
const isTerminal = (phase: PodStatus['phase']): boolean => phase === 'Succeeded' || phase === 'Failed';

/** Returns the status that a kubelet would report next for a pod. If nothing is due, that is the current status. */
export function nextPodStatus(pod: Pod, now: number): PodStatus {
  if (isTerminal(pod.status.phase)) return pod.status;
  let statuses = nextStatuses(pod, now);
  const phase = phaseOf(pod, statuses);
  if (isTerminal(phase)) statuses = { ...statuses, init: statuses.init.map((status) => stopped(status, now)) };
  const podIP = pod.status.podIP ?? addressOf(pod);
  return {
    ...pod.status,
    phase,
    conditions: withConditions(pod, conditionsOf(pod, phase, statuses), now),
    startTime: pod.status.startTime ?? formatTime(now),
    podIP,
    podIPs: pod.status.podIPs ?? [{ ip: podIP }],
    initContainerStatuses: statuses.init.length > 0 ? statuses.init : undefined,
    containerStatuses: statuses.main,
  };
}

/** Init containers run one at a time, and the others start together when those are done. */
function nextStatuses(pod: Pod, now: number): Statuses {
  const { initContainers = [], containers, restartPolicy } = pod.spec;
  const reason = initContainers.length > 0 ? 'PodInitializing' : 'ContainerCreating';
  let isBlocked = pod.status.startTime === undefined;

  function next(container: Container, lasts: ContainerStatus[] | undefined, policy = restartPolicy): ContainerStatus {
    const last = lasts?.find(({ name }) => name === container.name) ?? waitingStatus(container, reason);
    if (pod.metadata.deletionTimestamp !== undefined) return stopped(last, now);
    return isBlocked ? last : nextContainerStatus(pod, container, policy, last, now);
  }

  const init = initContainers.map((container) => {
    const policy = container.restartPolicy ?? (restartPolicy === 'Never' ? 'Never' : 'OnFailure');
    const status = next(container, pod.status.initContainerStatuses, policy);
    isBlocked ||= !isInitialized(container, status);
    return isSidecar(container) ? status : { ...status, ready: hasSucceeded(status) };
  });
  return { init, main: containers.map((container) => next(container, pod.status.containerStatuses)) };
}

function isInitialized(container: Container | undefined, status: ContainerStatus): boolean {
  const hasEverStarted = status.imageID !== '';
  return isSidecar(container) ? hasEverStarted : hasSucceeded(status);
}

function phaseOf({ metadata, spec }: Pod, { init, main }: Statuses): PodStatus['phase'] {
  if (metadata.deletionTimestamp !== undefined) return main.every(hasSucceeded) ? 'Succeeded' : 'Failed';
  if (spec.restartPolicy !== 'Always' && main.every(hasSucceeded)) return 'Succeeded';
  if (spec.restartPolicy === 'Never') {
    const initFailed = init.some((status, index) => hasFailed(status) && !isSidecar(spec.initContainers?.[index]));
    if (initFailed || main.every(({ state }) => state.terminated)) return 'Failed';
  }
  return main.some(({ state, lastState }) => state.waiting && !lastState.terminated) ? 'Pending' : 'Running';
}

function conditionsOf({ spec, status }: Pod, phase: PodStatus['phase'], { init, main }: Statuses): PodCondition[] {
  const unless = (failing: ContainerStatus[], reason: string, what: string): Omit<PodCondition, 'type'> =>
    failing.length === 0
      ? { status: 'True' }
      : {
          status: 'False',
          reason,
          message: `containers with ${what} status: [${failing.map(({ name }) => name).join(' ')}]`,
        };

  const incomplete = init.filter((each, index) => !isInitialized(spec.initContainers?.[index], each));
  const sidecars = init.filter((_, index) => isSidecar(spec.initContainers?.[index]));
  const unready = [...sidecars, ...main].filter(({ ready }) => !ready);
  const containersReady = isTerminal(phase)
    ? { status: 'False', reason: phase === 'Succeeded' ? 'PodCompleted' : 'PodFailed' }
    : unless(unready, 'ContainersNotReady', 'unready');
  const gatesPass = (spec.readinessGates ?? []).every(({ conditionType }) =>
    status.conditions?.some((condition) => condition.type === conditionType && condition.status === 'True'),
  );
  const isHeldByGate = containersReady.status === 'True' && !gatesPass;
  return [
    {
      type: 'PodReadyToStartContainers',
      status: isTerminal(phase) || status.startTime === undefined ? 'False' : 'True',
    },
    { type: 'Initialized', ...unless(incomplete, 'ContainersNotInitialized', 'incomplete') },
    { type: 'Ready', ...(isHeldByGate ? { status: 'False', reason: 'ReadinessGatesNotReady' } : containersReady) },
    { type: 'ContainersReady', ...containersReady },
    { type: 'PodScheduled', status: 'True' },
  ];
}

/** Merges these conditions into the pod's, and keeps the rest. `lastTransitionTime` changes only when a status does. */
export function withConditions(pod: Pod, conditions: PodCondition[], now: number): PodCondition[] {
  const before = pod.status.conditions ?? [];
  const timed = conditions.map((condition) => {
    const same = before.find(({ type, status }) => type === condition.type && status === condition.status);
    return { ...condition, lastProbeTime: null, lastTransitionTime: same?.lastTransitionTime ?? formatTime(now) };
  });
  return [...before.filter(({ type }) => !conditions.some((condition) => condition.type === type)), ...timed];
}

/**
 * Picks an address in 198.18.0.0/16, which is reserved for tests and so is no real pod's. Two pods may get the same.
 */
function addressOf(pod: Pod): string {
  const [high, low] = createHash('sha256').update(pod.metadata.uid).digest();
  return `198.18.${high}.${low}`;
}
