// The user's own rules: `--healthy-when` and `--degraded-when`.
import { LRUCache } from 'lru-cache';
import { StatusError } from '../common/errors.ts';
import { parseObjectSelector, selects, type ObjectSelector } from '../kube/object-selector.ts';
import { ExpressionError } from './expression-tree.ts';
import { compileExpression, type HealthExpression } from './expression.ts';

/** Each rule is `KIND[/NAME]:CEL`. */
export interface HealthRules {
  healthyWhen?: string[];
  degradedWhen?: string[];
}

export interface HealthRule {
  target: ObjectSelector;
  /** The expression, as it was written. */
  expression: string;
  evaluate: HealthExpression;
}

export const MAX_RULE_LENGTH = 1000;
// A name may hold colons (`system:metrics`). In CEL a colon comes only after `?`, `{` or a quote, so the expression
// starts after the last colon before any of those.
const RULE = /^([^/:]+(?:\/[^?{"'[\]/]+)?):(.*)$/s;

const parsed = new LRUCache<string, HealthRule>({ max: 200 });

/** `flag` is named in the error, as in `--healthy-when`. */
export function parseHealthRule(text: string, flag: string = 'the health rule'): HealthRule {
  const known = parsed.get(text);
  if (known !== undefined) return known;
  const refuse = (why: string): StatusError => new StatusError(`${flag} ${JSON.stringify(text.slice(0, 100))} ${why}`);
  if (text.length > MAX_RULE_LENGTH) throw refuse(`is longer than ${MAX_RULE_LENGTH} characters`);
  const [, selector, written] = RULE.exec(text) ?? [];
  const expression = written?.trim();
  if (selector === undefined || !expression) {
    throw refuse(`needs a kind and an expression. Write KIND[/NAME]:CEL, such as 'Database:status.phase == "Ready"'`);
  }
  const target = parseObjectSelector(selector, `the target of ${flag}`);
  try {
    const rule = { target, expression, evaluate: compileExpression(expression) };
    parsed.set(text, rule);
    return rule;
  } catch (error) {
    if (!(error instanceof ExpressionError)) throw error;
    const rest = JSON.stringify(expression.slice(error.offset, error.offset + 30));
    throw refuse(`${error.message}, from character ${error.offset + 1} of the expression: ${rest}`);
  }
}

export function ruleSelects(text: string, header: { kind: string; name: string }): boolean {
  return selects(parseHealthRule(text).target, header);
}

/** Returns the rules that select an object most narrowly: by its name, or else by its kind, or else by `*`. */
export function rulesFor(texts: readonly string[], header: { kind: string; name: string }): HealthRule[] {
  const rank = ({ target }: HealthRule): number => (target.name === undefined ? 0 : 2) + (target.kind === '*' ? 0 : 1);
  const matching = texts.map((text) => parseHealthRule(text)).filter(({ target }) => selects(target, header));
  const best = Math.max(...matching.map(rank));
  return matching.filter((rule) => rank(rule) === best);
}
