// Which fields a user may have redacted, and which of a cluster's rules are about an object.
import { StatusError } from '../common/errors.ts';
import { parseFieldPath, splitRule, type FieldPath, type ErrorFor } from './field-path.ts';
import { selects, type ObjectSelector } from './object-selector.ts';

export interface RedactionRule extends ObjectSelector {
  path: FieldPath;
}

export const MAX_REDACTION_RULES = 50;

/** History finds, orders, dates and relates objects by these fields, so they are never hidden. */
export const IDENTITY_FIELDS: readonly (readonly string[])[] = [
  ['apiVersion'],
  ['kind'],
  ...[
    'name',
    'generateName',
    'namespace',
    'uid',
    'resourceVersion',
    'generation',
    'creationTimestamp',
    'deletionTimestamp',
    'deletionGracePeriodSeconds',
    'ownerReferences',
    'managedFields',
  ].map((field) => ['metadata', field]),
];

/** Reads the PATH of `purge --field`. */
export function parseRedactedPath(text: string): FieldPath {
  return pathOf(text, refusal('the path', text, 'Write it as "changes" prints it, such as data.password'));
}

/** Reads the `KIND[/NAME]:PATH` of `--redact`. */
export function parseRedactionRule(text: string): RedactionRule {
  const refuse = refusal('the redaction rule', text, 'Write KIND[/NAME]:PATH, such as ConfigMap/app:data.password');
  const { kind, name, path } = splitRule(text, refuse);
  return { kind: kind.toLowerCase(), name, path: pathOf(path, refuse) };
}

/** The paths that the rules hide in one object. */
export function redactedPaths(rules: readonly RedactionRule[], object: { kind: string; name: string }): FieldPath[] {
  return rules.filter((rule) => selects(rule, object)).map(({ path }) => path);
}

/** Whether one of the rules hides all that the path selects in the object. */
export function hidesPath(rules: readonly string[], object: { kind: string; name: string }, path: FieldPath): boolean {
  return redactedPaths(rules.map(parseRedactionRule), object).some(
    (rule) => rule.length <= path.length && rule.every((step, i) => step === 'any' || isSameStep(step, path[i])),
  );
}

function isSameStep(a: FieldPath[number], b: FieldPath[number] | undefined): boolean {
  return JSON.stringify(a) === JSON.stringify(b);
}

/** Whether a rule is about some objects of this kind. */
export function coversKind(rules: readonly Pick<RedactionRule, 'kind'>[], kind: string): boolean {
  return rules.some((rule) => rule.kind === '*' || rule.kind === kind.toLowerCase());
}

function refusal(what: string, text: string, hint: string): ErrorFor {
  return (why) => new StatusError(`${what} ${JSON.stringify(text.slice(0, 100))} ${why}. ${hint}`);
}

function pathOf(text: string, refuse: ErrorFor): FieldPath {
  const path = parseFieldPath(text, refuse, { positions: true });
  const reached = IDENTITY_FIELDS.find((field) => reaches(path, field));
  if (reached !== undefined) throw refuse(`covers ${reached.join('.')}, which history needs and never hides`);
  return path;
}

/** `metadata` and `*.name` reach `metadata.name`. `*.password` does not reach `kind`, which has nothing inside. */
function reaches(path: FieldPath, field: readonly string[]): boolean {
  const wildcardCounts = path.length <= field.length;
  return path
    .slice(0, field.length)
    .every((step, i) =>
      step === 'any' ? wildcardCounts : typeof step === 'object' && 'key' in step && step.key === field[i],
    );
}
