// The syntax of `--substitute`, and what each variable stands for in a cluster. substitute.ts applies it to a manifest.
//
//   ${cluster.name}   ${cluster.labels.topology.kubernetes.io/zone}   ${cluster.values.replicas:int}
import { getIn } from '../kube/json.ts';

/** Text without this is never changed, so Grafana's `${cluster}` and a shell's `${HOME}` are left alone. */
export const OPENING = '${cluster.';

/** A slash or a dot is part of the key. A key cannot end in `-`, since `KEY-` removes a value. */
export const VALUE_KEY = /^\w(?:[\w./-]{0,61}\w)?$/;

/** What variables can read of a cluster. */
export interface VariableSource {
  name: string;
  labels: Record<string, string>;
  values?: Record<string, string> | undefined;
}

/** What stands between `${cluster.` and `}`, such as `name` or `values.replicas:int`. Indexes store this form. */
export type Variable = string;

const VARIABLE = /^(?:name|(labels|values)\.([\w./-]{1,317})(?::(int|bool))?)$/;

export function isVariable(text: string): boolean {
  const [found, section, key = ''] = VARIABLE.exec(text) ?? [];
  return found !== undefined && (section !== 'values' || VALUE_KEY.test(key));
}

export function isTyped(variable: Variable): boolean {
  return variable.includes(':');
}

/** The text that the variable stands for, before any `:int` or `:bool` is applied. */
export function textOf(variable: Variable, cluster: VariableSource): string | undefined {
  const [, section, key = ''] = VARIABLE.exec(variable) ?? [];
  if (section === undefined) return cluster.name;
  const found = getIn(section === 'labels' ? cluster.labels : cluster.values, key);
  return typeof found === 'string' ? found : undefined;
}

export type ResolvedVariable = { value: string | number | bigint | boolean } | { problem: string };

export function resolveVariable(variable: Variable, cluster: VariableSource): ResolvedVariable {
  const [, section, key, type] = VARIABLE.exec(variable) ?? [];
  const noun = section === 'labels' ? 'label' : 'value';
  const text = textOf(variable, cluster);
  if (text === undefined) {
    const remedy = `run "tidemark cluster set ${cluster.name} --${noun} ${key}=…"`;
    return { problem: `the cluster "${cluster.name}" has no ${noun} "${key}": ${remedy}` };
  }
  const value = type === undefined ? text : type === 'int' ? integerOf(text) : booleanOf(text);
  if (value !== undefined) return { value };
  const expected = type === 'int' ? 'a 64-bit integer in plain digits, such as 3' : 'true or false';
  return { problem: `the ${noun} "${key}" of the cluster "${cluster.name}" must be ${expected}, for :${type}` };
}

/** Says why the cluster cannot fill in all of these variables, if it cannot. */
export function whyUnresolved(variables: readonly Variable[], cluster: VariableSource): string | undefined {
  for (const variable of variables) {
    const resolved = resolveVariable(variable, cluster);
    if ('problem' in resolved) return resolved.problem;
  }
  return undefined;
}

/** `010` is refused, since YAML reads it as eight and most people as ten. */
function integerOf(text: string): number | bigint | undefined {
  if (!/^(?:0|-?[1-9]\d{0,18})$/.test(text)) return undefined;
  const integer = BigInt(text);
  if (BigInt.asIntN(64, integer) !== integer) return undefined;
  return Number.isSafeInteger(Number(integer)) ? Number(integer) : integer;
}

function booleanOf(text: string): boolean | undefined {
  return text === 'true' ? true : text === 'false' ? false : undefined;
}
