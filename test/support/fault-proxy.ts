import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { generate } from 'selfsigned';
import { sleep } from '../../lib/common/wait.ts';
import { createClient, type KubeClient } from '../../lib/kube/client.ts';
import { kubeconfigText } from '../../lib/local/sandbox/server.ts';

export interface ProxiedRequest {
  method: string;
  /** With the query. */
  path: string;
  headers: http.IncomingHttpHeaders;
  body: string;
  /** What the real server answered, once it has. */
  status?: number;
}

interface Reply {
  status: number;
  body?: string | object;
  headers?: Record<string, string>;
}

export type Fault =
  | { delayMs: number }
  /** Answers in the server's place. With `after`, the request takes effect first. */
  | { fail: Reply; after?: boolean }
  /** Closes the connection with no answer. */
  | { cut: true; after?: boolean }
  /** Keeps the connection open and says nothing. */
  | { silent: true; after?: boolean }
  /** Runs before forwarding: it may change the request, wait, or act on the server. */
  | { before: (request: ProxiedRequest) => unknown }
  /** Sends the headers, and the body only later. */
  | { bodyDelayMs: number }
  /** Passes the body up to the end of the first match, and then nothing. */
  | { stallAfter: RegExp }
  /** Changes the body of a reply, which must be one that ends. */
  | { rewrite: (body: string, request: ProxiedRequest) => string | Promise<string> };

export interface FaultProxy {
  url: string;
  /** In order of arrival. */
  requests: ProxiedRequest[];
  /** Applies to the next `times` matching requests; the oldest rule wins. Gives a way to see and to lift it. */
  inject(matches: (request: ProxiedRequest) => boolean, fault: Fault, times?: number): { hits: number; lift(): void };
  liftAll(): void;
  /** Closes every open connection, watches included. */
  cutAll(): void;
  stop(): Promise<void>;
}

/** A proxy in front of a real server on loopback. It speaks plain HTTP unless it is given `tls`. */
export async function startFaultProxy(
  target: { server: string; ca?: string },
  tls?: { key: string; cert: string },
): Promise<FaultProxy> {
  const transport = target.server.startsWith('https:') ? https : http;
  const agent = new transport.Agent({ keepAlive: true, ca: target.ca });
  const requests: ProxiedRequest[] = [];
  const rules = new Set<(request: ProxiedRequest) => Fault | undefined>();

  function faultFor(request: ProxiedRequest) {
    for (const rule of rules) {
      const fault = rule(request);
      if (fault !== undefined) return fault;
    }
    return undefined;
  }

  async function forward(request: ProxiedRequest, response: http.ServerResponse) {
    const { host: _host, 'accept-encoding': _encoding, 'transfer-encoding': _chunked, ...kept } = request.headers;
    const headers = { ...kept, 'content-length': Buffer.byteLength(request.body) };
    const upstream = await new Promise<http.IncomingMessage>((resolve, reject) => {
      const options = { agent, method: request.method, path: request.path, headers };
      transport.request(target.server, options, resolve).on('error', reject).end(request.body);
    });
    response.once('close', () => upstream.destroy());
    request.status = upstream.statusCode;
    return upstream;
  }

  async function handle(incoming: http.IncomingMessage, response: http.ServerResponse) {
    const { method = 'GET', url: path = '/', headers } = incoming;
    const request: ProxiedRequest = { method, path, headers, body: (await buffer(incoming)).toString() };
    requests.push(request);
    const fault = faultFor(request) ?? { delayMs: 0 };

    if ('fail' in fault || 'cut' in fault || 'silent' in fault) {
      if (fault.after) (await forward(request, response)).on('error', () => undefined).resume();
      if ('fail' in fault) answer(response, fault.fail);
      if ('cut' in fault) response.destroy();
      return;
    }
    if ('delayMs' in fault && fault.delayMs > 0) await sleep(fault.delayMs);
    if ('before' in fault) await fault.before(request);
    const upstream = await forward(request, response);
    const status = upstream.statusCode ?? 502;
    if ('rewrite' in fault) {
      const body = await fault.rewrite((await buffer(upstream)).toString(), request);
      return answer(response, { status, body, headers: { 'content-type': upstream.headers['content-type'] ?? '' } });
    }
    response.writeHead(status, upstream.headers).flushHeaders();
    if ('bodyDelayMs' in fault) await sleep(fault.bodyDelayMs);
    await pipeline('stallAfter' in fault ? stalling(upstream, fault.stallAfter) : upstream, response);
  }

  const listener: http.RequestListener = (incoming, response) => {
    handle(incoming, response).catch(() => response.destroy());
  };
  const server = tls === undefined ? http.createServer(listener) : https.createServer(tls, listener);
  // An idle connection that closed under a client would be a fault that no test asked for.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');

  return {
    url: `${tls === undefined ? 'http' : 'https'}://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests,
    inject(matches, fault, times = Infinity) {
      const injected = { hits: 0, lift: () => void rules.delete(rule) };
      const rule = (request: ProxiedRequest) => {
        if (injected.hits >= times || !matches(request)) return undefined;
        injected.hits++;
        return fault;
      };
      rules.add(rule);
      return injected;
    },
    liftAll: () => rules.clear(),
    cutAll: () => server.closeAllConnections(),
    async stop() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      agent.destroy();
      await closed;
    },
  };
}

async function* stalling(body: AsyncIterable<Buffer>, after: RegExp) {
  for await (const chunk of body) {
    const found = after.exec(chunk.toString('latin1'));
    yield found === null ? chunk : chunk.subarray(0, found.index + found[0].length);
    if (found !== null) await new Promise(() => undefined);
  }
}

function answer(response: http.ServerResponse, { status, body = '', headers }: Reply) {
  response.writeHead(status, { 'content-type': 'application/json', ...headers });
  response.end(typeof body === 'string' ? body : JSON.stringify(body));
}

export interface ClusterProxy extends FaultProxy {
  client: KubeClient;
  kubeconfig: string;
  ca: string;
}

/** A TLS proxy in front of an API server, with a client and a kubeconfig that go through it. */
export async function proxyCluster(cluster: { server: string; ca: string; token: string }): Promise<ClusterProxy> {
  const { private: key, cert: ca } = await generate([{ name: 'commonName', value: 'fault-proxy' }], {
    keyType: 'ec',
    algorithm: 'sha256',
    extensions: [
      { name: 'basicConstraints', cA: true },
      { name: 'subjectAltName', altNames: [{ type: 7, ip: '127.0.0.1' }] },
    ],
  });
  const proxy = await startFaultProxy(cluster, { key, cert: ca });
  const client = createClient(proxy.url, async () => ({ ca, headers: { authorization: `Bearer ${cluster.token}` } }));
  const dir = mkdtempSync(join(tmpdir(), 'tidemark-proxy-'));
  const kubeconfig = join(dir, 'kubeconfig');
  writeFileSync(kubeconfig, kubeconfigText({ server: proxy.url, ca, token: cluster.token }));
  async function stop() {
    client.close();
    await proxy.stop();
    rmSync(dir, { recursive: true, force: true });
  }
  return { ...proxy, client, kubeconfig, ca, stop };
}
