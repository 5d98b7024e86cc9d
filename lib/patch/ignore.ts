import { StatusError } from '../common/errors.ts';

/** One step of a rule's path. It selects a key, the list elements whose `field` has some value, or everything. */
export type Selector = { key: string } | { field: string; value: string } | 'any';

export interface IgnoreRule {
  /** The kind in lower case, or `*`. */
  kind: string;
  name: string | undefined;
  path: Selector[];
}

const MAX_LENGTH = 1000;
// A name may hold colons (`system:metrics`), so the path starts after the last one that is outside brackets.
const RULE = /^(\*|[A-Za-z][A-Za-z0-9.-]*)(?:\/([^[\]/]+))?:([^:[]*(?:\[.*)?)$/s;
const STEP = /\.([^.[\]"\s]+)|\["((?:[^"\\]|\\["\\])*)"\]|\[([^=[\]"]+)=([^\]]*)\]|\[(\*)\]/y;

/**
 * `KIND[/NAME]:PATH`, with the path as status prints it:
 *
 *   Deployment:spec.replicas
 *   Deployment/web:spec.template.spec.containers[name=app].image
 *   *:metadata.annotations["example.com/owner"]
 *   ValidatingWebhookConfiguration:webhooks[*].failurePolicy
 */
export function parseIgnoreRule(text: string): IgnoreRule {
  const refuse = (why: string): StatusError =>
    new StatusError(
      `the ignore rule ${JSON.stringify(text.slice(0, 100))} ${why}. ` +
        'Write KIND[/NAME]:PATH, such as Deployment/web:spec.template.spec.containers[name=app].image',
    );
  if (text.length > MAX_LENGTH) throw refuse(`is longer than ${MAX_LENGTH} characters`);
  const [, kind, name, written] = RULE.exec(text) ?? [];
  if (kind === undefined || !written) throw refuse('needs a kind and a path');
  if (written.startsWith('/')) throw refuse('has a JSON Pointer for a path');
  const source = /^[.[]/.test(written) ? written : `.${written}`;
  const path: Selector[] = [];
  for (STEP.lastIndex = 0; STEP.lastIndex < source.length;) {
    const rest = source.slice(STEP.lastIndex);
    const [step, key, quoted, field, value = ''] = STEP.exec(source) ?? [];
    if (step === undefined) throw refuse(`cannot be read from ${JSON.stringify(rest.slice(0, 40))}`);
    if (quoted !== undefined) path.push({ key: quoted.replace(/\\(.)/g, '$1') });
    else if (field !== undefined) path.push({ field, value });
    else path.push(key === undefined || key === '*' ? 'any' : { key });
  }
  return { kind: kind.toLowerCase(), name, path };
}
