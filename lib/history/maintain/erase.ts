// Erases what a stream's purges hide. A pass reads every stored byte of the stream, and goes by content and not by
// pointers, so it also finds overlapping batches, and whatever a crash left that nothing points to.
//
// A pass can miss what is stored while it runs, or later. So whoever stores something reads the head afterwards, and
// calls `askToErase` if a purge may concern it.
import pMap from 'p-map';
import type { HasTime } from '../../common/deadline.ts';
import type { Condition, Table } from '../../store/table.ts';
import { headKey, readHead, type Head } from '../model/head.ts';
import { maskOf } from '../model/mask.ts';
import { askToErase, needsErasing } from '../model/purges.ts';
import { replacementsPartition } from '../model/replacements.ts';
import { PLACES, type Eraser, type Erasure } from './erase-places.ts';

/** How far a pass has come. It is stored in the head, as JSON. */
interface ErasePass {
  /** The purges that have been erased once it ends. */
  erases: number;
  /** The padded version at which it starts in each place. */
  from: string;
  /** The position in `PLACES`, and the last name that is done there. */
  place: number;
  after?: string;
  /** Keeps a slow worker from taking a later pass for its own. */
  nonce: string;
}

/** The lowest padded version, from which a pass covers everything. */
const EVERYTHING = '0';
const AT_ONCE = 8;
const SAVE_EVERY = 400;

/** Goes on erasing until the time is up. Each call makes some progress. */
export async function eraseStream(table: Table, first: Head, hasTime: HasTime): Promise<void> {
  let head: Head | undefined = first;
  // A worker that crashed may have erased something, and not said so.
  let hasErased = first.erasing !== undefined;
  for (let isFirst = true; head !== undefined && needsErasing(head); isFirst = false) {
    const seen: Head = head;
    const pass = await openPass(table, seen);
    if (pass === undefined) return;
    const eraser: Eraser = { table, head: seen, mask: await maskOf(table, seen.id), hasErased };
    try {
      if (!(await runPass(eraser, pass, hasTime))) return;
    } finally {
      head = await checkAfterWriting(table, seen);
    }
    hasErased = false;
    // What waits for its parts is asked for again and again, so only a new purge is sure of another pass now.
    if (!hasTime() || (!isFirst && head?.erased === head?.id.purged)) return;
  }
}

/**
 * Call this after writing pages or replacements with the mask of `seen`. If a purge has come since, its pass may be
 * past them. If the stream was discarded, nothing else would delete them. Returns the head as it is now.
 */
export async function checkAfterWriting(table: Table, seen: Head): Promise<Head | undefined> {
  const head = await readHead(table, seen.id);
  if (head === undefined) await table.deleteAll({ pk: replacementsPartition(seen.id) });
  else if (head.id.purged !== seen.id.purged) await askToErase(table, head, EVERYTHING);
  return head;
}

/** Returns the pass that is under way, or else starts one. It gives undefined if the head has changed meanwhile. */
async function openPass(table: Table, { id, erased, eraseFrom, erasing }: Head): Promise<ErasePass | undefined> {
  if (erasing !== undefined) return JSON.parse(erasing) as ErasePass;
  const erases = id.purged ?? 0;
  const from = erases > erased ? EVERYTHING : (eraseFrom ?? EVERYTHING);
  const pass = { erases, from, place: 0, nonce: crypto.randomUUID().slice(-12) };
  const asked: Condition = eraseFrom === undefined ? { absent: 'eraseFrom' } : { equals: ['eraseFrom', eraseFrom] };
  const started = await table.update(
    headKey(id),
    { set: { erasing: JSON.stringify(pass), eraseFrom: undefined } },
    { all: [{ absent: 'erasing' }, { equals: ['purged', erases] }, asked] },
  );
  return started && pass;
}

/** Returns false if time ran out, or if another worker is further on. */
async function runPass(eraser: Eraser, start: ErasePass, hasTime: HasTime): Promise<boolean> {
  const { table, head } = eraser;
  let saved = start;
  const save = async (next: ErasePass | undefined): Promise<boolean> => {
    const set = next === undefined ? { erasing: undefined, erased: start.erases } : { erasing: JSON.stringify(next) };
    const item = await table.update(headKey(head.id), { set }, { equals: ['erasing', JSON.stringify(saved)] });
    saved = next ?? saved;
    return item !== undefined;
  };
  let groups = 0;
  for (const [place, find] of [...PLACES.entries()].slice(start.place)) {
    const after = place === start.place ? start.after : undefined;
    for await (const group of inGroups(find(eraser, after ?? start.from), after)) {
      await pMap(group, ({ erase }) => erase(), { concurrency: AT_ONCE, stopOnError: false }).catch(firstError);
      const isLate = !hasTime();
      if (!isLate && ++groups % SAVE_EVERY !== 0) continue;
      if (!(await save({ ...start, place, after: group.at(-1)?.name })) || isLate) return false;
    }
  }
  if (eraser.hasErased || start.from === EVERYTHING) await table.dropOldBytes?.();
  return save(undefined);
}

async function* inGroups(erasures: AsyncIterable<Erasure>, after: string = ''): AsyncGenerator<Erasure[]> {
  const group: Erasure[] = [];
  for await (const erasure of erasures)
    if (erasure.name > after && group.push(erasure) === AT_ONCE) yield group.splice(0);
  if (group.length > 0) yield group;
}

function firstError(error: unknown): never {
  throw error instanceof AggregateError ? error.errors[0] : error;
}
