// Puts a cluster's values into a manifest. It works on parsed strings and never on YAML, so a value cannot change a
// field's type or add a field, whatever it holds:
//
//   port: "${cluster.values.port}"        →  port: "8080"
//   port: "${cluster.values.port:int}"    →  port: 8080
//   text: "$${cluster.name} in ${HOME}"   →  text: "${cluster.name} in ${HOME}"
import { StatusError } from '../common/errors.ts';
import { isObject, printReadableJson, setOwn, type Json, type JsonObject } from '../kube/json.ts';
import { isSecret } from '../kube/resource.ts';
import { isSensitive } from '../kube/sensitive.ts';
import { whyFixed } from './fixed-fields.ts';
import { MAX_MANIFEST_BYTES, type Typed } from './manifests.ts';
import { isTyped, isVariable, OPENING, resolveVariable, type Variable, type VariableSource } from './variables.ts';

/** What a manifest asks of a cluster. */
export interface VariableUse {
  /** Sorted, and each once. It is empty if the manifest only has `$${cluster.`. */
  variables: Variable[];
  /** How many times a variable occurs. */
  count: number;
  inKeys: boolean;
}

/** Whether any key or string holds `${cluster.`, so that `--substitute` would change the manifest or refuse it. */
export function mentionsCluster(value: Json): boolean {
  if (typeof value === 'string') return value.includes(OPENING);
  if (Array.isArray(value)) return value.some(mentionsCluster);
  return isObject(value) && Object.entries(value).some((member) => member.some(mentionsCluster));
}

/**
 * Lists a manifest's variables, and refuses what is wrong in any cluster. Returns undefined if substitution would leave
 * the manifest as it is. `source` starts each error's message.
 */
export function findVariables(manifest: JsonObject, source: string): VariableUse | undefined {
  if (!mentionsCluster(manifest)) return undefined;
  const found = new Set<Variable>();
  let [count, inKeys] = [0, false];
  const note = (variable: Variable, isKey: boolean): string => {
    found.add(variable);
    count++;
    inKeys ||= isKey;
    return `${OPENING}${variable}}`;
  };
  new Substitution(manifest, `${source}: `, note).run();
  return { variables: [...found].sort(), count, inKeys };
}

/** Returns the manifest as the cluster gets it, or throws a 409. The argument is not changed. */
export function substitute(manifest: JsonObject, cluster: VariableSource): JsonObject {
  const tooLarge = (): StatusError =>
    new StatusError(`with the values of "${cluster.name}" it is larger than the 3 MiB that an API server accepts`, 409);
  let added = 0;
  const lookUp = (variable: Variable): Json => {
    const resolved = resolveVariable(variable, cluster);
    if ('problem' in resolved) throw new StatusError(resolved.problem, 409);
    // A long value in many places could fill the memory before the result is there to be measured.
    added += String(resolved.value).length;
    if (added > MAX_MANIFEST_BYTES) throw tooLarge();
    return resolved.value;
  };
  const result = new Substitution(manifest, `in the cluster "${cluster.name}", `, lookUp).run();
  if (Buffer.byteLength(printReadableJson(result)) > MAX_MANIFEST_BYTES) throw tooLarge();
  return result;
}

/** Matches every `${cluster.`, with the `$` that escapes it and the rest of a variable if they are there. */
const REFERENCE = /(\$?)\$\{cluster\.(?:([\w./:-]{1,400})\})?/g;

const SYNTAX =
  'write ${cluster.name}, ${cluster.labels.KEY} or ${cluster.values.KEY}, or $${cluster. for the text itself';

type FieldSteps = readonly (string | number)[];

/** One pass over a manifest. What `lookUp` returns is never read again, so a value that holds `${cluster.` stays text. */
class Substitution {
  readonly #manifest: JsonObject;
  readonly #type: Typed;
  readonly #prefix: string;
  readonly #lookUp: (variable: Variable, isKey: boolean) => Json;

  constructor(manifest: JsonObject, prefix: string, lookUp: (variable: Variable, isKey: boolean) => Json) {
    this.#manifest = manifest;
    this.#type = manifest as Typed;
    this.#prefix = prefix;
    this.#lookUp = lookUp;
  }

  run(): JsonObject {
    return this.#inMap(this.#manifest, [], false);
  }

  /** `moved` says that a key above this value had a variable, and so may have made it a field that cannot vary. */
  #inValue(value: Json, path: FieldSteps, moved: boolean): Json {
    const varies = typeof value === 'string' && value.includes(OPENING);
    const why = varies || moved ? whyFixed(this.#type, path) : undefined;
    if (why !== undefined) throw this.#error(path, `cannot vary by cluster, since ${why}`);
    if (Array.isArray(value)) return value.map((item, i) => this.#inValue(item, [...path, i], moved));
    if (isObject(value)) return this.#inMap(value, path, moved);
    if (!varies) return value;
    if (isSecret(this.#type) && path[0] === 'data') {
      throw this.#error(path, 'is base64, and cannot hold a variable: put plain text under stringData');
    }
    const whole = value.slice(OPENING.length, -1);
    if (value !== `${OPENING}${whole}}` || !isVariable(whole) || !isTyped(whole))
      return this.#inText(value, path, false);
    if (this.#takesOnlyText(path)) throw this.#error(path, 'must be a string, so it cannot have :int or :bool');
    return this.#lookUp(whole, false);
  }

  #inMap(map: JsonObject, path: FieldSteps, moved: boolean): JsonObject {
    const result: JsonObject = {};
    for (const [given, value] of Object.entries(map)) {
      const varies = given.includes(OPENING);
      const key = varies ? this.#inText(given, [...path, given], true) : given;
      if (Object.hasOwn(result, key)) throw this.#error([...path, key], 'is there twice once its key is substituted');
      setOwn(result, key, this.#inValue(value, [...path, key], moved || varies));
    }
    return result;
  }

  #inText(text: string, path: FieldSteps, isKey: boolean): string {
    return text.replace(REFERENCE, (found: string, escape: string, variable: string | undefined, at: number) => {
      if (escape !== '') return found.slice(1);
      if (variable === undefined || !isVariable(variable)) {
        const quoted = isSensitive(this.#type) ? undefined : /^[^}\n]*\}?/.exec(text.slice(at, at + 80))?.[0];
        throw this.#error(path, `has a malformed variable${quoted === undefined ? '' : `, ${quoted}`}: ${SYNTAX}`);
      }
      if (isTyped(variable)) throw this.#error(path, 'has :int or :bool in a key or within other text: leave it out');
      return this.#lookUp(variable, isKey) as string;
    });
  }

  #takesOnlyText([top, field]: FieldSteps): boolean {
    if (top === 'metadata') return field === 'labels' || field === 'annotations';
    return this.#type.apiVersion === 'v1' && ['ConfigMap', 'Secret'].includes(this.#type.kind) && top !== 'immutable';
  }

  /** Of a Secret, this names no more than the keys that `show` prints. */
  #error(path: FieldSteps, problem: string): StatusError {
    const shown = isSensitive(this.#type) ? path.slice(0, path[0] === 'metadata' ? 3 : 2) : path;
    const field = shown.map((step) => (typeof step === 'number' ? `[${step}]` : `.${step}`)).join('');
    return new StatusError(`${this.#prefix}${field.slice(1, 300)} ${problem}`);
  }
}
