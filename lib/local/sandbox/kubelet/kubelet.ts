// This folder is the sandbox's simulated node. It writes the statuses that a kubelet would, and runs no container.
import { messageOf } from '../../../common/errors.ts';
import type { Log } from '../../../common/log.ts';
import { SECOND } from '../../../common/time.ts';
import { backoff, sleep, withSignal } from '../../../common/wait.ts';
import { ApiServerError, type KubeClient } from '../../../kube/client.ts';
import { jsonEqual, parseJson, printJson } from '../../../kube/json.ts';
import { listPages } from '../../../kube/list.ts';
import { openWatch } from '../../../kube/watch.ts';
import { writeEvents } from './events.ts';
import { NODE_LABELS, NODE_NAME, write } from './node.ts';
import { nextPodStatus, withConditions } from './pod-status.ts';
import type { Pod, PodStatus } from './pod.ts';

const PODS = '/api/v1/pods';
/** Every pod is synced this often, which ends back-offs and retries rejected writes. */
const RESYNC_SECONDS = 10;

/**
 * Simulates the scheduler and the kubelet until `signal` aborts. It writes statuses and Events, and runs no container. It
 * keeps no state: each write moves a pod one step, and the watch event for that write triggers the next step.
 */
export async function runKubelet(client: KubeClient, log: Log, signal: AbortSignal): Promise<void> {
  async function sync(object: Buffer): Promise<void> {
    const pod = parseJson(object) as unknown as Pod;
    await syncPod(client, pod).catch((error: unknown) => {
      // A rejected write, for example by an admission policy, must not block the other pods.
      if (!(error instanceof ApiServerError)) throw error;
      const { namespace, name } = pod.metadata;
      log.warn('the simulated node cannot update a pod', { namespace, name, error: error.message });
    });
  }

  async function listAndWatch(own: AbortSignal): Promise<void> {
    let version = '';
    for await (const page of listPages(client, { path: PODS, signal: own })) {
      version = page.version;
      for (const item of page.items) if (!own.aborted) await sync(item);
    }
    for await (const { events } of await openWatch(client, PODS, version, RESYNC_SECONDS, own)) {
      for (const { type, object } of events)
        if (!own.aborted && ['ADDED', 'MODIFIED'].includes(type)) await sync(object);
    }
  }

  for (let failures = 0; !signal.aborted;) {
    try {
      await withSignal(signal, listAndWatch);
      failures = 0;
    } catch (error) {
      if (failures === 0 && !signal.aborted)
        log.warn('the simulated node cannot watch pods', { error: messageOf(error) });
      await sleep(backoff(failures++, 200, 5 * SECOND), signal);
    }
  }
}

async function syncPod(client: KubeClient, pod: Pod): Promise<void> {
  const { name, namespace, uid, deletionTimestamp, deletionGracePeriodSeconds } = pod.metadata;
  const { nodeName, nodeSelector = {}, schedulingGates = [] } = pod.spec;
  const path = `/api/v1/namespaces/${namespace}/pods/${name}`;
  const differs = (status: PodStatus): boolean =>
    !jsonEqual(parseJson(printJson(status)), parseJson(printJson(pod.status)));
  const report = async (status: PodStatus): Promise<void> => {
    await writeEvents(client, pod, status);
    await write(client, 'PUT', `${path}/status`, { ...pod, status });
  };

  if (nodeName === NODE_NAME) {
    const status = nextPodStatus(pod, Date.now());
    if (differs(status)) return report(status);
    if (deletionTimestamp !== undefined && deletionGracePeriodSeconds !== 0) {
      await write(client, 'DELETE', path, { gracePeriodSeconds: 0, preconditions: { uid } });
    }
  } else if (nodeName === undefined && deletionTimestamp === undefined && schedulingGates.length === 0) {
    if (Object.entries(nodeSelector).every(([key, value]) => NODE_LABELS[key] === value)) {
      return write(client, 'POST', `${path}/binding`, { metadata: { name, uid }, target: { name: NODE_NAME } });
    }
    const message = "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector.";
    const unschedulable = { type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message };
    const status = { ...pod.status, conditions: withConditions(pod, [unschedulable], Date.now()) };
    if (differs(status)) await report(status);
  }
}
