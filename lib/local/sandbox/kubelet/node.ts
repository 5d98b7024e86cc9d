import { ApiServerError, type KubeClient, type KubeRequest } from '../../../kube/client.ts';
import { printJson } from '../../../kube/json.ts';
import { formatTime } from './pod.ts';

export const NODE_NAME = 'sandbox';
export const NODE_LABELS: Record<string, string> = { 'kubernetes.io/hostname': NODE_NAME, 'kubernetes.io/os': 'linux' };

/** Makes the node, or makes it Ready again. It has no address, so the API server never tries to reach a kubelet. */
export async function registerNode(client: KubeClient): Promise<void> {
  const path = `/api/v1/nodes/${NODE_NAME}`;
  const now = formatTime(Date.now());
  const ready = {
    type: 'Ready',
    status: 'True',
    reason: 'KubeletReady',
    lastHeartbeatTime: now,
    lastTransitionTime: now,
  };
  await write(client, 'POST', '/api/v1/nodes', { metadata: { name: NODE_NAME, labels: NODE_LABELS } });
  await write(client, 'PATCH', `${path}/status`, { status: { conditions: [ready] } });
  // A new node is tainted as not ready, and the controller that would lift the taint is turned off.
  await write(client, 'PATCH', path, { spec: { taints: null } });
}

/** Ignores 404 and 409: the object is gone, exists already, or has changed and will be synced again. */
export async function write(
  client: KubeClient,
  method: KubeRequest['method'],
  path: string,
  body: object,
): Promise<void> {
  const headers = method === 'PATCH' ? { 'content-type': 'application/merge-patch+json' } : undefined;
  const reply = await client.send({ method, path, headers, body: printJson(body) });
  if (reply.status >= 300 && reply.status !== 404 && reply.status !== 409) throw new ApiServerError(reply);
}
