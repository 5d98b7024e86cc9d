import { loopbackClient } from '../../lib/aws/loopback.ts';
import { TABLE_NAME } from '../../lib/local/database.ts';
import { placesHolding } from '../support/stored-bytes.ts';
import { pathOf, type Body } from './objects.ts';
import { CLUSTER } from './protocol.ts';
import { RECOVERY, within } from './within.ts';
import type { World } from './world.ts';

/** No sample reads this namespace. The object shares its pages and batches with those that they do read. */
const NAMESPACE = 'default';
const PURGES = `/v1/clusters/${CLUSTER}/purges`;

/** Pastes a value into a ConfigMap, takes it out again, and purges it. */
export class Purges {
  readonly #world: World;
  #serial = 0;
  /** The value of the last purge that succeeded, until it has been sought in the store. */
  #purged: string | undefined;

  constructor(world: World) {
    this.#world = world;
  }

  async step(): Promise<void> {
    const { product, tally } = this.#world;
    if (!product.isUp || product.isBeforeUpgrade) return;
    const value = `pasted-${++this.#serial}-value`;
    const version = await this.#write(value);
    if (version === undefined || (await this.#write('taken out')) === undefined) return;
    const request = { kind: 'cm', namespace: NAMESPACE, name: 'pasted', field: 'data.password' };
    const { status, body } = await product.request('POST', PURGES, request);
    if (status !== 200 || Number(body.upTo) < version) return;
    this.#purged = value;
    const read = await product.request('GET', `/clusters/${CLUSTER}/at/${version}${pathOf('ConfigMap', NAMESPACE)}`);
    const isShown = JSON.stringify(read.body ?? '').includes(value);
    tally.judge('purges', isShown ? { wrong: `${value} is served after its purge` } : { fine: 'in no reply' });
  }

  /** At rest: whatever struck the erasing, the schedule must see it to its end. */
  async judgeErased(): Promise<void> {
    const { product, table, tally } = this.#world;
    const value = this.#purged;
    if (value === undefined) return;
    const client = loopbackClient(table.port, table.accessKeyId);
    let places = ['a purge that is still Erasing'];
    await within(RECOVERY, async () => {
      const { body } = await product.request('GET', PURGES);
      if (body?.purges?.every(({ state }: Body) => state !== 'Erasing'))
        places = await placesHolding(value, { client, name: TABLE_NAME, bucketPath: table.bucketPath });
      return places.length === 0 || (await product.order({ sync: true }), false);
    }).finally(() => client.destroy());
    tally.judge('purges', places.length > 0 ? { wrong: `${value} is still in ${places.join()}` } : { fine: 'erased' });
    this.#purged = undefined;
  }

  /** Gives the version, or undefined if the server is away. */
  async #write(password: string): Promise<number | undefined> {
    const { cluster } = this.#world;
    const object = { metadata: { name: 'pasted' }, data: { password } };
    const send = (method: 'PUT' | 'POST', name?: string): Promise<Body> =>
      cluster.request(method, pathOf('ConfigMap', NAMESPACE, name), object).catch(() => undefined);
    let reply = await send('PUT', 'pasted');
    if (reply?.status === 404) reply = await send('POST');
    return reply?.status < 300 ? Number(reply.body.metadata.resourceVersion) : undefined;
  }
}
