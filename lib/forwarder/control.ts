import { StatusError } from '../common/errors.ts';
import { validate } from '../common/validate.ts';
import { statusMessage, type KubeClient, type KubeRequest } from '../kube/client.ts';
import { parseJson } from '../kube/json.ts';
import { PositionsSchema, type Positions } from '../wire/positions.ts';

/** A forwarder makes only these two calls to Tidemark's API. */
export interface Control {
  positions(signal: AbortSignal): Promise<Positions>;
  openEpoch(request: { after: number | undefined; uid: string; reason: string }): Promise<void>;
}

export function controlFor(api: KubeClient, cluster: string): Control {
  async function call(name: string, request: Omit<KubeRequest, 'path'>): Promise<unknown> {
    const reply = await api.send({ ...request, path: `/v1/clusters/${encodeURIComponent(cluster)}/${name}` });
    if (reply.status === 200) return parseJson(reply.body);
    throw new StatusError(`Tidemark answered ${reply.status}: ${statusMessage(reply.body)}`, reply.status);
  }
  return {
    positions: async (signal) => validate(PositionsSchema, await call('positions', { signal }), "Tidemark's reply"),
    async openEpoch(request) {
      await call('epochs', { method: 'POST', body: JSON.stringify(request) });
    },
  };
}
