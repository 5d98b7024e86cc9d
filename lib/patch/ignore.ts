import { StatusError } from '../common/errors.ts';
import { parseFieldPath, splitRule, type Selector } from '../kube/field-path.ts';

export interface IgnoreRule {
  /** The kind in lower case, or `*`. */
  kind: string;
  name: string | undefined;
  path: Selector[];
}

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
  const { kind, name, path } = splitRule(text, refuse);
  const steps = parseFieldPath(path, refuse, { positions: false }).filter((step) => typeof step !== 'number');
  return { kind: kind.toLowerCase(), name, path: steps };
}
