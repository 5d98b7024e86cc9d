import type { Command } from 'commander';
import { messageOf, StatusError } from '../common/errors.ts';
import { oneLine } from '../common/text.ts';
import { MINUTE } from '../common/time.ts';
import { statusMessage, Unreachable, type KubeClient, type KubeRequest } from '../kube/client.ts';
import { parseJson, printReadableJson } from '../kube/json.ts';
import { loadConfig, type ClientConfig, type ConnectionFlags } from './config.ts';
import { createTidemarkClient } from './tidemark-client.ts';

/** A client for Tidemark's own API. An error reply is thrown as a `StatusError` with the server's code and message. */
export class ApiClient {
  readonly config: ClientConfig;
  readonly #http: KubeClient;
  readonly #timeoutMs: number;

  constructor(config: ClientConfig, timeoutMs: number = 2 * MINUTE) {
    this.#timeoutMs = timeoutMs;
    this.config = config;
    const options = { ca: config.ca, headers: { authorization: `Bearer ${config.token}` } };
    this.#http = createTidemarkClient(config.endpoint, options);
  }

  async get<T>(path: string, query?: KubeRequest['query']): Promise<T> {
    return this.#call({ path, query });
  }

  async send<T>(method: 'POST' | 'PUT' | 'DELETE', path: string, body: object = {}): Promise<T> {
    return this.#call({ method, path, body: printReadableJson(body) });
  }

  async clusterNames(): Promise<string[]> {
    const { clusters } = await this.get<{ clusters: { name: string }[] }>('/v1/clusters', { view: 'names' });
    return clusters.map(({ name }) => name);
  }

  /** Returns the named cluster. If none was named and there is only one, returns that. */
  async pickCluster(named: string | undefined): Promise<string> {
    if (named !== undefined) return named;
    const clusters = await this.clusterNames();
    const [only, ...others] = clusters;
    if (only === undefined)
      throw new StatusError('there is no cluster yet: run "tidemark up" or "tidemark cluster add"');
    if (others.length === 0) return only;
    throw new StatusError(`pass --cluster, with one of: ${clusters.join(', ')}`);
  }

  async #call<T>(request: KubeRequest): Promise<T> {
    const reply = await this.#http.send({ timeoutMs: this.#timeoutMs, ...request }).catch((error: unknown) => {
      if (!(error instanceof Unreachable)) throw error;
      const hint = new URL(this.config.endpoint).hostname === '127.0.0.1' ? '. Is "tidemark up" running?' : '';
      throw new StatusError(`cannot reach Tidemark at ${this.config.endpoint}: ${messageOf(error.cause)}${hint}`, 503);
    });
    if (reply.status >= 300)
      throw new StatusError(oneLine(statusMessage(reply.body)) || `HTTP ${reply.status}`, reply.status);
    return parseJson(reply.body) as T;
  }
}

export function apiOf(command: Command): ApiClient {
  return new ApiClient(loadConfig(command.optsWithGlobals<ConnectionFlags>()));
}

/** Builds a path, and escapes each inserted value so that it stays one segment: route`/v1/bundles/${name}`. */
export function route(literals: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw(literals, ...values.map((value) => encodeURIComponent(value)));
}
