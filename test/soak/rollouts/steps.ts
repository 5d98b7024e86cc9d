// Names the writes of a worker, so that each is struck once and the report can say which were.
import type { KubeRequest } from '../../../lib/kube/client.ts';
import { toDoc } from '../../../lib/store/documents.ts';
import type { QueueMessage } from '../../../lib/store/services.ts';
import type { Body } from '../objects.ts';
import type { Strike } from '../protocol.ts';

export interface Step extends Pick<Strike, 'to' | 'step'> {
  /** Tells writes of the same name apart. It holds no time or random id, so a rollout has only so many. */
  detail: unknown;
}

export function tableStep(method: string, given: Body): Step {
  const item = [given].flat()[0] ?? {};
  const { hookRun, progress, rollout, status, ...value } = item.json === undefined ? ({} as Body) : toDoc(item).value;
  const named = (step: string, ...detail: unknown[]): Step => ({ to: 'table', step, detail });
  if (hookRun) {
    const { state, cleanedUp, revision, phase } = hookRun;
    return named(`a hook's record: ${cleanedUp ? 'cleaned up' : state}`, item.sk, revision, phase);
  }
  if (progress) return named('a placement', progress.revision, progress.step, progress.done, value.finished);
  if (rollout) {
    const what = item.pk !== 'bundles' ? 'a copy of a revision' : value.undoes ? 'a rollback' : 'a rollout';
    return named(`${what}: ${rollout.phase}`, value.number, rollout.stage);
  }
  if (status) return named(`an object's record: ${status.state}`, item.sk, value.desiredHash);
  return named(`${method} in ${String(item.pk).split('#')[0]}`, /^\D*/.exec(item.sk ?? '')?.[0]);
}

export function queueStep(messages: readonly QueueMessage[]): Step {
  const { body, cause, group }: Body = messages[0];
  return { to: 'queue', step: `a ${body.type} message: ${cause.split(' ')[0]}`, detail: group };
}

export function clusterStep({ method, path, body = '' }: KubeRequest): Step {
  const resource = /namespaces\/[^/]+\/(\w+)/.exec(path)?.[1];
  const name = method === 'POST' ? JSON.parse(body).metadata.name : path;
  return { to: 'cluster', step: `${method} of ${resource}`, detail: [name, body.match(/release-\d+/g)] };
}
