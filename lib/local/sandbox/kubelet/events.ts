// The warnings that a kubelet and the scheduler give about a pod that cannot run.
import { createHash } from 'node:crypto';
import { ApiServerError, type KubeClient } from '../../../kube/client.ts';
import { NODE_NAME, write } from './node.ts';
import { formatTime, type Pod, type PodStatus } from './pod.ts';

type PodWarning = { reason: string; message: string; component: string };

function warningsOf({ metadata }: Pod, status: PodStatus): PodWarning[] {
  const containers = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])];
  const ofKubelet = containers.flatMap(({ name, image, state: { waiting } }) => {
    const pod = `${metadata.name}_${metadata.namespace}(${metadata.uid})`;
    switch (waiting?.reason ?? '') {
      case 'ErrImagePull':
        return { reason: 'Failed', message: `Failed to pull image "${image}": ${waiting?.message}` };
      case 'ImagePullBackOff':
        return { reason: 'Failed', message: 'Error: ImagePullBackOff' };
      case 'CrashLoopBackOff':
        return { reason: 'BackOff', message: `Back-off restarting failed container ${name} in pod ${pod}` };
      default:
        return [];
    }
  });
  const ofScheduler = (status.conditions ?? [])
    .filter(({ reason }) => reason === 'Unschedulable')
    .map(({ message = '' }) => ({ reason: 'FailedScheduling', message, component: 'default-scheduler' }));
  return [...ofKubelet.map((warning) => ({ ...warning, component: 'kubelet' })), ...ofScheduler];
}

/** An Event is named after what it says, so each is written once for a pod, and its count stays 1. */
export async function writeEvents(client: KubeClient, pod: Pod, status: PodStatus): Promise<void> {
  const { name, namespace, uid } = pod.metadata;
  const now = formatTime(Date.now());
  for (const { reason, message, component } of warningsOf(pod, status)) {
    const suffix = createHash('sha256').update(`${uid} ${message}`).digest('hex').slice(0, 16);
    await write(client, 'POST', `/api/v1/namespaces/${namespace}/events`, {
      metadata: { name: `${name.slice(0, 200).replace(/[.-]+$/, '')}.${suffix}` },
      involvedObject: { apiVersion: 'v1', kind: 'Pod', namespace, name, uid },
      type: 'Warning',
      reason,
      message,
      source: { component, host: NODE_NAME },
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1,
    }).catch((error: unknown) => {
      // As with a kubelet, an Event that is refused is dropped, and the pod goes on.
      if (!(error instanceof ApiServerError)) throw error;
    });
  }
}
