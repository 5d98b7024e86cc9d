import { jsonEqual, type JsonObject } from '../kube/json.ts';
import { isSecret } from '../kube/resource.ts';
import { printPath } from '../patch/field.ts';
import type { Ledger } from '../patch/ownership.ts';
import { maskPatch, maskSecret } from '../patch/mask.ts';
import { withoutServerFields } from '../patch/prepare.ts';
import { versionOf, type Attempt } from './state.ts';
import { WHOLE_OBJECT } from './contested.ts';
import type { Contest, Findings } from './last-applied.ts';
import type { Sent } from './send.ts';
import type { AppliedChange, Outcome } from './types.ts';

const MOST_LISTED = 20;
const LONGEST_PATH = 400;

/** A write that changed the object, and the copy that it was planned from. */
export interface Effect extends Sent {
  live: JsonObject;
}

export function sameContent(a: JsonObject, b: JsonObject): boolean {
  return jsonEqual(withoutServerFields(a), withoutServerFields(b));
}

export function readable(object: JsonObject, before: JsonObject = object): JsonObject {
  const content = withoutServerFields(object);
  return isSecret(object) ? maskSecret(content, before) : content;
}

export function findingsOf({ extra, yielded }: Ledger): Findings {
  const cut = <T extends { path: string }>(all: T[]): T[] =>
    all.slice(0, MOST_LISTED).map((one) => ({ ...one, path: one.path.slice(0, LONGEST_PATH) }));
  return { extra: cut(extra), yielded: cut(yielded) };
}

/** Several writes in a row read as one: their patches apply one after the other. */
export function changeOf(attempt: Attempt, first: Effect, later: readonly Effect[]): AppliedChange {
  const effects = [first, ...later];
  const patch = effects.flatMap(({ write }) => write.operations);
  const paths = effects.flatMap(({ plan }) => plan.ledger.differences.slice(0, MOST_LISTED));
  return {
    patch: isSecret(attempt.input.manifest) ? maskPatch(patch) : patch,
    bytes: effects.reduce((sum, { write }) => sum + Buffer.byteLength(write.body), 0),
    fields: [...new Set(paths.map(({ path }) => printPath(path).slice(0, LONGEST_PATH)))].slice(0, MOST_LISTED),
    before: readable(first.live),
    after: readable((later.at(-1) ?? first).reply, first.live),
    cause: attempt.cause,
    from: versionOf(first.live),
  };
}

export function contested(contests: readonly Contest[]): Outcome | undefined {
  const [first] = contests.toSorted((a, b) => a.retryAt - b.retryAt);
  const fields = contests.map(({ path }) => path.slice(0, LONGEST_PATH));
  const deleted = fields.includes(WHOLE_OBJECT);
  return first && { kind: 'contested', manager: first.manager, fields, retryAt: first.retryAt, deleted };
}
