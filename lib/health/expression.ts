// Compiles a CEL expression: what the library parses is checked and metered here before it may run.
import { celEnv, celFunc, CelScalar, isCelError, isCelList, isCelMap, parse, plan } from '@bufbuild/cel';
import type { CelEnv, CelInput, CelValue } from '@bufbuild/cel';
import { messageOf } from '../common/errors.ts';
import { isObject, type Json, type JsonObject } from '../kube/json.ts';
import { COST, ExpressionError, NOT_EMPTY, prepareTree } from './expression-tree.ts';

/** `absent` is a field or a list element that the object does not have yet. `broken` is any other failure. */
export type Evaluation = boolean | { absent: string } | { broken: string };
export type HealthExpression = (object: JsonObject) => Evaluation;

export const MAX_COST = 100_000;
const CHARACTERS_PER_COST = 8;
const EMPTY_FILTER = 'nothing passes the filter';

/** What the running evaluation may still spend. Evaluation is synchronous, so one counter serves all. */
let budget = 0;
let sharedEnv: CelEnv | undefined;

function spend(value: CelValue): void {
  const isText = typeof value === 'string' || value instanceof Uint8Array;
  budget -= 1 + (isText ? value.length / CHARACTERS_PER_COST : 0);
  if (budget < 0) throw new Error('over budget');
  if (isCelList(value)) for (const element of value) spend(element);
  else if (isCelMap(value)) for (const member of value.values()) spend(member);
}

function environment(): CelEnv {
  const { DYN } = CelScalar;
  sharedEnv ??= celEnv({
    funcs: [
      celFunc(COST, [DYN], DYN, (value) => {
        spend(value);
        return value;
      }),
      celFunc(NOT_EMPTY, [DYN], DYN, (list) => {
        if (isCelList(list) && list.size === 0) throw new Error(EMPTY_FILTER);
        return list;
      }),
    ],
  });
  return sharedEnv;
}

/** Throws an ExpressionError if the expression cannot be used. */
export function compileExpression(source: string): HealthExpression {
  const env = environment();
  const parsed = parseOrExplain(source);
  budget = MAX_COST;
  prepareTree(parsed, env);
  const run = plan(env, parsed);
  return (object) => {
    budget = MAX_COST;
    const whole = toCelMap(object);
    const variables = Object.assign(Object.create(null) as Record<string, CelInput>, Object.fromEntries(whole));
    const result = run(Object.assign(variables, { self: whole, object: whole }));
    if (budget < 0) return { broken: `it needs more than ${MAX_COST} steps` };
    if (typeof result === 'boolean') return result;
    return isCelError(result) ? explain(result.message, source) : { broken: 'its result is not true or false' };
  };
}

function parseOrExplain(source: string): ReturnType<typeof parse> {
  try {
    return parse(source);
  } catch (error) {
    const { location, rawMessage } = error as { location?: { start?: { offset?: number } }; rawMessage?: string };
    // The parser stops at the last place that it understood, which is at or before the mistake.
    const isEarlyStop = rawMessage?.endsWith('but expecting end of input') ?? false;
    throw new ExpressionError(
      isEarlyStop ? 'is not valid CEL' : `is not valid CEL (${(rawMessage ?? messageOf(error)).slice(0, 100)})`,
      location?.start?.offset ?? 0,
    );
  }
}

/** The library's messages may quote a value, which may be a Secret's. Only types and the user's own words are kept. */
function explain(message: string, source: string): Evaluation {
  if (message === EMPTY_FILTER) return { absent: message };
  const field = /^field not found: (.*)$/s.exec(message)?.[1];
  if (field !== undefined)
    return { absent: source.includes(field) ? `there is no field ${field}` : 'a field is missing' };
  if (message === 'unresolved attribute') return { absent: 'a top-level field is missing' };
  if (/^index -?\d+ out of bounds/.test(message)) return { absent: 'a list is too short' };
  return { broken: message.startsWith('found no matching overload') ? message : 'a value has the wrong type or form' };
}

/** Maps keep keys such as `constructor` and `$typeName` from being taken for something else. */
function toCelMap(object: JsonObject): Map<string, CelInput> {
  return new Map(Object.entries(object).map(([key, value]) => [key, toCel(value)]));
}

/** CEL has no arithmetic between integers and doubles, and the library takes only a bigint for an integer. */
function toCel(value: Json): CelInput {
  if (Array.isArray(value)) return value.map(toCel);
  if (isObject(value)) return toCelMap(value);
  return typeof value === 'number' && Number.isSafeInteger(value) ? BigInt(value) : value;
}
