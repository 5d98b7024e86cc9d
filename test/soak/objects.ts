// What the soak applies, and a view of objects that shares no code with Tidemark's merge.
import type { Random } from '../support/random.ts';

// oxlint-disable-next-line typescript/no-explicit-any -- The soak reaches into objects of every shape.
export type Body = any;

export const RESOURCES = {
  ConfigMap: ['v1', 'configmaps'],
  Secret: ['v1', 'secrets'],
  Endpoints: ['v1', 'endpoints'],
  Deployment: ['apps/v1', 'deployments'],
  Widget: ['example.com/v1', 'widgets'],
} as const;
export type Kind = keyof typeof RESOURCES;
export const KINDS = Object.keys(RESOURCES) as Kind[];

export const NAMESPACE = 'soak';
/** The large object lives apart, so that the many lists of the others stay small. */
export const LARGE_NAMESPACE = 'soak-large';
/** Every value of a Secret starts with this, and so does each that is put by hand under the redaction rule. */
export const CANARY = 'canary-7f3a9c1e5b2d8046';
export const REDACTED_KEY = 'b';
export const REDACTION_RULE = `ConfigMap:data.${REDACTED_KEY}`;
/** The autoscaler keeps to this and above, and everyone else below, so a value shows who set it. */
export const AUTOSCALED_FROM = 100;
/** Starts each address that is put in by hand. The list is atomic, so these are drift. */
export const STRAY = '10.99.';

export function pathOf(kind: Kind, namespace = NAMESPACE, name?: string): string {
  const [apiVersion, resource] = RESOURCES[kind];
  return `/${apiVersion === 'v1' ? 'api' : 'apis'}/${apiVersion}/namespaces/${namespace}/${resource}${name ? `/${name}` : ''}`;
}

export const pathTo = ({ kind, metadata }: Body): string => pathOf(kind, metadata.namespace, metadata.name);

export const secretValue = (word: string): string => btoa(`${CANARY}-${word}`);

/** 700 KB that do not compress: more than an annotation, a bus event or an item can hold. */
export const largeValue = (random: Random): string => random.bytes(525_000).toString('base64');

export function manifest(kind: Kind, name: string, namespace = NAMESPACE): Body {
  const head = { apiVersion: RESOURCES[kind][0], kind, metadata: { name, namespace } };
  if (kind === 'ConfigMap' || kind === 'Widget') return { ...head, data: { a: 'a0', b: 'b0' } };
  if (kind === 'Secret') return { ...head, data: { a: secretValue('a0'), b: secretValue('b0') } };
  if (kind === 'Endpoints') {
    const addresses = Array.from({ length: name === 'marker' ? 1 : 200 }, (_, n) => ({ ip: `10.0.0.${n + 1}` }));
    return { ...head, subsets: [{ addresses, ports: [{ port: 80, protocol: 'TCP' }] }] };
  }
  const containers = ['app', 'log'].map((container) => ({
    name: container,
    image: `${container}:0`,
    env: ['a', 'b'].map((key) => ({ name: key, value: `${container}-${key}0` })),
  }));
  const labels = { app: name };
  const template = { metadata: { labels }, spec: { containers } };
  return { ...head, spec: { replicas: 2, selector: { matchLabels: labels }, template } };
}

function marked(name: string, annotations: object): Body {
  const object = manifest('ConfigMap', name);
  return { ...object, metadata: { ...object.metadata, annotations } };
}

/** In every revision of `extras`, and never to be created. */
export const HOOK = marked('hook', { 'helm.sh/hook': 'pre-delete' });
/** In some revisions of `extras`, and never to be deleted. */
export const KEPT = marked('kept', { 'helm.sh/resource-policy': 'keep' });
/** Starts a value that is there only while its bundle is paused. */
export const WHILE_PAUSED = 'while-paused-';

export const STAMP_ANNOTATION = 'tidemark.dev/last-sync';
/** The objects that the stamp rules select. */
export const STAMPED = [pathOf('ConfigMap', undefined, 'settings'), pathOf('Deployment', undefined, 'marker')];

const KEPT_BY_THE_SERVER = /^\.(status|kind|apiVersion|metadata\.(?!labels|annotations).*)$/;

/** Each scalar by its path, with list elements named by their key: `.spec.template.spec.containers[app].image`. */
export function leavesOf(value: Body, path = '', leaves = new Map<string, unknown>()): Map<string, unknown> {
  if (KEPT_BY_THE_SERVER.test(path) || value === undefined) return leaves;
  if (typeof value !== 'object' || value === null) return leaves.set(path, value);
  for (const [key, member] of Object.entries<Body>(value)) {
    leavesOf(member, Array.isArray(value) ? `${path}[${member?.name ?? member?.ip ?? key}]` : `${path}.${key}`, leaves);
  }
  return leaves;
}

/** All that the revisions so far have said of one object. */
export class Wishes {
  readonly values = new Map<string, Set<unknown>>();
  /** Paths that one revision names and another does not. */
  readonly optional = new Set<string>();
  wasPruned = false;

  add(object: Body): void {
    const leaves = leavesOf(object);
    for (const path of this.values.size > 0 ? [...this.values.keys(), ...leaves.keys()] : []) {
      if (leaves.has(path) !== this.values.has(path)) this.optional.add(path);
    }
    for (const [path, value] of leaves) this.values.set(path, (this.values.get(path) ?? new Set()).add(value));
  }
}
