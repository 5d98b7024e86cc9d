import { jsonEqual, type JsonObject } from '../kube/json.ts';
import { shownPath } from '../kube/redactor.ts';
import { isSensitive } from '../kube/sensitive.ts';
import { printPath } from '../patch/field.ts';
import { maskPatch, maskSecret } from '../patch/mask.ts';
import type { MergeReport } from '../patch/ownership.ts';
import { withoutServerFields } from '../patch/prepare.ts';
import { WHOLE_OBJECT } from './contested.ts';
import type { RepairCounter, FieldsLeftAlone } from './last-applied.ts';
import { versionOf, type ApplyState, type SentPatch } from './state.ts';
import type { AppliedChange, Outcome } from './types.ts';

const MOST_LISTED = 20;
const LONGEST_PATH = 400;

export function sameContent(a: JsonObject, b: JsonObject): boolean {
  return jsonEqual(withoutServerFields(a), withoutServerFields(b));
}

/** The object as a diff shows it. A Secret's values are masked, in a way that shows which ones differ from `before`. */
export function readable(object: JsonObject, before: JsonObject = object): JsonObject {
  const content = withoutServerFields(object);
  return isSensitive(object) ? maskSecret(content, before) : content;
}

function shown({ input }: ApplyState, path: string): string {
  return shownPath(path, LONGEST_PATH, input.redactor);
}

export function leftAloneIn(state: ApplyState, { extra, ignored }: MergeReport): FieldsLeftAlone {
  const cut = <T extends { path: string }>(all: T[]): T[] =>
    all.slice(0, MOST_LISTED).map((one) => ({ ...one, path: shown(state, one.path) }));
  return { extra: cut(extra), yielded: cut(ignored) };
}

/** Reports several writes as one change. Their patches, applied one after the other, give the same result. */
export function changeOf(state: ApplyState, first: SentPatch, later: readonly SentPatch[]): AppliedChange {
  const writes = [first, ...later];
  const patch = writes.flatMap(({ request }) => request.operations);
  const paths = writes.flatMap(({ plan }) => plan.report.drift.slice(0, MOST_LISTED));
  return {
    patch: isSensitive(state.input.manifest) ? maskPatch(patch) : patch,
    bytes: writes.reduce((sum, { request }) => sum + Buffer.byteLength(request.body), 0),
    fields: [...new Set(paths.map(({ path }) => shown(state, printPath(path))))].slice(0, MOST_LISTED),
    before: readable(first.live),
    after: readable((later.at(-1) ?? first).reply, first.live),
    cause: state.cause,
    from: versionOf(first.live),
  };
}

export function contestedOutcome(state: ApplyState, repairCounters: readonly RepairCounter[]): Outcome | undefined {
  const [first] = repairCounters.toSorted((a, b) => a.retryAt - b.retryAt);
  const fields = repairCounters.map(({ path }) => shown(state, path));
  const deleted = fields.includes(WHOLE_OBJECT);
  return first && { kind: 'contested', manager: first.manager, fields, retryAt: first.retryAt, deleted };
}
