import { createHash } from 'node:crypto';
import { MINUTE, SECOND } from '../../../common/time.ts';
import {
  formatTime,
  type Container,
  type ContainerState,
  type ContainerStatus,
  type Pod,
  type RestartPolicy,
} from './pod.ts';

const FIRST_BACKOFF = 10 * SECOND;
const MAX_BACKOFF = 5 * MINUTE;

type Fault = 'does-not-exist' | 'crash' | 'never-ready';

/** The end of an image's tag chooses how its container fails: `nginx:crash` and `nginx:1.27-crash` both crash. */
function faultOf(image: string): Fault | undefined {
  return /:(?:[\w.-]*-)?(does-not-exist|crash|never-ready)(?:@|$)/.exec(image)?.[1] as Fault | undefined;
}

export function waitingStatus({ name, image }: Container, reason: string): ContainerStatus {
  const state = { waiting: { reason } };
  return { name, image, imageID: '', ready: false, started: false, restartCount: 0, state, lastState: {} };
}

/**
 * Returns a container's next status. It waits, then runs, and then exits if it crashes or is not meant to run for ever.
 * `policy` is this container's restart policy, which for an init container differs from the pod's.
 */
export function nextContainerStatus(
  pod: Pod,
  container: Container,
  policy: RestartPolicy,
  last: ContainerStatus,
  now: number,
): ContainerStatus {
  const { name, image } = container;
  const fault = faultOf(image);
  const { running, terminated, waiting } = last.state;
  const hasFinished =
    terminated !== undefined && policy !== 'Always' && (policy === 'Never' || terminated.exitCode === 0);
  if (hasFinished) return last;

  if (running !== undefined) {
    if (last.image !== image) return stopped(last, now);
    if (fault === 'crash') return stopped(last, now, 1);
    return policy === 'Always' || fault === 'never-ready' ? last : stopped(last, now);
  }

  const lastState: ContainerState = terminated === undefined ? last.lastState : { terminated };
  const next = { ...last, image, lastState };
  if (fault === 'does-not-exist') {
    const hasTried = waiting?.reason === 'ErrImagePull' || waiting?.reason === 'ImagePullBackOff';
    const cause = `failed to pull and unpack image "${image}": not found`;
    const state = hasTried
      ? { reason: 'ImagePullBackOff', message: `Back-off pulling image "${image}": ErrImagePull: ${cause}` }
      : { reason: 'ErrImagePull', message: cause };
    return { ...next, state: { waiting: state } };
  }

  // As with a kubelet, the first restart comes at once, and later ones after 10s, 20s, 40s and so on.
  const lastExit = lastState.terminated;
  if (lastExit !== undefined && fault === 'crash' && last.restartCount > 0) {
    const delay = Math.min(MAX_BACKOFF, FIRST_BACKOFF * 2 ** (last.restartCount - 1));
    if (now < Date.parse(lastExit.finishedAt) + delay) {
      const { name: podName, namespace, uid } = pod.metadata;
      const message = `back-off ${goDuration(delay)} restarting failed container=${name} pod=${podName}_${namespace}(${uid})`;
      return { ...next, state: { waiting: { reason: 'CrashLoopBackOff', message } } };
    }
  }
  return {
    ...next,
    imageID: `sha256:${createHash('sha256').update(image).digest('hex')}`,
    ready: fault === undefined,
    started: true,
    restartCount: last.restartCount + (lastExit === undefined ? 0 : 1),
    state: { running: { startedAt: formatTime(now) } },
  };
}

/** Ends the container if it is running. */
export function stopped(last: ContainerStatus, now: number, exitCode: number = 0): ContainerStatus {
  if (last.state.running === undefined) return last;
  const reason = exitCode === 0 ? 'Completed' : 'Error';
  const terminated = { exitCode, reason, startedAt: last.state.running.startedAt, finishedAt: formatTime(now) };
  return { ...last, ready: false, started: false, state: { terminated } };
}

function goDuration(ms: number): string {
  return `${ms >= MINUTE ? `${Math.floor(ms / MINUTE)}m` : ''}${(ms % MINUTE) / SECOND}s`;
}
