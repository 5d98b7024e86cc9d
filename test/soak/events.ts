import { SECOND } from '../../lib/common/time.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import type { Body } from './objects.ts';

export interface WatchEvent {
  type: string;
  object: Body;
}

export const versionOf = ({ object }: WatchEvent): number => Number(object.metadata?.resourceVersion);

/** A watch's events, until it ends, is cut off or reaches `upTo`. A refusal is given as an `ERROR` event. */
export async function eventsOf(
  client: KubeClient,
  path: string,
  seconds: number,
  upTo = Infinity,
): Promise<WatchEvent[]> {
  const events: WatchEvent[] = [];
  const request = { path: `${path}&watch=true&timeoutSeconds=${seconds}`, timeoutMs: (seconds + 5) * SECOND };
  const reply = await client.open(request).catch(() => undefined);
  if (reply === undefined) return events;
  const chunks = reply.body.setEncoding('utf8')[Symbol.asyncIterator]();
  let rest = '';
  for (let chunk; (chunk = await chunks.next().catch(() => undefined)) && !chunk.done;) {
    rest += chunk.value;
    if (reply.status !== 200) continue;
    const lines = rest.split('\n');
    rest = lines.pop() ?? '';
    events.push(...lines.filter((line) => line !== '').map((line) => JSON.parse(line)));
    if (events.some((event) => versionOf(event) >= upTo)) break;
  }
  reply.body.destroy();
  return reply.status === 200 ? events : [{ type: 'ERROR', object: { code: reply.status, message: rest } }];
}
