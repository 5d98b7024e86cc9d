import pMap from 'p-map';
import type { UserFinder } from '../audit/users.ts';
import { isSameUser, type ChangeUser } from '../contract/changes.ts';
import type { WriteRecord } from '../contract/status.ts';
import { isBefore, versionBefore, type Version } from '../kube/version.ts';
import type { Table } from '../store/table.ts';
import { lastChangeOf } from './object-history.ts';
import type { Transition } from './steps.ts';
import { undoneBy } from './undone.ts';

/**
 * Who made the drift that a repair undid, or deleted an object that it created again. If it undid several changes, they
 * must all be one user's. `undone` saves a search, if the caller has the result of `undoneBy`.
 */
export async function whoDrifted(
  table: Table,
  users: UserFinder,
  { stream, key }: Pick<Transition, 'stream' | 'key'>,
  { action, writtenVersion }: Pick<WriteRecord, 'action' | 'writtenVersion'>,
  undone?: readonly Version[],
): Promise<ChangeUser | undefined> {
  if (isBefore(stream.logEnd, writtenVersion) || !(await users.hasSource())) return undefined;
  if (action === 'create') {
    const last = await lastChangeOf(table, stream, key, versionBefore(writtenVersion));
    return last === undefined || last.after !== undefined || last.summarises ? undefined : users.of(last);
  }
  const versions = undone ?? (await undoneBy(table, stream, key, writtenVersion));
  const found = await pMap(versions, (version) => users.ofVersion(stream, key, version), { concurrency: 4 });
  if (!found.every((user) => isSameUser(user, found[0]))) return undefined;
  return found.find((user) => user?.certainty === 'likely') ?? found[0];
}
