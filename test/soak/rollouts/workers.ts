// In the product's process: runs the workers of `reconcile`, and strikes them at chosen writes.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { SQSBatchResponse, SQSEvent } from 'aws-lambda';
import { reconcileHandler } from '../../../functions/reconcile.ts';
import type { ClusterServices } from '../../../lib/clusters/clusters.ts';
import { StatusError } from '../../../lib/common/errors.ts';
import type { Log } from '../../../lib/common/log.ts';
import { MINUTE, SECOND } from '../../../lib/common/time.ts';
import { sleep } from '../../../lib/common/wait.ts';
import type { KubeClient } from '../../../lib/kube/client.ts';
import { invocation } from '../../../lib/local/lambda.ts';
import { LocalQueue, type QueueOptions } from '../../../lib/local/queue.ts';
import type { Runtime } from '../../../lib/local/runtime.ts';
import { mergeChanged } from '../../../lib/work/reconcile.ts';
import { seeded, type Random } from '../../support/random.ts';
import type { Body } from '../objects.ts';
import type { KillPlan, MessageFault, Strike } from '../protocol.ts';
import { clusterStep, queueStep, tableStep, type Step } from './steps.ts';

interface Worker {
  event: SQSEvent;
  message: { type: string; bundle: string; cluster?: string };
  /** It is the second worker of a strike, and is not struck itself. */
  isSpared: boolean;
  isDead: boolean;
  die(isMessageLost: boolean): void;
}

interface Plan extends KillPlan {
  /** How many writes are left until the next strike. */
  left: number;
  struck: Set<string>;
  random: Random;
}

const DONE: SQSBatchResponse = { batchItemFailures: [] };
const TABLE_WRITES = /^(put|update|delete|clear)/;
/** On AWS a dead worker's message comes again. In local mode it is lost with the process. */
const LOST_WITH_ITS_WORKER = 0.25;
const LIES_IN_WAIT = 2 * SECOND;

export class Workers {
  readonly #current = new AsyncLocalStorage<Worker>();
  readonly #plans = new Map<string, Plan>();
  readonly #armed = new Set<{ fault: MessageFault; delayMs: number; done(): void }>();
  readonly #handler: ReturnType<typeof reconcileHandler>;
  readonly #report: (strike: Strike) => void;
  readonly #running = new Set<Worker['message']>();
  #isHeld = false;

  /** It takes the place of local mode's two queues for `reconcile`. */
  constructor({ services, queues }: Runtime, report: (strike: Strike) => void) {
    this.#report = report;
    this.#handler = reconcileHandler(this.#intercepted(services));
    const queue = (name: string, merge?: QueueOptions['merge']): LocalQueue =>
      new LocalQueue({
        name,
        merge,
        batchSize: 1,
        concurrency: 32,
        log: services.log,
        invoke: (e) => this.#deliver(e),
      });
    queues.reconcile = queue('reconcile');
    queues.repair = queue('repair', (earlier, later) =>
      JSON.stringify(mergeChanged(JSON.parse(earlier), JSON.parse(later))),
    );
  }

  plan(bundle: string, plan: KillPlan | undefined): void {
    if (plan === undefined) this.#plans.delete(bundle);
    else this.#plans.set(bundle, { ...plan, left: plan.first, struck: new Set(), random: seeded(plan.seed) });
  }

  isBusyWith(bundle: string): boolean {
    return [...this.#running].some((message) => message.bundle === bundle);
  }

  async hold(isHeld: boolean): Promise<void> {
    this.#isHeld = isHeld;
    while (this.#isHeld && this.#running.size > 0) await sleep(10);
  }

  ambush(fault: MessageFault, delayMs: number): Promise<boolean> {
    return new Promise((resolve) => {
      const armed = { fault, delayMs, done: () => resolve(true) };
      this.#armed.add(armed);
      setTimeout(() => this.#armed.delete(armed) && resolve(false), LIES_IN_WAIT);
    });
  }

  async #deliver(event: SQSEvent): Promise<SQSBatchResponse> {
    const [armed] = this.#armed;
    if (armed === undefined) return this.#run(event);
    this.#armed.delete(armed);
    const { fault, delayMs } = armed;
    const other =
      fault === 'lost' ? undefined : sleep(fault.endsWith('at once') ? 0 : delayMs).then(() => this.#run(event));
    void Promise.allSettled([other]).then(() => armed.done());
    return fault === 'lost' || fault === 'late' ? DONE : this.#run(event);
  }

  /** Gives the message to one worker after another, until one lives to its end or the message is lost. */
  async #run(event: SQSEvent, isSpared = false): Promise<SQSBatchResponse> {
    while (this.#isHeld && !isSpared) await sleep(10);
    const message = JSON.parse(event.Records[0]?.body ?? '');
    this.#running.add(message);
    const response = await new Promise<SQSBatchResponse | undefined>((resolve, reject) => {
      const die = (isMessageLost: boolean): void => {
        worker.isDead = true;
        resolve(isMessageLost ? DONE : undefined);
      };
      const worker: Worker = { event, message, isSpared, isDead: false, die };
      this.#current.run(worker, () => this.#handler(event, invocation(5 * MINUTE))).then(resolve, reject);
    }).finally(() => this.#running.delete(message));
    return response ?? this.#run(event);
  }

  /**
   * A dead worker's code goes on, but none of its writes is sent. That is all that others can tell of a kill. Its
   * writes throw and do not hang, so that its timers end.
   */
  async #write<T>(stepOf: () => Step, send: () => Promise<T>): Promise<T> {
    const worker = this.#current.getStore();
    const plan = worker?.isSpared || worker?.isDead ? undefined : this.#plans.get(worker?.message.bundle ?? '');
    const checkAlive = (): void => {
      if (worker?.isDead) throw new StatusError('the worker is dead');
    };
    if (worker !== undefined && plan !== undefined && --plan.left <= 0) {
      const { to, step, detail } = stepOf();
      const { type, bundle, cluster } = worker.message;
      // The same write is struck only once, or a worker could be kept from ever getting past it.
      const id = JSON.stringify([type, cluster, step, detail]);
      if (!plan.struck.has(id)) {
        plan.struck.add(id);
        plan.left = plan.every;
        this.#report({ bundle, how: plan.how, to, step });
        if (plan.how === 'killed after') await send().catch(() => undefined);
        if (plan.how === 'overtaken at') await this.#run(worker.event, true);
        else worker.die(plan.random.chance(LOST_WITH_ITS_WORKER));
      }
    }
    checkAlive();
    const reply = await send();
    checkAlive();
    return reply;
  }

  /** The wrappers are shared by all workers, since the product's caches go by the table and the client. */
  #intercepted(services: ClusterServices): ClusterServices {
    const interceptedMethod =
      (target: Body, method: string) =>
      (...args: Body[]) =>
        TABLE_WRITES.test(method) && args[0].length !== 0
          ? this.#write(
              () => tableStep(method, args[0]),
              () => target[method](...args),
            )
          : target[method](...args);
    // These workers only read the bucket.
    const table = new Proxy(services.table, {
      get: (target, member: string) => (member === 'bucket' ? target.bucket : interceptedMethod(target, member)),
    });
    const clients = new Map<KubeClient, KubeClient>();
    const wrap = (client: KubeClient): KubeClient => ({
      ...client,
      send: (request) =>
        (request.method ?? 'GET') === 'GET' || request.query?.['dryRun'] !== undefined
          ? client.send(request)
          : this.#write(
              () => clusterStep(request),
              () => client.send(request),
            ),
    });
    const ifAlive =
      <Args extends unknown[]>(act: (...args: Args) => void) =>
      (...args: Args): void => {
        if (!this.#current.getStore()?.isDead) act(...args);
      };
    const logAt = (level: 'info' | 'warn' | 'error'): Log['info'] => ifAlive((...args) => services.log[level](...args));
    return {
      ...services,
      table,
      log: { info: logAt('info'), warn: logAt('warn'), error: logAt('error'), metric: () => undefined },
      queues: {
        send: (name, messages) =>
          this.#write(
            () => queueStep(messages),
            () => services.queues.send(name, messages),
          ),
        sendAt: ifAlive((...args) => services.queues.sendAt?.(...args)),
      },
      async connect(cluster) {
        const client = await services.connect(cluster);
        const wrapped = clients.get(client) ?? wrap(client);
        clients.set(client, wrapped);
        return wrapped;
      },
    };
  }
}
