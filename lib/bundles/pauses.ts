import { collect } from '../common/streams.ts';
import { scopeId, type Pause, type PauseScope } from '../contract/pauses.ts';
import { changeDoc, queryDocs } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import type { Key, Table } from '../store/table.ts';

const PARTITION = 'pauses';

function pauseKey(scope: PauseScope): Key {
  return { pk: PARTITION, sk: scopeId(scope) };
}

/** Returns the pauses that have not expired. `pauseOver` finds the one that applies to a bundle or a cluster. */
export async function readPauses({ table, now }: Pick<Services, 'table' | 'now'>): Promise<Pause[]> {
  const docs = await collect(queryDocs<Pause>(table, { pk: PARTITION }));
  return docs.map(({ value }) => value).filter(({ until }) => until === undefined || until > now());
}

function outlasts(one: Pause, other: Pause): boolean {
  return (one.until ?? Infinity) > (other.until ?? Infinity);
}

/**
 * Finds the pause that stops a bundle's writes to a cluster. Without `bundle`, it finds one that stops all writes to
 * the cluster. If several apply, it returns the one that ends last.
 */
export function pauseOver(pauses: readonly Pause[], cluster: string, bundle?: string): Pause | undefined {
  const over = pauses.filter((pause) => (pause.cluster ?? cluster) === cluster && (pause.bundle ?? bundle) === bundle);
  return over.find((pause) => !over.some((other) => outlasts(other, pause)));
}

/** Stores the pause, unless one with the same scope ends later. Returns whichever of the two is now in force. */
export async function putPause(table: Table, pause: Pause): Promise<Pause> {
  return changeDoc<Pause>(table, pauseKey(pause), (current) => (current && outlasts(current, pause) ? current : pause));
}

export async function removePause(table: Table, scope: PauseScope): Promise<void> {
  await table.delete(pauseKey(scope));
}

export async function removePausesOf(table: Table, cluster: string): Promise<void> {
  await table.deleteAll({ pk: PARTITION, prefix: `${cluster}#` });
}
