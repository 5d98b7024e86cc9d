import { DAY, HOUR, MINUTE, parseRfc3339, SECOND } from '../../../common/time.ts';
import { getIn, isObject, listIn, type Json } from '../../../kube/json.ts';

/** Computes one cell of an object's row. Ages are measured at `now`. */
export type Cell = (object: Json, now: number) => Json;

export interface Column {
  name: string;
  type: string;
  format: string;
  description: string;
  /** Above 0, kubectl shows the column with `-o wide` only. */
  priority: number;
  cell: Cell;
}

/** Columns by resource id. */
export type Printers = Record<string, Column[]>;

export const NONE = '<none>';
export const UNSET = '<unset>';
export const UNKNOWN = '<unknown>';

export function column(name: string, cell: Cell, type: string = 'string'): Column {
  return { name, type, format: '', description: '', priority: 0, cell };
}

export function wide(name: string, cell: Cell): Column {
  return { ...column(name, cell), priority: 1 };
}

export function valueAt(object: Json | undefined, path: string): Json | undefined {
  return getIn(object, ...path.split('.')) ?? undefined;
}

/** The scalar at a path as text, or `''` if the value is no scalar. */
export function textAt(object: Json | undefined, path: string): string {
  const value = valueAt(object, path);
  return value === undefined || typeof value === 'object' ? '' : String(value);
}

export function numberAt(object: Json | undefined, path: string): number {
  return Number(textAt(object, path));
}

export function listAt(object: Json | undefined, path: string): Json[] {
  return listIn(object, ...path.split('.'));
}

/** The strings in a list. If `field` is given, that field is taken from each element. */
export function textsAt(object: Json | undefined, path: string, field?: string): string[] {
  return listAt(object, path).map((item) => (typeof item === 'string' ? item : textAt(item, field ?? '')));
}

/** A map of strings, in key order. */
export function pairsAt(object: Json | undefined, path: string): [string, string][] {
  const map = valueAt(object, path);
  if (!isObject(map)) return [];
  return Object.keys(map)
    .sort()
    .map((key) => [key, typeof map[key] === 'string' ? map[key] : '']);
}

export function conditionOf(object: Json, type: string): Json | undefined {
  return listAt(object, 'status.conditions').find((condition) => textAt(condition, 'type') === type);
}

export function hasCondition(object: Json, type: string): boolean {
  return textAt(conditionOf(object, type), 'status') === 'True';
}

export function isTerminating(object: Json): boolean {
  return textAt(object, 'metadata.deletionTimestamp') !== '';
}

export function text(path: string, absent: string = ''): Cell {
  return (object) => textAt(object, path) || absent;
}

export function integer(name: string, path: string): Column {
  return column(name, (object) => numberAt(object, path), 'integer');
}

export function flag(name: string, path: string): Column {
  return column(name, (object) => valueAt(object, path) === true, 'boolean');
}

/** Abbreviates a list, as in `a,b,c + 2 more...`. */
export function firstThree(items: readonly string[]): string {
  return items.slice(0, 3).join(',') + (items.length > 3 ? ` + ${items.length - 3} more...` : '');
}

export function formatLabels(object: Json, path: string): string {
  const pairs = pairsAt(object, path).map(([key, value]) => `${key}=${value}`);
  return pairs.sort().join(',') || NONE;
}

export function formatSelector(object: Json, path: string): string {
  const labels = pairsAt(object, `${path}.matchLabels`).map(([key, value]) => ({ key, text: `${key}=${value}` }));
  const expressions = listAt(object, `${path}.matchExpressions`).map((expression) => {
    const key = textAt(expression, 'key');
    const operator = textAt(expression, 'operator');
    if (operator === 'Exists' || operator === 'DoesNotExist')
      return { key, text: operator === 'Exists' ? key : `!${key}` };
    return { key, text: `${key} ${operator.toLowerCase()} (${textsAt(expression, 'values').sort().join(',')})` };
  });
  const terms = [...labels, ...expressions].sort((a, b) => (a.key < b.key ? -1 : Number(a.key > b.key)));
  return terms.map((term) => term.text).join(',') || NONE;
}

const YEAR = 365 * DAY;
const SUFFIXES = { [SECOND]: 's', [MINUTE]: 'm', [HOUR]: 'h', [DAY]: 'd', [YEAR]: 'y' };
const AGE_STEPS: { below: number; unit: number; rest?: number }[] = [
  { below: 2 * MINUTE, unit: SECOND },
  { below: 10 * MINUTE, unit: MINUTE, rest: SECOND },
  { below: 3 * HOUR, unit: MINUTE },
  { below: 8 * HOUR, unit: HOUR, rest: MINUTE },
  { below: 2 * DAY, unit: HOUR },
  { below: 8 * DAY, unit: DAY, rest: HOUR },
  { below: 2 * YEAR, unit: DAY },
  { below: 8 * YEAR, unit: YEAR, rest: DAY },
];

/** A duration as kubectl shows it: `90s`, `3m5s`, `47h`, `6d2h`. */
export function formatAge(ms: number): string {
  if (ms < 0) return ms <= -2 * SECOND ? '<invalid>' : '0s';
  const { unit, rest } = AGE_STEPS.find(({ below }) => ms < below) ?? { unit: YEAR };
  const remainder = rest === undefined ? 0 : Math.floor((ms % unit) / rest);
  return `${Math.floor(ms / unit)}${SUFFIXES[unit]}${rest && remainder > 0 ? `${remainder}${SUFFIXES[rest]}` : ''}`;
}

export function since(timestamp: string, now: number): string {
  const time = parseRfc3339(timestamp);
  return time === undefined ? UNKNOWN : formatAge(now - time);
}

export const NAME: Column = { ...column('Name', text('metadata.name')), format: 'name' };
export const AGE = column('Age', (object, now) => since(textAt(object, 'metadata.creationTimestamp'), now));
