import { Webhook } from 'standardwebhooks';
import { SECOND } from '../../lib/common/time.ts';
import type { ReceiverStatus } from '../../lib/contract/notify.ts';
import type { TestReceiver } from '../support/receiver.ts';
import { checkSecrecy, type Verdict } from './checkers.ts';
import { insist, RECOVERY, within } from './within.ts';
import type { World } from './world.ts';

type Request = TestReceiver['requests'][number];

const PATH = '/v1/receivers/soak';

/** Remembers what one receiver has been sent. */
export class Notified {
  readonly #bodies = new Map<string, string>();
  readonly #events = new Set<string>();

  check({ text, headers, body }: Request, secret: string): Verdict {
    const id = headers['webhook-id']!;
    // `verify` would refuse the times of a clock that has leapt.
    const signature = new Webhook(secret).sign(id, new Date(Number(headers['webhook-timestamp']) * SECOND), text);
    if (signature !== headers['webhook-signature']) return { wrong: `${id} has a wrong signature` };
    if (Buffer.byteLength(text) >= 20_000) return { wrong: `${id} has ${Buffer.byteLength(text)} bytes` };
    const earlier = this.#bodies.get(id);
    if (earlier !== undefined) return earlier === text ? { fine: 'retries' } : { wrong: `${id} has two bodies` };
    this.#bodies.set(id, text);
    for (const event of body.events.map((one) => JSON.stringify(one))) {
      if (this.#events.has(event)) return { wrong: `an event was told twice: ${event}` };
      this.#events.add(event);
    }
    return { fine: 'notifications' };
  }
}

/** Sets a receiver for everything, which refuses its first two requests. Gives the check to run after the faults. */
export async function startNotifications(world: World): Promise<() => Promise<void>> {
  const { product, receiver, tally } = world;
  const notified = new Notified();
  let secret = '';
  receiver.requests.length = 0;
  receiver.answers.splice(0, Infinity, { status: 503 }, { status: 429, headers: { 'retry-after': '1' } });
  await insist('cannot set the receiver', async () => {
    await product.request('DELETE', PATH);
    secret = (await product.request('PUT', PATH, { url: receiver.url })).body?.secret;
    return secret !== undefined;
  });

  return async () => {
    let status: ReceiverStatus | undefined;
    const isDelivered = await within(RECOVERY, async () => {
      await product.order({ sync: true });
      status = (await product.request('GET', '/v1/receivers')).body?.receivers?.[0];
      return status?.waiting === 0;
    });
    tally.judge('notify', isDelivered ? { fine: 'outboxes emptied' } : { wrong: `stuck: ${JSON.stringify(status)}` });
    await product.request('DELETE', PATH);
    for (const request of receiver.requests.splice(0)) {
      tally.judge('notify', notified.check(request, secret));
      tally.judge('P6', checkSecrecy('notifications', request.text));
    }
  };
}
