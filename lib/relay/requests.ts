// A relayed request is one item of the table, from when a worker stores it until that worker deletes it:
//
//   stored   →  taken, which sets `claim`  →  answered, which sets `reply`  →  deleted
//
// Taking is a conditional write. So a request runs at most once, however often it is announced and however many
// forwarders hear of it, and never after its worker has withdrawn it. Text past the first part is in further items.
import { randomBytes } from 'node:crypto';
import { collect } from '../common/streams.ts';
import { HOUR } from '../common/time.ts';
import type { Condition, Key, Query, Table } from '../store/table.ts';
import { FORMAT } from '../wire/format.ts';
import { splitSealed, type ReplyPart, type Taken } from '../wire/relay.ts';

type Direction = 'request' | 'reply';

export interface RequestKey {
  cluster: string;
  id: string;
}

export interface RequestState {
  isTaken: boolean;
  /** The whole sealed reply. */
  reply?: string;
  hasParts: boolean;
}

function partitionOf(cluster: string): string {
  return `relay#${cluster}`;
}

function keyOf({ cluster, id }: RequestKey): Key {
  return { pk: partitionOf(cluster), sk: id };
}

function partKey({ cluster, id }: RequestKey, direction: Direction, n: number): Key {
  return { pk: partitionOf(cluster), sk: `${id}#${direction}#${String(n).padStart(3, '0')}` };
}

function timePrefix(time: number): string {
  return String(Math.max(0, Math.floor(time))).padStart(15, '0');
}

export function newRequestId(now: number): string {
  return `${timePrefix(now)}-${randomBytes(12).toString('hex')}`;
}

/** Returns whether the request took more than one item. */
export async function storeRequest(table: Table, key: RequestKey, sealed: string, deadline: number): Promise<boolean> {
  const [request, ...rest] = splitSealed(sealed);
  await table.putMany(rest.map((text, i) => ({ ...partKey(key, 'request', i + 1), format: FORMAT, text })));
  // The SDK repeats a write whose reply was lost. The condition keeps that from wiping out a claim.
  await table.put(
    { ...keyOf(key), format: FORMAT, request, requestParts: rest.length + 1, deadline },
    { absent: 'pk' },
  );
  return rest.length > 0;
}

/** Gives undefined if the request is past its deadline, was withdrawn or answered, or has another claim. */
export async function takeRequest(
  table: Table,
  key: RequestKey,
  claim: string,
  now: number,
): Promise<Taken | undefined> {
  const isFree: Condition = { any: [{ absent: 'claim' }, { equals: ['claim', claim] }] };
  const item = await table.update(keyOf(key), { set: { claim } }, { all: [{ present: 'request' }, isFree] });
  if (item === undefined || Number(item['deadline']) <= now) return undefined;
  const sealed = String(item['request']) + (await laterParts(table, key, 'request', Number(item['requestParts'])));
  return { sealed, timeLeftMs: Number(item['deadline']) - now };
}

/** Returns false if nobody waits for this reply. */
export async function storeReplyPart(table: Table, key: RequestKey, part: ReplyPart): Promise<boolean> {
  const { claim, n, parts, sealed } = part;
  if (n === 0) {
    const set = { request: undefined, reply: sealed, replyParts: parts };
    return (await table.update(keyOf(key), { set }, { equals: ['claim', claim] })) !== undefined;
  }
  if ((await table.get(keyOf(key)))?.['claim'] !== claim) return false;
  return table.put({ ...partKey(key, 'reply', n), format: FORMAT, text: sealed });
}

export async function readRequestState(table: Table, key: RequestKey): Promise<RequestState> {
  const item = await table.get(keyOf(key));
  const isTaken = item?.['claim'] !== undefined;
  if (item?.['reply'] === undefined) return { isTaken, hasParts: false };
  const parts = Number(item['replyParts']);
  const reply = String(item['reply']) + (await laterParts(table, key, 'reply', parts));
  return { isTaken, reply, hasParts: parts > 1 };
}

/** A missing part is not looked for here: without it, the text cannot be decrypted. */
async function laterParts(table: Table, key: RequestKey, direction: Direction, parts: number): Promise<string> {
  if (parts === 1) return '';
  const { pk, sk: from } = partKey(key, direction, 1);
  const items = await collect(table.query({ pk, from, to: partKey(key, direction, parts - 1).sk }));
  return items.map(({ text }) => String(text)).join('');
}

/** Deletes the request, after which no forwarder can take it. */
export async function deleteRequest(table: Table, key: RequestKey, hasParts: boolean): Promise<void> {
  await table.delete(keyOf(key));
  if (hasParts) await table.deleteAll({ pk: partitionOf(key.cluster), prefix: `${key.id}#` });
}

/** Finds what workers that crashed have left behind. Without `now`, it finds every request of the cluster. */
export function abandonedRequests(cluster: string, now?: number): Query {
  return { pk: partitionOf(cluster), to: now === undefined ? undefined : timePrefix(now - HOUR) };
}
