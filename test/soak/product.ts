import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { SECOND } from '../../lib/common/time.ts';
import { sleep } from '../../lib/common/wait.ts';
import { createClient, type KubeClient, type KubeRequest } from '../../lib/kube/client.ts';
import { eventsOf, type WatchEvent } from './events.ts';
import type { Body } from './objects.ts';
import type { Order, Report, Setup, Strike } from './protocol.ts';

export interface Listener {
  said(where: string, text: string): void;
  died(output: string): void;
  struck?(strike: Strike): void;
}

interface Reply {
  status: number;
  body: Body;
  warning?: string;
}

const MOST_STARTS = 20;
const MOST_BACKLOG = 25;
const KEPT_LOG_LINES = 80;

/** The product's process, through its restarts. */
export class Product {
  /** Where it listens, or last did. */
  endpoint = '';
  readonly #setup: Setup;
  readonly #listener: Listener;
  readonly #waiting = new Map<number, (happened: boolean) => void>();
  #child: ChildProcess | undefined;
  /** Absent while it is down. */
  #api: KubeClient | undefined;
  #orders = 0;
  #heldBytes = 0;
  #backlog = 0;
  #log: string[] = [];

  constructor(setup: Setup, listener: Listener) {
    this.#setup = setup;
    this.#listener = listener;
  }

  get isUp(): boolean {
    return this.#api !== undefined;
  }

  get isBehind(): boolean {
    return this.isUp && this.#backlog > MOST_BACKLOG;
  }

  /** A start fails if the table does, as `tidemark up` would. */
  async start(): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      const failure = await this.#spawn();
      if (failure === undefined) return;
      if (attempt === MOST_STARTS) throw new Error(`the product does not start:\n${failure}`);
    }
  }

  async kill(): Promise<void> {
    const child = this.#child;
    this.#leave();
    if (child?.kill('SIGKILL')) await once(child, 'exit');
  }

  /** Restarts it with the bucket. That holds for the twin too. */
  async upgrade(): Promise<void> {
    await this.kill();
    this.#setup.isBeforeUpgrade = false;
    await this.start();
  }

  async freeze(ms: number): Promise<void> {
    const child = this.#child;
    child?.kill('SIGSTOP');
    await sleep(ms);
    child?.kill('SIGCONT');
  }

  /** False too if the process is down, or goes down first. */
  order(order: Order): Promise<boolean> {
    if (!this.isUp) return Promise.resolve(false);
    return new Promise((resolve) => {
      this.#waiting.set(++this.#orders, resolve);
      this.#child?.send({ id: this.#orders, order }, () => undefined);
    });
  }

  get isBeforeUpgrade(): boolean {
    return this.#setup.isBeforeUpgrade === true;
  }

  /** As the admin, unless a token is given. The status is 0 if no whole answer came. */
  async request(method: KubeRequest['method'], path: string, body?: unknown, token?: string): Promise<Reply> {
    const headers = token === undefined ? undefined : { authorization: `Bearer ${token}` };
    const reply = await this.#api?.send({ method, path, headers, body: JSON.stringify(body) }).catch(() => undefined);
    if (reply === undefined) return { status: 0, body: undefined };
    this.#listener.said('API replies', reply.body.toString());
    return { status: reply.status, body: JSON.parse(reply.body.toString()), warning: reply.headers.warning };
  }

  async watch(path: string, seconds: number, upTo?: number): Promise<WatchEvent[]> {
    const events = this.#api === undefined ? [] : await eventsOf(this.#api, path, seconds, upTo);
    this.#listener.said('API replies', JSON.stringify(events));
    return events;
  }

  /** The cluster's row of `tidemark cluster list`, which is empty if none came. */
  async report(): Promise<Body> {
    return (await this.request('GET', '/v1/clusters')).body?.clusters?.[0] ?? {};
  }

  /** It holds for later starts too, and for the twin, which shares the setup. */
  async setClock(clockOffset: number): Promise<void> {
    this.#setup.clockOffset = clockOffset;
    await this.order({ clockOffset });
  }

  /** The last lines of its log, which end with its state if it can still tell that. */
  async explain(): Promise<string[]> {
    const over = new AbortController();
    const hasTold = await Promise.race([this.order({ explain: true }), sleep(10 * SECOND, over.signal)]);
    over.abort();
    return hasTold ? this.#log : [...this.#log, `the product ${this.isUp ? 'did not tell all its state' : 'is down'}`];
  }

  #keep(line: string): void {
    this.#log = [...this.#log, `${new Date().toISOString()} ${line}`].slice(-KEPT_LOG_LINES);
  }

  async heldBytes(): Promise<number> {
    if (!(await this.order({ measure: true }))) throw new Error("cannot measure the product's memory");
    return this.#heldBytes;
  }

  #leave(): void {
    this.#api?.close();
    [this.#child, this.#api] = [undefined, undefined];
    for (const answer of this.#waiting.values()) answer(false);
    this.#waiting.clear();
  }

  /** Gives the process's output if it ended before it was up. */
  #spawn(): Promise<string | undefined> {
    const { tls, adminToken } = this.#setup.identity;
    const env = { ...process.env, NODE_COMPILE_CACHE: this.#setup.cacheDir };
    const child = fork(join(import.meta.dirname, 'product-main.ts'), {
      env,
      execArgv: ['--expose-gc'],
      silent: true,
      detached: true,
    });
    this.#child = child;
    child.send(this.#setup);
    let output = '';
    for (const stream of [child.stdout, child.stderr]) stream?.on('data', (text) => (output += text));
    return new Promise((resolve) => {
      child.on('message', (report: Report) => {
        if ('said' in report && report.said === 'log lines') this.#keep(report.text);
        if ('said' in report) return this.#listener.said(report.said, report.text);
        if ('struck' in report) return this.#listener.struck?.(report.struck);
        if (this.#child !== child) return;
        if ('backlog' in report) return void (this.#backlog = report.backlog);
        if ('heldBytes' in report) return void (this.#heldBytes = report.heldBytes);
        if ('answered' in report) {
          this.#waiting.get(report.answered)?.(report.happened);
          this.#waiting.delete(report.answered);
          return;
        }
        this.#keep('the product has started');
        const access = { ca: tls.cert, headers: { authorization: `Bearer ${adminToken}` } };
        this.endpoint = report.endpoint;
        this.#api = createClient(report.endpoint, async () => access);
        resolve(undefined);
      });
      child.once('close', () => {
        if (output !== '') this.#listener.said('log lines', output);
        if (this.#child !== child) return resolve(undefined);
        if (this.isUp) this.#listener.died(output);
        this.#leave();
        resolve(output);
      });
    });
  }
}
