import { isObject } from '../kube/json.ts';
import { othersAt, plainText, type Field } from './field.ts';

/** One reason why the server refused an object, such as `spec.ports[1].name` and `Duplicate value: "http"`. */
export interface Cause {
  field: string;
  reason: string;
  message: string;
}

/** Removing a field cannot cure these complaints. */
const FORBIDS_CHANGE = /immutable|may not (change|be changed)|updates to .* are forbidden/;

/**
 * The unmanaged fields that could be why the server refuses a merged object, the likeliest first. They are at or beside
 * a field that the server names:
 *
 *   spec.strategy.rollingUpdate        →  that field
 *   livenessProbe.httpGet              →  livenessProbe.exec
 *   spec (both of two fields are set)  →  spec.maxUnavailable
 *   spec.ports[0].name (a duplicate)   →  spec.ports[1]
 *
 * If the server names no field, they are the elements that it quotes:
 *
 *   duplicate nodePort: {TCP 30080}    →  the port with nodePort 30080
 */
export function conflictingFields(unmanaged: readonly Field[], causes: readonly Cause[]): Field[] {
  if (causes.some(({ message }) => FORBIDS_CHANGE.test(message))) return [];
  return unmanaged
    .filter(isExpendable)
    .map((field) => ({ field, score: Math.max(0, ...causes.map((cause) => suspicion(field, cause))) }))
    .filter(({ score }) => score > 0)
    .sort((a, b) => b.score - a.score)
    .map(({ field }) => field);
}

function isExpendable({ path }: Field): boolean {
  return path.length > 1 && path[0]?.at !== 'metadata' && path.at(-1)?.at !== 'replicas';
}

function isQuoted({ path }: Field, message: string): boolean {
  const element = path.at(-1)?.element;
  const words = new Set(message.split(/[^\w.-]+/));
  const members = isObject(element) ? Object.entries(element) : [];
  return members.some(([key, value]) => words.has(key) && words.has(plainText(value)));
}

/** The steps of a field as the server names it: `spec.ports[0]` gives `spec`, `ports` and `0`. */
export function stepsIn(field: string): string[] {
  return [...field.matchAll(/\[([^\]]*)\]|[^.[]+/g)].map(([step, bracketed]) => bracketed ?? step);
}

function suspicion(field: Field, { field: blamed, message }: Cause): number {
  if (blamed === '') return isQuoted(field, message) ? 1 : 0;
  const named = stepsIn(blamed);
  const steps = field.path.map(({ at }) => String(at));
  const differsAt = steps.findIndex((step, depth) => step !== named[depth]);
  const isElement = field.path.at(-1)?.list !== undefined;
  const depthBelow = named.length - steps.length;
  const at = differsAt < 0 && depthBelow <= 1;
  const beside = differsAt === steps.length - 1 && depthBelow <= (isElement ? 1 : 0);
  if (!at && !beside) return 0;
  const mentioned = !isElement && message.includes(steps.at(-1) ?? '');
  return 1 + (at ? 4 : 0) + (mentioned ? 2 : 0) + (othersAt(field).length > 0 ? 1 : 0);
}
