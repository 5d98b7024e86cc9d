// What has been told already. A survey compares the present state with it, so a change of state is told once however
// often it is seen, and one that a crash hid is found by the next survey.
import { postNotices, type EventNotice } from '../notices/notices.ts';
import type { Receiver } from '../notices/receivers.ts';
import { deleteDoc, writeDoc, type Doc } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import type { Key } from '../store/table.ts';

export interface Told<State> {
  state?: State | undefined;
  /** These are stored with the state that they tell of, and are removed once they have been posted. */
  unposted?: EventNotice[] | undefined;
}

/** Rollouts belong to no one cluster, and are kept under `*`. */
export function toldPartition(cluster: string): string {
  return `told#${cluster}`;
}

/** Moves to `state` and posts the notices. Of two workers that saw the same change, only the first does so. */
export async function tell<State>(
  services: Services,
  receivers: readonly Receiver[],
  { key, seen }: { key: Key; seen: Doc<Told<State>> | undefined },
  state: State | undefined,
  notices: readonly EventNotice[] = [],
): Promise<void> {
  const { table } = services;
  const unposted = [...(seen?.value.unposted ?? []), ...notices];
  let doc = seen;
  if (unposted.length > 0) {
    doc = await writeDoc<Told<State>>(table, key, { state, unposted }, seen);
    if (doc === undefined) return;
    await postNotices(services, receivers, unposted);
  } else if (JSON.stringify(state) === JSON.stringify(seen?.value.state)) return;
  if (state !== undefined) await writeDoc<Told<State>>(table, key, { state }, doc);
  else if (doc !== undefined) await deleteDoc(table, doc);
}
