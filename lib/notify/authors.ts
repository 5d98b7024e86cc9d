// Finds out who wrote a drift, from history and the audit log.
import { UserFinder } from '../audit/users.ts';
import { describe } from '../changes/describe.ts';
import { loadEpochs, type LoadedEpoch } from '../changes/epochs.ts';
import { objectHistory } from '../changes/object-history.ts';
import { overlap } from '../changes/undone.ts';
import { SECOND } from '../common/time.ts';
import { isSameUser, type ChangeUser, type FieldChange } from '../contract/changes.ts';
import type { NotifiedEvent } from '../contract/notify.ts';
import { FIELD_MANAGER } from '../kube/annotations.ts';
import { apiVersionOf, objectKey, resourceId } from '../kube/resource.ts';
import { isBefore } from '../kube/version.ts';
import { kindId } from '../manifests/manifests.ts';
import type { EventNotice } from '../notices/notices.ts';
import { valuelessPaths } from '../notices/paths.ts';
import { isTransient } from '../store/errors.ts';
import type { Services } from '../store/services.ts';
import type { Table } from '../store/table.ts';

/** By default an API server sends its audit events within 30 s. */
const AUDIT_WAIT = 35 * SECOND;
/** A check can find a drift before history has it. */
const HISTORY_WAIT = 3 * SECOND;
const MAX_STEPS_BACK = 30;

interface DriftAuthors extends Pick<NotifiedEvent, 'managers' | 'users'> {
  /** More may be known until this long after the event. */
  worthWaiting?: number | undefined;
}

/** The events with their authors, or `wait` if a name may still come. Only the oldest notice's wait counts. */
export async function withAuthors(
  { table, now }: Services,
  notices: readonly EventNotice[],
): Promise<NotifiedEvent[] | 'wait'> {
  const age = Math.abs(now() - Math.min(...notices.map(({ at }) => at)));
  const clusters = new Map<string, { epochs: Promise<LoadedEpoch[]>; users: UserFinder }>();
  const events: NotifiedEvent[] = [];
  for (const notice of notices) {
    const { cluster } = notice.event;
    let found: DriftAuthors = {};
    if (notice.seenAt !== undefined && cluster !== undefined) {
      const known = clusters.get(cluster) ?? {
        epochs: loadEpochs(table, cluster, notice.at, Infinity),
        users: new UserFinder(table, cluster),
      };
      clusters.set(cluster, known);
      // History may be gone, as when the cluster was removed. The event is told all the same.
      found = await known.epochs
        .then((epochs) => authorsOf(table, epochs, known.users, notice))
        .catch((error: unknown) => (isTransient(error) ? Promise.reject(error) : {}));
    }
    const { worthWaiting = 0, ...authors } = found;
    if (age < worthWaiting) return 'wait';
    events.push({ ...notice.event, ...authors });
  }
  return events;
}

/** Walks back from the drifted version, and takes the last write to each field. Later writes may be a controller's. */
async function authorsOf(
  table: Table,
  epochs: readonly LoadedEpoch[],
  finder: UserFinder,
  { event: { object, fields = [], deleted }, seenAt }: EventNotice,
): Promise<DriftAuthors> {
  const epoch = epochs.find((one) => one.epoch.epoch === seenAt?.epoch);
  if (object === undefined || seenAt === undefined || epoch === undefined) return {};
  const stream = epoch.streams.find(
    ({ apiResource }) => kindId({ apiVersion: apiVersionOf(apiResource), kind: apiResource.kind }) === kindId(object),
  );
  if (stream === undefined) return {};
  if (isBefore(stream.watermark, seenAt.version)) return { worthWaiting: HISTORY_WAIT };

  const key = objectKey(object.namespace, object.name);
  // This key sorts after all that happened at the version.
  const from = { time: 0, ...seenAt, resource: '', key: '~' };
  const managers = new Set<string>();
  const users: (ChangeUser | undefined)[] = [];
  let [open, steps] = [fields, 0];
  // `ports[*]` does not say which element drifted, so the last write to the list counts only if it has no rival.
  const vague = fields.filter((field) => field.includes('[*]'));
  // Otherwise a drift that the walk cannot recognize would be put down to whoever created the object.
  const canCompare = fields.length > 0 && object.apiVersion === apiVersionOf(stream.apiResource);
  for await (const { item } of objectHistory(table, [epoch], resourceId(stream.apiResource), () => key, from)) {
    if (item === undefined) continue;
    if (item.type !== 'transition' || ++steps > MAX_STEPS_BACK) break;
    const change = describe(item, []);
    const isWhole = change !== undefined && change.action !== 'modified';
    if (change?.action === 'existing' || Boolean(deleted) !== (change?.action === 'deleted')) break;
    if (isWhole && !deleted && (!canCompare || open.length === 0)) break;
    const among = (some: readonly string[]): FieldChange[] =>
      (change?.fields ?? []).filter(({ path }) => some.some((field) => overlaps(field, path)));
    const touched = among([...open, ...vague]);
    // This may be the drift, so an earlier writer must not be blamed.
    if (change?.purged && touched.length === 0) break;
    if (change === undefined || (!isWhole && touched.length === 0)) continue;
    const named = touched.flatMap(({ manager }) => manager ?? []);
    const writers = named.length > 0 ? named : change.managers;
    if (writers.includes(FIELD_MANAGER)) break;
    // A change in a gap may combine the writes of several users.
    const user = change.inGap ? undefined : await finder.of(item);
    const isKnown = writers.every((one) => managers.has(one)) && users.some((one) => isSameUser(one, user));
    if (!isKnown && among(vague.filter((field) => !open.includes(field))).length > 0) return {};
    for (const writer of writers) managers.add(writer);
    if (!change.inGap) users.push(user);
    open = open.filter((field) => !touched.some(({ path }) => overlaps(field, path)));
    if (isWhole || open.length + vague.length === 0) break;
  }
  const named = users
    .filter((user) => user !== undefined)
    .filter((user, i, all) => all.findLastIndex((one) => isSameUser(one, user)) === i);
  return {
    ...(managers.size > 0 && { managers: [...managers] }),
    ...(named.length > 0 && { users: named }),
    worthWaiting: users.includes(undefined) && (await finder.hasSource()) ? AUDIT_WAIT : undefined,
  };
}

/** An index names another element once a list shifts, so it ends a path. */
function overlaps(field: string, changed: string): boolean {
  const [a = '', b = ''] = [field, valuelessPaths(changed)[0] ?? ''].map((path) => path.replace(/\[(\d+|\*)\].*/, ''));
  return overlap(a, b);
}
