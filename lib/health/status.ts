// Reads the parts of a status that many kinds share. A custom resource may hold anything in them.
import { getIn, isObject, listIn, textIn, type Json, type JsonObject } from '../kube/json.ts';
import { splitApiVersion } from '../kube/resource.ts';
import type { Health } from './health.ts';
import { joined, progressing } from './reasons.ts';

export interface StatusCondition {
  type: string;
  status: 'True' | 'False' | 'Unknown';
  reason: string;
  message: string;
  observedGeneration: number | undefined;
}

/** Identifies a kind regardless of its version, as in `Pod` or `apps/Deployment`. */
export function groupKindOf(object: JsonObject): string {
  const { group } = splitApiVersion(textIn(object, 'apiVersion') ?? '');
  return `${group === '' ? '' : `${group}/`}${textIn(object, 'kind') ?? ''}`;
}

/** Also reads digits in a string, which is how some controllers write `observedGeneration`. */
export function numberIn(value: Json | undefined, ...path: string[]): number | undefined {
  const found = getIn(value, ...path);
  if (typeof found === 'number' || typeof found === 'bigint') return Number(found);
  return typeof found === 'string' && /^-?\d{1,19}$/.test(found) ? Number(found) : undefined;
}

/** Reads `holder.conditions`. Some controllers append to the list, so the last of each type counts. */
export function conditionsIn(holder: Json | undefined): StatusCondition[] {
  const byType = new Map<string, StatusCondition>();
  for (const entry of listIn(holder, 'conditions').filter(isObject)) {
    const type = textIn(entry, 'type');
    const written = getIn(entry, 'status');
    if (!type || (typeof written !== 'string' && typeof written !== 'boolean')) continue;
    const status = String(written).toLowerCase();
    byType.set(type, {
      type,
      status: status === 'true' ? 'True' : status === 'false' ? 'False' : 'Unknown',
      reason: textIn(entry, 'reason') ?? '',
      message: textIn(entry, 'message') ?? '',
      observedGeneration: numberIn(entry, 'observedGeneration'),
    });
  }
  return [...byType.values()];
}

export function conditionOf(object: JsonObject, type: string): StatusCondition | undefined {
  return conditionsIn(getIn(object, 'status')).find((condition) => condition.type === type);
}

/** `Ready is False: ConfigError: no such issuer` */
export function describeCondition({ type, status, reason, message }: StatusCondition): string {
  return joined(`${type} is ${status}`, reason === type ? '' : reason, message);
}

/**
 * Answers if `observed` is of an older generation than the object. A larger number is not, since some controllers
 * write a hash there.
 */
export function olderGeneration(object: JsonObject, observed: number | undefined): Health | undefined {
  const generation = numberIn(object, 'metadata', 'generation');
  if (generation === undefined || observed === undefined || observed >= generation) return undefined;
  return progressing(`its controller has not yet observed generation ${generation}`);
}
