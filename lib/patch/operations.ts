import { getIn, isObject, type Json, type JsonObject } from '../kube/json.ts';
import { itemValue, type Edit, type ListEdit, type ObjectEdit } from './edit.ts';
import { guardList } from './guards.ts';

/** RFC 6902, as far as Tidemark uses it. */
export type Operation = { op: 'add' | 'replace' | 'test'; path: string; value: Json } | { op: 'remove'; path: string };

type Path = readonly (string | number)[];

/** JSON Patch cannot test a list's length. So this marker is appended, tested at the expected index, and removed. */
const END = '$end';

/**
 * Turns an edit into a JSON Patch. With `guarded`, it tests the live values that it relies on, so that it fails as a
 * whole if one of them has changed, and otherwise succeeds whatever else has changed:
 *
 *   test /spec/containers/1/name "web"    test /spec/containers/1/image "web:1"    replace /spec/containers/1/image …
 */
export function operationsFor(live: JsonObject, edit: ObjectEdit, guarded: boolean): Operation[] {
  const operations: Operation[] = [];
  const tested = new Set<string>();

  /** The server passes a test against null when the key is absent. */
  function test(path: Path, value: Json | undefined): void {
    if (!tested.has(pointer(path))) operations.push({ op: 'test', path: pointer(path), value: value ?? null });
    tested.add(pointer(path));
  }

  function write(path: Path, value: Json | undefined, change: Edit, guard: boolean): void {
    if (change.kind === 'list') return writeList(path, Array.isArray(value) ? value : [], change, guard);
    if (change.kind === 'object') {
      for (const [key, member] of change.members) write([...path, key], getIn(value, key), member, guard);
      return;
    }
    if (guard) test(path, value);
    if (change.kind === 'remove') operations.push({ op: 'remove', path: pointer(path) });
    else operations.push({ op: value === undefined ? 'add' : 'replace', path: pointer(path), value: change.value });
  }

  /**
   * Tests and edits come first, while the live indexes are still valid. An element that moves is removed and added
   * again.
   */
  function writeList(path: Path, list: Json[], change: ListEdit, guard: boolean): void {
    const staying = longestIncreasing(change.items.flatMap(({ from }) => from ?? []));
    const guards = guard ? guardList(list, change, staying) : undefined;
    if (guards?.length) {
      operations.push({ op: 'add', path: pointer([...path, '-']), value: END });
      test([...path, list.length], END);
      operations.push({ op: 'remove', path: pointer([...path, list.length]) });
    }
    for (const [index, members] of guards?.elements ?? []) {
      if (members === 'whole') test([...path, index], list[index]);
      else for (const key of members) test([...path, index, key], getIn(list[index], key));
    }
    for (const item of change.items) {
      if (item.from === undefined || !item.edit || !staying.has(item.from)) continue;
      write([...path, item.from], list[item.from], item.edit, guard && guards?.elements.get(item.from) !== 'whole');
    }
    for (let index = list.length - 1; index >= 0; index--) {
      if (!staying.has(index)) operations.push({ op: 'remove', path: pointer([...path, index]) });
    }
    for (const [index, item] of change.items.entries()) {
      if (item.from !== undefined && staying.has(item.from)) continue;
      operations.push({ op: 'add', path: pointer([...path, index]), value: itemValue(list, item) });
    }
  }

  test(['metadata', 'uid'], getIn(live, 'metadata', 'uid'));
  write([], live, edit, guarded);
  return operations;
}

/** A test of a value that holds `[null]` makes the server drop the connection. */
export function isTestable(value: Json): boolean {
  if (Array.isArray(value)) return value.every((element) => element !== null && isTestable(element));
  return !isObject(value) || Object.values(value).every(isTestable);
}

function pointer(path: Path): string {
  return path.map((step) => `/${String(step).replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');
}

/**
 * The longest increasing subsequence. Given a list's old indexes in their new order, it gives the most elements that
 * need not move.
 */
function longestIncreasing(numbers: number[]): Set<number> {
  const tails: number[] = [];
  const previous = new Map<number, number | undefined>();
  for (const number of numbers) {
    let [low, high] = [0, tails.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((tails[middle] ?? 0) < number) low = middle + 1;
      else high = middle;
    }
    previous.set(number, tails[low - 1]);
    tails[low] = number;
  }
  const rise = new Set<number>();
  for (let at = tails.at(-1); at !== undefined; at = previous.get(at)) rise.add(at);
  return rise;
}
