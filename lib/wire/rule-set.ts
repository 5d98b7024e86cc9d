import { digest } from '../kube/digest.ts';
import { parseRedactionRule, type RedactionRule } from '../kube/redaction-rules.ts';

/** A cluster's redaction rules. The id tells one set of rules from another, and is empty if there are none. */
export interface RuleSet {
  id: string;
  rules: RedactionRule[];
}

export function ruleSetOf(texts: readonly string[] = []): RuleSet {
  return { id: texts.length === 0 ? '' : digest([...texts]), rules: texts.map(parseRedactionRule) };
}
