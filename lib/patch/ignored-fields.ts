// The fields that Tidemark leaves to others even though a manifest names or named them, each with the reason that status shows:
// those under an `--ignore` rule, replicas that an autoscaler sets, `kubectl rollout restart`'s annotation, values that
// the cluster assigns, aggregated ClusterRole rules, and injected CA bundles.
import { digest } from '../kube/digest.ts';
import type { Selector } from '../kube/field-path.ts';
import { getIn, isObject, listIn, textIn, type Json, type JsonObject } from '../kube/json.ts';
import { memberField, othersAt, plainText, rootField, type Field, type PathStep } from './field.ts';
import { parseIgnoreRule, type IgnoreRule } from './ignore.ts';
import { isPerson } from './managers.ts';

/**
 * Others may take over these fields for as long as the manifest's value stays the same. A revision that changes the
 * value takes the field back. These are digests of the values last applied.
 */
export interface HandoverDigests {
  replicas: string;
  /** The path at which `replicas` was read. */
  scalePath: string[];
  restartedAt: string;
  caBundles: string;
}

export interface IgnoredFieldsInput {
  manifest: JsonObject;
  live: JsonObject;
  ignore: readonly IgnoreRule[];
  autoscaled: boolean;
  /** The digests of the manifest last applied. */
  handover: HandoverDigests | undefined;
  /** As `scalerOf` gives it. */
  scaler: string | undefined;
}

const RESTARTED_AT = ['spec', 'template', 'metadata', 'annotations', 'kubectl.kubernetes.io/restartedAt'];
/** The cluster fills these in after creation, and then refuses any change. */
const ASSIGNED = [
  { kind: 'persistentvolumeclaim', path: ['spec', 'volumeName'], blanks: [undefined, ''] },
  { kind: 'persistentvolumeclaim', path: ['spec', 'storageClassName'], blanks: [undefined] },
  { kind: 'pod', path: ['spec', 'nodeName'], blanks: [undefined, ''] },
];
const AGGREGATED_RULES = parseIgnoreRule('ClusterRole:rules');
const CA_BUNDLES = [
  'MutatingWebhookConfiguration:webhooks[*].clientConfig.caBundle',
  'ValidatingWebhookConfiguration:webhooks[*].clientConfig.caBundle',
  'CustomResourceDefinition:spec.conversion.webhook.clientConfig.caBundle',
  'APIService:spec.caBundle',
].map(parseIgnoreRule);

/**
 * The field behind the `scale` subresource. A CRD may name any, such as `spec.instances`, and managedFields shows which
 * once something has scaled the object.
 */
export function scalePathOf(live: JsonObject, handover: HandoverDigests | undefined): string[] {
  const entry = listIn(live, 'metadata', 'managedFields').find((one) => textIn(one, 'subresource') === 'scale');
  const path = firstPath(getIn(entry, 'fieldsV1'));
  return path.length > 0 ? path : (handover?.scalePath ?? ['spec', 'replicas']);
}

function firstPath(fields: Json | undefined): string[] {
  const first = isObject(fields) ? Object.entries(fields).find(([step]) => step.startsWith('f:')) : undefined;
  return first ? [first[0].slice(2), ...firstPath(first[1])] : [];
}

/**
 * The controller that scaled the object. managedFields names no owner for a scale to 0, nor for any scale after that or
 * after one that left our count as it was. Those are credited to the `last` controller seen:
 *
 *   keda scales to 5, to 0, to 3   →   the owners are keda, nobody, nobody   →   all three stand
 */
export function scalerOf(live: JsonObject, scalePath: string[], last: string | undefined): string | undefined {
  const field = scalePath.reduce(memberField, rootField(live, {}, {}));
  if (field.owners.length === 0) return last;
  return othersAt(field).find(({ manager, subresource }) => subresource === 'scale' && !isPerson(manager))?.manager;
}

export function handoverDigests(manifest: JsonObject, scalePath: string[]): HandoverDigests {
  return {
    replicas: digest(getIn(manifest, ...scalePath)),
    scalePath,
    restartedAt: digest(getIn(manifest, ...RESTARTED_AT)),
    caBundles: digest(caBundlesOf(manifest)),
  };
}

type ReasonToIgnore = (field: Field) => string | undefined;

/** Gives a function that says why a field of this object is someone else's to write, or undefined if it is ours. */
export function ignoredFields({
  manifest,
  live,
  ignore,
  autoscaled,
  handover,
  scaler,
}: IgnoredFieldsInput): ReasonToIgnore {
  const scalePath = scalePathOf(live, handover);
  const current = handoverDigests(manifest, handover?.scalePath ?? scalePath);
  const unchanged = (field: Exclude<keyof HandoverDigests, 'scalePath'>): boolean =>
    handover === undefined || handover[field] === current[field];

  function replicas(): string | undefined {
    if (getIn(manifest, ...scalePath) === undefined) return 'dropping replicas from a manifest never scales';
    if (autoscaled) return 'a HorizontalPodAutoscaler scales it';
    return scaler && unchanged('replicas') ? `scaled by ${scaler}` : undefined;
  }

  /** An exported manifest holds the time of some earlier restart. Putting that back would be one more rollout. */
  function restartedAt(field: Field): string | undefined {
    if (getIn(manifest, ...RESTARTED_AT) === undefined) return 'dropping it from a manifest never restarts';
    const writer = othersAt(field).at(-1)?.manager;
    return writer !== undefined && unchanged('restartedAt') ? `restarted by ${writer}` : undefined;
  }

  /** A real certificate in the manifest is ours to rotate. A placeholder never replaces what an injector wrote. */
  function caBundle(field: Field): string | undefined {
    const writer = othersAt(field).at(-1)?.manager;
    if (writer === undefined) return undefined;
    const webhook = field.path.find(({ element }) => element !== undefined)?.element;
    const [wanted] = caBundlesOf(webhook === undefined ? manifest : { webhooks: [webhook] });
    const real = typeof wanted === 'string' && Buffer.from(wanted, 'base64').includes('BEGIN CERTIFICATE');
    return real && (isPerson(writer) || !unchanged('caBundles')) ? undefined : `injected by ${writer}`;
  }

  const unassigned = ASSIGNED.filter(({ path, blanks }) => blanks.some((blank) => blank === getIn(manifest, ...path)));
  const reasons: [IgnoreRule, ReasonToIgnore][] = [
    ...ignore.map((rule): [IgnoreRule, ReasonToIgnore] => [rule, () => 'an ignore rule']),
    [ruleFor('*', scalePath), replicas],
    [ruleFor('*', RESTARTED_AT), restartedAt],
    ...unassigned.map(({ kind, path }): [IgnoreRule, ReasonToIgnore] => [
      ruleFor(kind, path),
      () => 'the cluster assigns it',
    ]),
    [AGGREGATED_RULES, () => (manifest.aggregationRule ? 'aggregated from other ClusterRoles' : undefined)],
    ...CA_BUNDLES.map((rule): [IgnoreRule, ReasonToIgnore] => [rule, caBundle]),
  ];
  const relevant = reasons.filter(([rule]) => concerns(rule, manifest));
  return (field) => {
    for (const [rule, reasonAt] of relevant) {
      const reason = rule.path.every((selector, at) => selects(selector, field.path[at])) ? reasonAt(field) : undefined;
      if (reason !== undefined) return reason;
    }
    return undefined;
  };
}

function ruleFor(kind: string, path: string[]): IgnoreRule {
  return { kind, name: undefined, path: path.map((key) => ({ key })) };
}

function caBundlesOf(manifest: JsonObject): Json[] {
  const holders = [...listIn(manifest, 'webhooks'), getIn(manifest, 'spec', 'conversion', 'webhook')];
  const bundles = holders.map((holder) => getIn(holder, 'clientConfig', 'caBundle'));
  return [...bundles, getIn(manifest, 'spec', 'caBundle')].filter((bundle) => bundle !== undefined);
}

function concerns({ kind, name }: IgnoreRule, manifest: JsonObject): boolean {
  const named = name === undefined || name === textIn(manifest, 'metadata', 'name');
  return named && (kind === '*' || kind === textIn(manifest, 'kind')?.toLowerCase());
}

function selects(selector: Selector, step: PathStep | undefined): boolean {
  if (step === undefined || selector === 'any') return step !== undefined;
  if ('field' in selector)
    return step.list !== undefined && plainText(getIn(step.element, selector.field)) === selector.value;
  return selector.key === (step.list ? step.element : step.at);
}
