import jsonPatch from 'fast-json-patch';
import { getIn, isObject, jsonEqual, printJson, printReadableJson, type Json, type JsonObject } from '../kube/json.ts';
import { editObject, type ObjectEdit } from './edit.ts';
import { isTestable, operationsFor, type Operation } from './operations.ts';
import { omit } from './prepare.ts';

/**
 * The three ways to send an edit, from the one that conflicts least with other writers to the one that conflicts most:
 * - `guarded` is a patch that tests only the values that it relies on.
 * - `pinned` is a patch that fails if the resourceVersion has changed at all.
 * - `put` sends the whole object.
 */
export type PatchForm = 'guarded' | 'pinned' | 'put';

export interface PatchRequest {
  form: PatchForm;
  /** This is empty for `put`. */
  operations: Operation[];
  body: string;
}

const MAX_OPERATIONS = 10_000;
const MAX_BODY_BYTES = 3 * 2 ** 20;
/** Guards repeat old values. Above this size they cost more than the retry that they might save. */
const MAX_GUARD_BYTES = 256 * 1024;

/**
 * The request for an edit. It starts with the form `least`, and falls back to later ones if the server would not take
 * it.
 */
export function encode(live: JsonObject, edit: ObjectEdit, least: PatchForm): PatchRequest {
  const planned = editObject(live, edit);
  if (least === 'guarded') {
    const operations = operationsFor(live, edit, true);
    const guards = operations.flatMap((operation) => (operation.op === 'test' ? [operation.value] : []));
    if (guards.every(isTestable) && printJson(guards).length <= MAX_GUARD_BYTES) {
      const request: PatchRequest = { form: 'guarded', operations, body: printJson(operations) };
      if (fits(request)) return checked(request, live, planned);
    }
  }
  if (least !== 'put') {
    const version = getIn(live, 'metadata', 'resourceVersion') ?? null;
    const precondition: Operation = { op: 'replace', path: '/metadata/resourceVersion', value: version };
    const operations = [precondition, ...operationsFor(live, edit, false)];
    const request: PatchRequest = { form: 'pinned', operations, body: printReadableJson(operations) };
    if (fits(request)) return checked(request, live, planned);
  }
  // The server keeps its managedFields when a PUT has none.
  if (isObject(planned.metadata)) planned.metadata = omit(planned.metadata, (key) => key === 'managedFields');
  return { form: 'put', operations: [], body: printReadableJson(planned) };
}

function fits({ operations, body }: PatchRequest): boolean {
  return operations.length <= MAX_OPERATIONS && Buffer.byteLength(body) <= MAX_BODY_BYTES;
}

/** Before a patch is sent, a library applies it to the live copy, and the result must be the planned object. */
function checked(request: PatchRequest, live: JsonObject, planned: JsonObject): PatchRequest {
  if (jsonEqual(applyPatch(live, request.operations), planned)) return request;
  throw new Error('a patch does not give the object that was planned: this is a bug in Tidemark');
}

/**
 * Applies a patch to a copy, as the API server would, or gives nothing if it fails. The library would take the keys
 * `__proto__` and `constructor` for JavaScript's own, so it sees every key with a dot in front.
 */
export function applyPatch(object: JsonObject, operations: readonly Operation[]): Json | undefined {
  const hide = (key: string): string => (/^(\d+|-)$/.test(key) ? key : `.${key}`);
  const document = renamed(object, hide);
  try {
    for (const operation of operations) {
      const path = operation.path.replace(/(?<=\/)[^/]*/g, hide);
      if (operation.op === 'remove') {
        jsonPatch.applyOperation(document, { op: 'remove', path }, true);
        continue;
      }
      const testsAbsence = operation.op === 'test' && operation.value === null;
      if (testsAbsence && jsonPatch.getValueByPointer(document, path) === undefined) continue;
      jsonPatch.applyOperation(document, { op: operation.op, path, value: renamed(operation.value, hide) }, true);
    }
  } catch {
    // The library's error quotes the document, which may be a Secret.
    return undefined;
  }
  return renamed(document, (key) => key.replace(/^\./, ''));
}

function renamed(value: Json, rename: (key: string) => string): Json {
  if (Array.isArray(value)) return value.map((element) => renamed(element, rename));
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [rename(key), renamed(member, rename)]));
}
