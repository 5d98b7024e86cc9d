// Says who made each change of a timeline, marks Tidemark's own writes, and ties each repair to the drift that it undid.
import { LRUCache } from 'lru-cache';
import { UserFinder } from '../audit/users.ts';
import { DAY } from '../common/time.ts';
import type { ObjectChange } from '../contract/changes.ts';
import type { WriteRecord } from '../contract/status.ts';
import { writesOn } from '../inventory/writes.ts';
import { FIELD_MANAGER } from '../kube/annotations.ts';
import { compareVersions, isBefore, type Version } from '../kube/version.ts';
import { kindId, objectId } from '../manifests/manifests.ts';
import type { Table } from '../store/table.ts';
import { whoDrifted } from './drifted-by.ts';
import type { LoadedEpoch } from './epochs.ts';
import type { Transition } from './steps.ts';
import { undoneBy } from './undone.ts';

/** One query usually finds all of a day's writes to a kind. Above this limit, each object is queried separately. */
const MAX_WRITES_READ = 2000;

/** `complete` is false if there were more than MAX_WRITES_READ. */
interface Writes {
  byObject: Map<string, WriteRecord[]>;
  complete: boolean;
}

export type RevisionOrigin = Pick<NonNullable<ObjectChange['write']>, 'git' | 'revisionDeleted'>;
export type CommitLookup = (bundle: string, revision: number) => Promise<RevisionOrigin | undefined>;

/** An instance caches what it reads, so it must serve only one request. */
export class WriteMarker {
  readonly #table: Table;
  readonly #epochs: readonly LoadedEpoch[];
  readonly #oneObject: boolean;
  readonly #commitOf: CommitLookup;
  readonly #writes = new LRUCache<string, Writes>({ max: 500 });
  readonly #undone = new LRUCache<string, Version[]>({ max: 1000 });
  #users: UserFinder | undefined;

  constructor(table: Table, epochs: readonly LoadedEpoch[], oneObject: boolean, commitOf: CommitLookup) {
    this.#table = table;
    this.#epochs = epochs;
    this.#oneObject = oneObject;
    this.#commitOf = commitOf;
  }

  async mark(change: ObjectChange, transition: Transition): Promise<ObjectChange> {
    if (transition.summarises === 'range' || change.action === 'existing') return change;
    const users = (this.#users ??= new UserFinder(this.#table, transition.stream.id.cluster));
    // A change in a gap may combine the writes of several users.
    const user = change.inGap ? undefined : await users.of(transition);
    return this.#markOwn(user === undefined ? change : { ...change, user }, transition, users);
  }

  async #markOwn(change: ObjectChange, transition: Transition, users: UserFinder): Promise<ObjectChange> {
    const version = transition.after?.entry.version ?? transition.version;
    const write = (await this.#writesNear(change, transition)).find(
      ({ writtenVersion }) => !isBefore(writtenVersion, version),
    );
    if (write === undefined) return change;
    const { cause, bundle, revision, writtenVersion, at } = write;
    const undone = cause === 'repair' ? await this.#undoneBy(write, transition) : [];
    if (writtenVersion === version && transition.after !== undefined) {
      // A change in a gap may combine several writes, so it is not attributed to Tidemark's, which was only the last.
      if (change.inGap) return change;
      const origin = cause === 'revision' ? await this.#commitOf(bundle, revision) : undefined;
      const [undoes] = undone;
      const driftedBy =
        cause === 'repair' ? await whoDrifted(this.#table, users, transition, write, undone) : undefined;
      return { ...change, managers: [FIELD_MANAGER], write: { cause, bundle, revision, undoes, driftedBy, ...origin } };
    }
    const wasRecreated = change.action === 'deleted' && cause === 'repair' && write.action === 'create';
    if (!wasRecreated && !undone.includes(version)) return change;
    return { ...change, drift: { bundle, repairedVersion: writtenVersion, repairedAt: at } };
  }

  async #undoneBy(
    { action, driftedVersion, writtenVersion }: WriteRecord,
    { stream, key }: Transition,
  ): Promise<Version[]> {
    if (action === 'create') return driftedVersion === undefined ? [] : [driftedVersion];
    const id = `${stream.id.epoch} ${stream.id.resource} ${key} ${writtenVersion}`;
    const undone = this.#undone.get(id) ?? (await undoneBy(this.#table, stream, key, writtenVersion));
    this.#undone.set(id, undone);
    return undone;
  }

  /** Tidemark's writes to the object in the change's epoch, from the day before it to the day after, oldest first. */
  async #writesNear(change: ObjectChange, { stream }: Transition): Promise<WriteRecord[]> {
    const id = objectId(change);
    const found = await Promise.all(
      [-DAY, 0, DAY].map(async (offset) => {
        const read = (prefix: string): Promise<Writes> => this.#read(stream.id.cluster, change.time + offset, prefix);
        const ofKind = this.#oneObject ? undefined : await read(`${kindId(change)}#`);
        return (ofKind?.complete ? ofKind : await read(`${id}#`)).byObject.get(id) ?? [];
      }),
    );
    const loaded = this.#epochs.find(({ epoch }) => epoch.epoch === change.epoch);
    return found
      .flat()
      .filter(({ at }) => loaded !== undefined && loaded.epoch.startedAt <= at && at < loaded.endedAt)
      .sort((a, b) => compareVersions(a.writtenVersion, b.writtenVersion));
  }

  async #read(cluster: string, time: number, prefix: string): Promise<Writes> {
    const name = `${Math.floor(time / DAY)} ${prefix}`;
    const known = this.#writes.get(name);
    if (known !== undefined) return known;
    const writes: Writes = { byObject: new Map(), complete: true };
    let count = 0;
    for await (const [id, write] of writesOn(this.#table, cluster, time, prefix)) {
      writes.complete = ++count <= MAX_WRITES_READ;
      if (!writes.complete) break;
      writes.byObject.set(id, [...(writes.byObject.get(id) ?? []), write]);
    }
    this.#writes.set(name, writes);
    return writes;
  }
}
