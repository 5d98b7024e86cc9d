import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { messageOf, StatusError } from '../common/errors.ts';
import { SECOND } from '../common/time.ts';
import type { MonitoredForwarder } from './health.ts';
import { metricsOf } from './metrics.ts';

const MAX_CONNECTIONS = 100;

/** Starts to listen before the forwarder exists, so that a port in use is reported before anything is sent. */
export async function serveHealth(
  { bind, port, cluster }: { bind: string; port: number; cluster: string },
  current: () => MonitoredForwarder | undefined,
): Promise<Server> {
  const server = createServer((request, response) => {
    const [status, text] = answer(request.url?.split('?')[0], current(), cluster);
    const headers = { 'content-type': 'text/plain; version=0.0.4; charset=utf-8', 'x-content-type-options': 'nosniff' };
    response.writeHead(status, headers).end(text);
  });
  server.maxConnections = MAX_CONNECTIONS;
  server.setTimeout(10 * SECOND);
  await once(server.listen(port, bind), 'listening').catch((error: unknown) => {
    throw new StatusError(`cannot serve health and metrics: ${messageOf(error)}. See --port and --bind`);
  });
  return server;
}

function answer(
  path: string | undefined,
  monitored: MonitoredForwarder | undefined,
  cluster: string,
): [status: number, text: string] {
  // Liveness checks no dependency, because restarting this process would not fix one.
  if (path === '/healthz') return [200, 'ok\n'];
  if (path !== '/readyz' && path !== '/metrics') return [404, 'there are /healthz, /readyz and /metrics\n'];
  if (monitored === undefined) return [503, 'starting\n'];
  if (path === '/metrics') return [200, metricsOf(monitored, cluster)];
  const { problem } = monitored;
  return problem === undefined ? [200, 'ok\n'] : [503, `${problem}\n`];
}
