import { SECOND } from '../../lib/common/time.ts';
import { sleep } from '../../lib/common/wait.ts';
import type { Random } from '../support/random.ts';
import {
  HOOK,
  KEPT,
  LARGE_NAMESPACE,
  largeValue,
  manifest,
  pathTo,
  secretValue,
  Wishes,
  type Body,
} from './objects.ts';
import { CLUSTER } from './protocol.ts';
import type { World } from './world.ts';

const APPLY_PATIENCE = 120 * SECOND;

/** A user who keeps changing three bundles, and who repeats an apply until it is acknowledged. */
export class Bundles {
  readonly manifests: Record<'shop' | 'extras' | 'large', Body[]>;
  /** The last that was acknowledged, by bundle. */
  readonly revisions = new Map<string, number>();
  readonly #world: World;
  readonly #random: Random;
  #serial = 0;
  #namesKept = true;

  constructor(world: World, random: Random) {
    this.#world = world;
    this.#random = random;
    const large = manifest('ConfigMap', 'large', LARGE_NAMESPACE);
    large.data.large = largeValue(random);
    const shop = [
      manifest('Deployment', 'web'),
      manifest('Deployment', 'worker'),
      manifest('ConfigMap', 'settings'),
      manifest('Secret', 'login'),
      manifest('Endpoints', 'backends'),
    ];
    this.manifests = { shop, extras: [manifest('ConfigMap', 'anchor')], large: [large] };
  }

  async applyAll(): Promise<void> {
    for (const bundle of ['shop', 'extras', 'large'] as const) await this.apply(bundle);
  }

  async step(): Promise<void> {
    const random = this.#random;
    if (random.chance(0.1)) return this.#diff();
    const bundle = random.chance(0.04) ? 'large' : random.chance(0.25) ? 'extras' : 'shop';
    this.edit(bundle);
    await this.apply(bundle);
  }

  /** Changes the manifests, and applies nothing. */
  edit(bundle: keyof Bundles['manifests']): void {
    const random = this.#random;
    const objects = this.manifests[bundle];
    if (bundle === 'extras') {
      this.#namesKept = random.chance(0.5);
      const name = `extra-${random.below(4)}`;
      const at = objects.findIndex(({ metadata }) => metadata.name === name);
      if (at < 0) objects.push(manifest('ConfigMap', name));
      else objects.splice(at, 1);
    }
    if (bundle === 'large' && random.chance(0.5)) objects[0].data.large = largeValue(random);
    for (let n = random.below(3); n >= 0; n--) this.#change(random.pick(objects));
  }

  /** What applying the manifests would do, as `diff` says it. */
  async differences(bundle: keyof Bundles['manifests']): Promise<Body[]> {
    const { body } = await this.#propose(bundle, this.manifests[bundle], 'diffs');
    for (const deadline = Date.now() + APPLY_PATIENCE; Date.now() < deadline;) {
      const job = await this.#world.product.request('GET', `/v1/clusters/${CLUSTER}/jobs/${body.jobs[0].id}`);
      if (job.body.state === 'done') return job.body.result.differences;
      if (job.body.state !== 'running') break;
    }
    throw new Error(`cannot diff ${bundle}`);
  }

  async apply(bundle: keyof Bundles['manifests']): Promise<void> {
    const { wishes, tally } = this.#world;
    const objects = this.manifests[bundle];
    for (const object of objects) {
      wishes.set(pathTo(object), wishes.get(pathTo(object)) ?? new Wishes());
      wishes.get(pathTo(object))?.add(object);
    }
    const named = Object.values(this.manifests).flat().map(pathTo);
    for (const [path, wish] of wishes) wish.wasPruned ||= !named.includes(path);

    for (const deadline = Date.now() + APPLY_PATIENCE; ; await sleep(100)) {
      const { status, body } = await this.#propose(bundle, objects, 'revisions');
      if (status !== 0) tally.count('work', status === 200 ? 'applies' : 'applies that were refused, and repeated');
      if (status === 200) return void this.revisions.set(bundle, body.number);
      if (Date.now() > deadline) throw new Error(`cannot apply ${bundle}: ${status} ${body?.message}`);
    }
  }

  /** The keys `a` and `b` stay, and `c` and `d` come and go. No value is used twice. */
  #change(object: Body): void {
    const random = this.#random;
    const serial = ++this.#serial;
    const [key, word] = [random.pick(['a', 'b', 'c', 'd']), `v${serial}`];
    const drops = key > 'b' && random.chance(0.5);
    if (object.kind === 'Endpoints') {
      object.subsets[0].addresses[random.below(200)] = { ip: `10.1.${(serial >> 8) & 255}.${serial & 255}` };
    } else if (object.kind === 'Deployment') {
      const container = random.pick<Body>(object.spec.template.spec.containers);
      if (random.chance(0.3)) container.image = `${container.name}:${word}`;
      container.env = container.env.filter(({ name }: Body) => name !== key);
      if (!drops) container.env.splice(random.below(3), 0, { name: key, value: word });
    } else if (drops) delete object.data[key];
    else object.data[key] = object.kind === 'Secret' ? secretValue(word) : word;
  }

  /** The server refuses an unknown field in words that quote the whole Secret. */
  async #diff(): Promise<void> {
    const { product, tally } = this.#world;
    const secret = { ...manifest('Secret', 'login'), ...(this.#random.chance(0.5) ? { misspelled: true } : {}) };
    const { status, body } = await this.#propose('shop', [secret], 'diffs');
    if (status !== 202) return;
    const job = await product.request('GET', `/v1/clusters/${CLUSTER}/jobs/${body.jobs[0].id}`);
    if (job.body?.state === 'done') tally.count('work', 'diffs of a Secret');
  }

  async #propose(bundle: string, objects: Body[], to: 'revisions' | 'diffs'): Promise<{ status: number; body: Body }> {
    const { product } = this.#world;
    const base = this.revisions.get(bundle);
    const marked = bundle === 'extras' ? [HOOK, ...(this.#namesKept ? [KEPT] : [])] : [];
    const manifests = [...objects, ...marked].map((object) => ({ object, source: 'soak' }));
    const uploaded = await product.request('POST', `/v1/bundles/${bundle}/pieces`, { base, manifests });
    if (uploaded.status !== 200) return uploaded;
    return product.request('POST', `/v1/bundles/${bundle}/${to}`, {
      target: { clusters: [CLUSTER] },
      options: { prune: true },
      base,
      pieces: [uploaded.body.piece ?? []].flat(),
      objects: uploaded.body.digests.map((digest: string) => ({ digest, source: 'soak' })),
    });
  }
}
