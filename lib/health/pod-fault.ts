import { getIn, listIn, textIn, type Json, type JsonObject } from '../kube/json.ts';
import type { Health } from './health.ts';
import { degraded, healthy, joined, progressing } from './reasons.ts';
import { conditionOf, numberIn } from './status.ts';

/** From the fault that explains most to the one that explains least. */
const CAUSES = ['start', 'crash', 'schedule', 'ended', 'unready', 'starting'] as const;

export interface PodFault {
  cause: (typeof CAUSES)[number];
  reason: string;
  /** Whether waiting is unlikely to cure it. */
  isLasting?: boolean;
}

/** A container often crashes once or twice while something that it needs is starting. */
const LASTING_RESTARTS = 3;
const STARTING = ['ContainerCreating', 'PodInitializing'];
const PULLING = ['ImagePullBackOff', 'ErrImagePull'];
const NEVER_PULLED = ['InvalidImageName', 'ErrImageNeverPull'];

export function compareFaults(a: PodFault, b: PodFault): number {
  return CAUSES.indexOf(a.cause) - CAUSES.indexOf(b.cause);
}

export function podHealth(pod: JsonObject): Health {
  const phase = textIn(pod, 'status', 'phase');
  if (phase === 'Succeeded') return healthy('it has succeeded');
  const fault = podFault(pod);
  if (phase === 'Failed') return degraded(fault?.reason ?? 'it has failed');
  if (fault !== undefined) return fault.isLasting ? degraded(fault.reason) : progressing(fault.reason);
  // A pod that is not restarted is meant to end, as a hook is.
  const runsForever = (textIn(pod, 'spec', 'restartPolicy') ?? 'Always') === 'Always';
  return runsForever ? healthy('it is ready') : progressing('it is still running');
}

/** Says why a pod is neither ready nor done. */
export function podFault(pod: JsonObject): PodFault | undefined {
  const phase = textIn(pod, 'status', 'phase');
  const ready = conditionOf(pod, 'Ready');
  if (phase === 'Succeeded' || (phase !== 'Failed' && ready?.status === 'True')) return undefined;
  const ownReason = textIn(pod, 'status', 'reason');
  if (phase === 'Failed' && ownReason) {
    return { cause: 'ended', reason: joined(ownReason, textIn(pod, 'status', 'message')) };
  }
  const faultsOf = (statuses: string, containers: string, noun: string): PodFault[] =>
    listIn(pod, 'status', statuses).flatMap((status) => {
      const name = textIn(status, 'name');
      const container = listIn(pod, 'spec', containers).find((each) => textIn(each, 'name') === name);
      const image = textIn(container, 'image') ?? textIn(status, 'image') ?? 'the image';
      return containerFault(status, `${noun} ${name ?? ''}`, image) ?? [];
    });
  const [worst] = [
    ...faultsOf('initContainerStatuses', 'initContainers', 'init container'),
    ...faultsOf('containerStatuses', 'containers', 'container'),
  ].sort(compareFaults);
  if (worst !== undefined) return worst;
  if (phase === 'Failed') return { cause: 'ended', reason: 'Failed' };
  const scheduled = conditionOf(pod, 'PodScheduled');
  if (scheduled?.status === 'False') {
    return { cause: 'schedule', reason: joined(scheduled.reason || 'Unschedulable', scheduled.message) };
  }
  return phase === 'Running'
    ? { cause: 'unready', reason: joined('NotReady', ready?.message || ready?.reason) }
    : { cause: 'starting', reason: phase || 'Pending' };
}

function containerFault(status: Json, container: string, image: string): PodFault | undefined {
  if (getIn(status, 'ready') === true) return undefined;
  const waiting = textIn(status, 'state', 'waiting', 'reason');
  const message = textIn(status, 'state', 'waiting', 'message');
  const ended = getIn(status, 'state', 'terminated');
  const exit = describeExit(ended ?? getIn(status, 'lastState', 'terminated'), container);
  const restarts = numberIn(status, 'restartCount') ?? 0;

  if (waiting === 'CrashLoopBackOff') {
    const reason = joined(waiting, exit?.text ?? `${container} keeps exiting`);
    return { cause: 'crash', reason, isLasting: restarts >= LASTING_RESTARTS };
  }
  if (waiting && PULLING.includes(waiting)) {
    const isMissing = /not found|manifest unknown/i.test(message ?? '');
    return { cause: 'start', reason: isMissing ? `${waiting}: ${image} not found` : joined(waiting, image, message) };
  }
  if (waiting && STARTING.includes(waiting)) return { cause: 'starting', reason: joined(waiting, container) };
  if (waiting) {
    return { cause: 'start', reason: joined(waiting, container, message), isLasting: NEVER_PULLED.includes(waiting) };
  }
  // Between two back-offs a crashing container runs for a moment, so its last exit still gives the reason.
  if (exit !== undefined && exit.code !== 0) {
    const isLasting = ended !== undefined && restarts >= LASTING_RESTARTS;
    return { cause: 'crash', reason: joined(exit.reason, exit.text), isLasting };
  }
  return ended === undefined
    ? { cause: 'unready', reason: `NotReady: ${container} is running, but not ready` }
    : undefined;
}

/** Leaves out the termination message, which the container wrote and which may be the end of its log. */
function describeExit(
  terminated: Json | undefined,
  container: string,
): { code: number; reason: string; text: string } | undefined {
  const code = numberIn(terminated, 'exitCode');
  if (code === undefined) return undefined;
  const reason = textIn(terminated, 'reason') || 'Error';
  const how = reason === 'OOMKilled' ? 'was OOMKilled, with' : 'ended with';
  return { code, reason, text: `${container} ${how} exit code ${code}` };
}
