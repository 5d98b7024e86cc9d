// lib/notices holds who wants to be told of what, and what waits to be told. It is all that a repair needs of
// notifications: lib/notify finds the other changes of state, and delivers. It imports work, store and the pure folders.
import { collect } from '../common/streams.ts';
import type { ReceiverInfo, Topic } from '../contract/notify.ts';
import { queryDocs, readDoc } from '../store/documents.ts';
import type { Key, Table } from '../store/table.ts';

export interface Receiver extends ReceiverInfo {
  /** Random, so that nothing passes from a removed receiver to a new one of the same name. */
  id: string;
  /** Random, and new with each `notify set`. */
  version: string;
  /** The whole URL and the signing secret. */
  sealed: string;
}

/** What an event is about. A list that is left out passes every filter. */
export interface Concern {
  clusters?: readonly string[] | undefined;
  bundles?: readonly string[] | undefined;
}

const PARTITION = 'receivers';

export function receiverKey(name: string): Key {
  return { pk: PARTITION, sk: name };
}

export async function findReceiver(table: Table, name: string): Promise<Receiver | undefined> {
  return (await readDoc<Receiver>(table, receiverKey(name)))?.value;
}

export async function listReceivers(table: Table): Promise<Receiver[]> {
  return (await collect(queryDocs<Receiver>(table, { pk: PARTITION }))).map(({ value }) => value);
}

export function wants(receiver: Receiver, topic: Topic, concern: Concern = {}): boolean {
  const passes = (filter: 'clusters' | 'bundles'): boolean =>
    receiver[filter]?.some((name) => concern[filter]?.includes(name) ?? true) ?? true;
  return receiver.on.includes(topic) && passes('clusters') && passes('bundles');
}
