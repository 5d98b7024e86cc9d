import { rfc3339 } from '../../lib/common/time.ts';
import { checkUser } from './checkers.ts';
import type { Body } from './objects.ts';
import type { Product } from './product.ts';
import { CLUSTER } from './protocol.ts';
import type { World } from './world.ts';

export const HANDS = ['ann', 'bob', 'eve'];
/** Sends only patches that change nothing. */
export const IDLER = 'idler';
const BATCH_BYTES = 1_000_000;

export const actingAs = (user: string) => ({ 'impersonate-user': user, 'impersonate-group': 'system:masters' });

/** Takes the audit log to the webhook, and knows from the replies to hand edits who made each version. */
export class Users {
  /** Changes each event before it is sent, to plant a fault. */
  tamper: ((event: Body) => unknown) | undefined;
  readonly #held: Body[] = [];
  readonly #authors = new Map<string, string>();
  /** Whoever sent an edit that got no clear answer. */
  readonly #unanswered = new Set<string>();
  #token: string | undefined;
  #edits = 0;
  #since = 0;

  next(): string {
    return HANDS[this.#edits++ % HANDS.length]!;
  }

  wrote(user: string, before: string, reply: { status: number; body: Body } | undefined): void {
    if (reply === undefined || reply.status >= 500) this.#unanswered.add(user);
    const version = reply?.status === 200 ? reply.body.metadata.resourceVersion : before;
    if (version !== before) this.#authors.set(version, user);
  }

  /** After a restore, versions are used again. */
  forgetVersions(): void {
    this.#authors.clear();
  }

  hold(events: Body[]): void {
    if (this.tamper !== undefined) events.forEach(this.tamper);
    this.#held.push(...events);
  }

  /** A batch that fails is sent again at the next call, though some or all of it may have been stored. */
  async deliver(product: Product): Promise<void> {
    const grant = { name: 'audit', role: 'audit', clusters: [CLUSTER] };
    this.#token ??= (await product.request('POST', '/v1/tokens', grant)).body?.secret;
    while (this.#token !== undefined && this.#held.length > 0) {
      let bytes = 0;
      const over = this.#held.findIndex((event) => (bytes += JSON.stringify(event).length) > BATCH_BYTES);
      const items = this.#held.slice(0, over < 0 ? undefined : Math.max(over, 1));
      const batch = { apiVersion: 'audit.k8s.io/v1', kind: 'EventList', items };
      if ((await product.request('POST', `/v1/clusters/${CLUSTER}/audit`, batch, this.#token)).status !== 200) return;
      this.#held.splice(0, items.length);
    }
  }

  /** At rest: judges the current epoch's changes since the last call. All but hand edits are the admin's. */
  async judge({ product, tally }: World): Promise<void> {
    const { epoch } = await product.report();
    const path = `/v1/clusters/${CLUSTER}/changes?since=${rfc3339(this.#since)}&fields=false&include=status,stamps`;
    for (let next = ''; next !== undefined;) {
      const { status, body } = await product.request('GET', `${path}&continue=${encodeURIComponent(next)}`);
      if (status !== 200) return tally.count('users', 'timelines that could not be read');
      for (const change of body.items.filter((item: Body) => item.type === 'change' && item.epoch === epoch)) {
        const author = this.#authors.get(change.version);
        tally.judge('users', checkUser(change, author === undefined ? ['admin', ...this.#unanswered] : [author]));
        this.#since = change.time + 1;
      }
      next = body.continue;
    }
  }
}
