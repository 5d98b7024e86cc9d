import type { TestCluster } from '../support/cluster.ts';
import { manifest, pathOf, type Kind } from './objects.ts';
import { insist } from './within.ts';

const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const NAME = 'widgets.example.com';
const MARKER = pathOf('Widget', undefined, 'marker');

/** The CRD of the Widgets. Each form of it defaults a new field and prunes the last, which changes every Widget. */
export class Widgets {
  readonly #cluster: TestCluster;
  #form = 0;
  /** The version of the CRD's last change, or Infinity while it changes. */
  #since = Infinity;

  constructor(cluster: TestCluster) {
    this.#cluster = cluster;
  }

  /**
   * What the server says of `version`, or undefined if that is not the truth: it reads even an old Widget through the
   * present CRD.
   */
  async ask<T>(kind: Kind, version: number, request: () => Promise<T>): Promise<T | undefined> {
    const since = this.#since;
    if (kind === 'Widget' && version < since) return undefined;
    const answer = await request().catch(() => undefined);
    return kind === 'Widget' && since !== this.#since ? undefined : answer;
  }

  async create(): Promise<void> {
    const names = { kind: 'Widget', plural: 'widgets' };
    const spec = { group: 'example.com', scope: 'Namespaced', names, versions: this.#nextVersions() };
    const { metadata } = await this.#cluster.ok('POST', CRDS, { metadata: { name: NAME }, spec });
    for (const name of ['marker', 'untouched']) {
      await insist('the server takes no Widget', async () => {
        const { status } = await this.#cluster.request('POST', pathOf('Widget'), manifest('Widget', name));
        return status === 201 || status === 409;
      });
    }
    await this.#served(metadata.resourceVersion);
  }

  async change(): Promise<void> {
    this.#since = Infinity;
    const patch = { spec: { versions: this.#nextVersions() } };
    await this.#served((await this.#cluster.ok('PATCH', `${CRDS}/${NAME}`, patch)).metadata.resourceVersion);
  }

  async remake(): Promise<void> {
    this.#since = Infinity;
    await this.#cluster.ok('DELETE', `${CRDS}/${NAME}`);
    await insist('the CRD stays', async () => (await this.#cluster.request('GET', `${CRDS}/${NAME}`)).status === 404);
    await this.create();
  }

  async #served(version: string): Promise<void> {
    await insist('the server does not follow its CRD', async () => {
      const { body } = await this.#cluster.request('GET', MARKER);
      return body[`form${this.#form}`] === true;
    });
    this.#since = Number(version);
  }

  #nextVersions(): object[] {
    const properties = {
      data: { type: 'object', additionalProperties: { type: 'string' } },
      [`form${++this.#form}`]: { type: 'boolean', default: true },
    };
    return [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object', properties } } }];
  }
}
