import type { Random } from '../support/random.ts';
import type { Bundles } from './bundles.ts';
import {
  AUTOSCALED_FROM,
  CANARY,
  KINDS,
  pathOf,
  pathTo,
  REDACTED_KEY,
  secretValue,
  STRAY,
  type Body,
} from './objects.ts';
import { actingAs, HANDS, IDLER } from './users.ts';
import type { World } from './world.ts';

/** People with kubectl, and an autoscaler. They go to the API server directly. */
export class Hands {
  readonly #world: World;
  readonly #bundles: Bundles;
  readonly #random: Random;
  #serial = 0;

  constructor(world: World, bundles: Bundles, random: Random) {
    this.#world = world;
    this.#bundles = bundles;
    this.#random = random;
  }

  async step(): Promise<void> {
    const { cluster, tally } = this.#world;
    const { shop, extras, large } = this.#bundles.manifests;
    const random = this.#random;
    const roll = random.below(100);
    if (roll < 20) return this.#scale();
    if (roll < 23) {
      const reply = await cluster.request('DELETE', pathTo(random.pick([...shop, ...extras]))).catch(() => undefined);
      return reply?.status === 200 ? tally.count('work', 'deletions by hand') : undefined;
    }
    const objects = roll < 24 ? large : roll < 35 ? extras : shop;
    const path = roll < 90 ? pathTo(random.pick(objects)) : pathOf(random.pick(KINDS), undefined, 'marker');
    if (await this.edit(path, (object) => this.#meddle(object))) tally.count('work', 'hand edits');
  }

  /** As `kubectl edit` does it. False if it conflicts, changes nothing, or the object or the server is away. */
  async edit(path: string, change: (object: Body) => unknown, manager = 'kubectl-edit'): Promise<boolean> {
    const { cluster, users } = this.#world;
    const seen = await cluster.request('GET', path).catch(() => undefined);
    if (seen?.status !== 200) return false;
    const before = JSON.stringify(seen.body);
    change(seen.body);
    if (JSON.stringify(seen.body) === before) return false;
    const [user, url] = [users.next(), `${path}?fieldManager=${manager}`];
    const reply = await cluster.request('PUT', url, seen.body, actingAs(user)).catch(() => undefined);
    users.wrote(user, seen.body.metadata.resourceVersion, reply);
    // Its reply has the same version, or that of a repair. On `scale` it would make the server forget who scales next,
    // which is a known limit: see docs/fields.md.
    if (user === HANDS[0] && !path.endsWith('/scale'))
      await cluster.request('PATCH', url, {}, actingAs(IDLER)).catch(() => undefined);
    return reply?.status === 200;
  }

  strayAddress(object: Body): void {
    const { addresses } = object.subsets[0];
    const serial = ++this.#serial;
    addresses[this.#random.below(addresses.length)] = { ip: `${STRAY}${(serial >> 8) & 255}.${serial & 255}` };
  }

  /** What `kubectl scale` sets is drift, and what the autoscaler sets is not. */
  async #scale(): Promise<void> {
    const random = this.#random;
    const [manager, least] = random.chance(0.5) ? ['autoscaler', AUTOSCALED_FROM] : ['kubectl', 10];
    const replicas = least + random.below(50);
    const path = `${pathOf('Deployment', undefined, random.pick(['web', 'worker']))}/scale`;
    if (await this.edit(path, (scale) => (scale.spec.replicas = replicas), manager)) {
      this.#world.tally.count('work', `scales by ${manager}`);
    }
  }

  /** Changes or removes what a manifest names, or adds what none does. Those additions move list elements along. */
  #meddle(object: Body): void {
    const random = this.#random;
    const word = `hand${++this.#serial}`;
    if (object.kind === 'Endpoints') return this.strayAddress(object);
    if (object.kind !== 'Deployment') {
      const key = random.pick([...Object.keys((object.data ??= {})), 'theirs']);
      if (random.chance(0.25)) delete object.data[key];
      else if (object.kind === 'ConfigMap' && key === REDACTED_KEY) object.data[key] = `${CANARY}-${word}`;
      else object.data[key] = object.kind === 'Secret' ? secretValue(word) : word;
      if (object.kind === 'Secret') object.metadata.annotations = { 'theirs-copy': `${CANARY}-${word}` };
      return;
    }
    const toggle = (list: Body[], theirs: Body): unknown => {
      const at = list.findIndex(({ name }) => name === theirs.name);
      return at < 0 ? list.unshift(theirs) : list.splice(at, 1);
    };
    const { containers } = object.spec.template.spec;
    const container = random.pick<Body>(containers);
    const env: Body[] = (container.env ??= []);
    random.pick<() => unknown>([
      () => (container.image = `hand:${word}`),
      () => env.length > 0 && (random.pick(env).value = word),
      () => env.splice(random.below(env.length), 1),
      () => env.reverse(),
      () => toggle(env, { name: 'theirs', value: word }),
      () => toggle(containers, { name: 'theirs', image: `theirs:${word}` }),
    ])();
  }
}
