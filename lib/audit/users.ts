// Joins history with the audit log. Nothing of the answer is stored, since an audit event may come at any time.
import { LRUCache } from 'lru-cache';
import { HOUR } from '../common/time.ts';
import { CATCH_UP, type ChangeUser } from '../contract/changes.ts';
import type { Period } from '../history/model/clock-faults.ts';
import { longDisconnects } from '../history/model/disconnects.ts';
import { changeAt } from '../history/model/log.ts';
import type { Stream } from '../history/model/streams.ts';
import { openView } from '../history/read/view.ts';
import { textIn, type JsonObject } from '../kube/json.ts';
import { splitObjectKey } from '../kube/resource.ts';
import { versionBefore, type Version } from '../kube/version.ts';
import type { Table } from '../store/table.ts';
import { objectOf, type Entry } from '../wire/entries.ts';
import type { ApiResource } from '../wire/messages.ts';
import { userOf } from './join.ts';
import { AuditLog, type AuditMinute } from './minutes.ts';
import { factsOf, isTerminating, latestSecondOf } from './seen.ts';

interface RecordedState {
  entry: Entry;
  apiResource: ApiResource;
}

/** One write in a stream's log. A state is absent if the object did not exist. */
export interface RecordedWrite {
  stream: Stream;
  key: string;
  version: Version;
  time: number;
  before?: RecordedState;
  after?: RecordedState;
}

/** How many versions of a terminating object are searched for the one that began its deletion. */
const MAX_STEPS_BACK = 30;

/** An instance caches what it reads, so it must serve only one request. */
export class UserFinder {
  readonly #table: Table;
  readonly #log: AuditLog;
  /** Who asked for the deletion of each uid. A timeline has usually just passed that change. */
  readonly #deleters = new LRUCache<string, { user: ChangeUser | undefined }>({ max: 5000 });
  readonly #disconnects = new LRUCache<string, Period[]>({ max: 1000 });

  constructor(table: Table, cluster: string) {
    this.#table = table;
    this.#log = new AuditLog(table, cluster);
  }

  hasSource(): Promise<boolean> {
    return this.#log.exists();
  }

  async ofVersion(stream: Stream, key: string, version: Version): Promise<ChangeUser | undefined> {
    const write = (await this.hasSource()) ? await this.#writeAt(stream, key, version) : undefined;
    return write && this.of(write);
  }

  async of(write: RecordedWrite): Promise<ChangeUser | undefined> {
    if (!(await this.hasSource())) return undefined;
    const [was, is] = [objectIn(write.before), objectIn(write.after)];
    // The deletion is that of whoever asked for it, and not of the kubelet or controller that let it finish.
    if (is === undefined && isTerminating(was)) return this.#deleterOf(write);
    const user = await this.#join(write, was, is);
    if (isTerminating(is) && !isTerminating(was)) this.#deleters.set(deletionId(write, is), { user });
    return user;
  }

  async #deleterOf(deletion: RecordedWrite): Promise<ChangeUser | undefined> {
    const known = this.#deleters.get(deletionId(deletion, objectIn(deletion.before)));
    if (known !== undefined) return known.user;
    let write: RecordedWrite | undefined = deletion;
    for (let step = 0; step < MAX_STEPS_BACK && write?.before !== undefined; step++) {
      if (!isTerminating(objectIn(write.before))) return this.of(write);
      write = await this.#writeAt(write.stream, write.key, write.before.entry.version);
    }
    return undefined;
  }

  async #join(
    { stream, key, version, time, before, after }: RecordedWrite,
    was: JsonObject | undefined,
    is: JsonObject | undefined,
  ): Promise<ChangeUser | undefined> {
    const facts = factsOf(was, is);
    const { namespace, name } = splitObjectKey(key);
    const minutes = await this.#log.around(stream.id.epoch, facts.dated?.second ?? time);
    const writes = minutes.flatMap((minute) => minute.to(stream.id.resource, namespace, name));
    if (writes.length === 0) return undefined;

    const skew = await skewIn(minutes);
    const needsTime = before !== undefined && writes.some((write) => write.version === undefined);
    const earlier = needsTime ? await this.#timeOf(stream, before.entry) : undefined;
    const second = was === undefined ? 0 : latestSecondOf(was);
    const previous = before && {
      version: before.entry.version,
      second,
      // A version from a baseline has no time, but is no older than the last date in it.
      seenAt: earlier === undefined ? second : earlier - skew,
    };
    const labels = (before ?? after)?.entry.labels ?? {};
    const seenAt = time - skew;
    const outage = facts.dated === undefined ? await this.#outageBefore(stream, time) : undefined;
    const resumedAt = outage && outage.to - skew;
    return userOf({ ...facts, labels, version, seenAt, seenBy: Math.max(time, seenAt), resumedAt, previous }, writes);
  }

  async #outageBefore({ id }: Stream, time: number): Promise<Period | undefined> {
    const hour = time - (time % HOUR);
    const key = `${id.epoch} ${id.resource} ${hour}`;
    const periods =
      this.#disconnects.get(key) ?? (await longDisconnects(this.#table, id, hour - CATCH_UP, hour + HOUR));
    this.#disconnects.set(key, periods);
    return periods.findLast(({ from, to }) => from <= time && time <= to + CATCH_UP);
  }

  /** An entry from the log has its time, and one from a snapshot does not. */
  async #timeOf({ id }: Stream, entry: Entry & { time?: number }): Promise<number | undefined> {
    return entry.time ?? (await changeAt(this.#table, id, entry.key, entry.version))?.time;
  }

  /** Undefined unless the log has the write itself: it may have expired, or lie in a gap. */
  async #writeAt(stream: Stream, key: string, version: Version): Promise<RecordedWrite | undefined> {
    const change = await changeAt(this.#table, stream.id, key, version);
    const opened = change && (await openView(this.#table, stream, versionBefore(version)));
    if (change === undefined || opened?.kind !== 'view') return undefined;
    const { apiResource } = opened.view;
    const entry = change.type === 'ADDED' ? undefined : await opened.view.get(key);
    const after = change.type === 'DELETED' ? undefined : { entry: change, apiResource };
    return { stream, key, version, time: change.time, before: entry && { entry, apiResource }, after };
  }
}

function objectIn(state: RecordedState | undefined): JsonObject | undefined {
  return state && objectOf(state.entry, state.apiResource);
}

function deletionId({ stream }: RecordedWrite, object: JsonObject | undefined): string {
  return `${stream.id.epoch} ${textIn(object, 'metadata', 'uid')}`;
}

async function skewIn(minutes: readonly AuditMinute[]): Promise<number> {
  for (const minute of minutes) {
    const skew = await minute.skew();
    if (skew !== undefined) return skew;
  }
  return 0;
}
