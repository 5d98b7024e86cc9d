import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import type { NotificationBody } from '../../lib/contract/notify.ts';

type Answer = { status: number; headers?: Record<string, string> } | 'hang';
export type TestReceiver = Awaited<ReturnType<typeof startReceiver>>;

/** A webhook receiver on loopback. It gives the `answers` in turn, and then `otherwise`. */
export async function startReceiver(otherwise: Answer = { status: 204 }) {
  const requests: { path: string; headers: Record<string, string>; text: string; body: NotificationBody }[] = [];
  const answers: Answer[] = [];
  const server = createServer((request, reply) => {
    text(request).then(
      (sent) => {
        const headers = request.headers as Record<string, string>;
        requests.push({ path: request.url!, headers, text: sent, body: JSON.parse(sent) });
        const answer = answers.shift() ?? otherwise;
        if (answer !== 'hang') reply.writeHead(answer.status, answer.headers).end(`about ${request.url}`);
      },
      () => undefined,
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests,
    answers,
    events: () => requests.flatMap(({ body }) => body.events),
    async stop() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
  };
}
