// Chooses, among the audited writes to one object, the one that made a change. It is a pure function.
//
// The log does not say whether a request changed anything, and any event may be missing. So there are two steps:
// find every request that could have made the change, and, if they are all one user's, test one of them against what
// the change itself shows. Finding no other candidate is never enough.
//
//   Version 12 has a managedFields entry of 03:00:00, and the forwarder saw it at 03:00:00.210.
//
//   ann 00.200–00.208 → 12    bob 01.300–01.304 → 12    ann, exact: bob began after 12 had been returned
//   ann's event is missing    bob 01.300–01.304 → 12    nobody: 12 was there before bob began
//   ann 00.200–00.208 → 12    bob 00.203–00.209 → 12    nobody: either could have been first
//   ann 00.200–00.208 → ?     bob 01.300–01.304 → ?     ann, likely: no other request ran in that second
//   ann 00.200–00.208 → ?     bob 00.100–00.104 → ?     nobody
import { SECOND } from '../common/time.ts';
import type { ChangeUser } from '../contract/changes.ts';
import { matchesLabels, parseLabelSelector } from '../kube/labels.ts';
import { isBefore, type Version } from '../kube/version.ts';
import type { AuditedWrite } from './events.ts';

/** What history shows of one write. Times are by the API server's clock, as far as that is known. */
export interface SeenChange {
  /** `terminating` is what a deletion does short of removing the object, such as setting its deletionTimestamp. */
  action: 'created' | 'modified' | 'terminating' | 'deleted';
  uid: string | undefined;
  labels: Record<string, string>;
  version: Version;
  /** When the forwarder saw it. `seenBy` is later if the forwarder's clock was corrected, perhaps wrongly. */
  seenAt: number;
  seenBy: number;
  /** The watch had just resumed after an outage, so the change can be far older than any request until then. */
  resumedAt?: number | undefined;
  /** The second that the API server wrote into the object, and for whom. Scaling or removing a field leaves none. */
  dated?: { second: number; managers?: string[] };
  /** The version before. `second` is the latest that the API server had written into it. */
  previous?: { version: Version; seenAt: number; second: number };
}

/** A watch event is usually seen within milliseconds. A request that ended longer ago does not match by time alone. */
export const WATCH_LAG = 750;
const MAX_LAG = 5 * SECOND;

export function userOf(change: SeenChange, writes: readonly AuditedWrite[]): ChangeUser | undefined {
  const verb = VERB_OF[change.action];
  const related = writes.filter(
    (write) => write.verb === verb && (write.uid ?? change.uid) === change.uid && selects(write, change),
  );
  return change.action === 'deleted' ? whoDeleted(change, related) : whoWrote(change, related);
}

const VERB_OF = { created: 'create', modified: 'update', terminating: 'delete', deleted: 'delete' } as const;

/** A create, or a PUT that returned another version than it required, cannot have been a no-op. */
export function isProven({ verb, version, basedOn }: AuditedWrite): boolean {
  return version !== undefined && (verb === 'create' || (basedOn !== undefined && basedOn !== version));
}

function whoWrote(change: SeenChange, writes: readonly AuditedWrite[]): ChangeUser | undefined {
  const { action, version, previous } = change;
  const onPrevious = writes.filter(
    ({ verb, basedOn }) => verb !== 'update' || (basedOn ?? previous?.version) === previous?.version,
  );
  const returned = onPrevious.filter((write) => write.version === version);
  const proven = returned.filter(isProven);
  if (proven.length > 0) return soleUser(proven, 'exact');

  // A pod with no grace period is marked and removed by one request, which returns the later version.
  const versionless = onPrevious.filter(
    (write) => write.version === undefined || (action === 'terminating' && isBefore(version, write.version)),
  );
  const existedAt = returned.reduce((time, { end }) => Math.min(time, end), Infinity);
  const candidates = [...returned, ...versionless.filter((write) => couldHaveMade(write, change))].filter(
    ({ start }) => start <= existedAt,
  );
  const fitting = candidates.filter(
    (write) => agreesWith(write, change) && (write.version === version || matchesByTime(write, change)),
  );
  if (fitting.length === 0) return undefined;
  const isTimed = !isClockBehind(change) && (change.dated !== undefined || fitting.some((w) => isPrompt(w, change)));
  const hasVersion = fitting.some((write) => write.version === version || write.basedOn !== undefined);
  return soleUser(candidates, isTimed && hasVersion ? 'exact' : 'likely');
}

/** Once an object is gone, no request can delete its uid. So of those that did, all but the last were dry runs. */
function whoDeleted(change: SeenChange, writes: readonly AuditedWrite[]): ChangeUser | undefined {
  const ofUid = writes.filter(({ uid }) => uid !== undefined);
  const lastStart = ofUid.reduce((time, { start }) => Math.max(time, start), 0);
  const last = ofUid.filter(({ end }) => end >= lastStart);
  if (last.some(({ mayBeDryRun, unsure }) => !mayBeDryRun && !unsure)) return soleUser(last, 'exact');
  const candidates = [...last, ...writes.filter((write) => write.uid === undefined && couldHaveMade(write, change))];
  const fits = candidates.some((write) => agreesWith(write, change) && matchesByTime(write, change));
  return fits ? soleUser(candidates, 'likely') : undefined;
}

/** This is generous. With no date in the object, the forwarder may have been late by any time since it last saw it. */
function couldHaveMade(write: AuditedWrite, change: SeenChange): boolean {
  if (change.dated !== undefined) return ranIn(write, change.dated.second);
  return write.start <= change.seenBy && (write.start > (change.previous?.seenAt ?? 0) || isPrompt(write, change));
}

/** This is what keeps a no-op from being blamed when the event of the real write is missing. */
function agreesWith(write: AuditedWrite, change: SeenChange): boolean {
  const { dated, seenAt, resumedAt = 0 } = change;
  if (write.unsure) return false;
  if (dated === undefined) return write.start > resumedAt && write.start <= seenAt && write.end >= seenAt - MAX_LAG;
  const isByManager = dated.managers?.includes(write.manager) ?? true;
  return ranIn(write, dated.second) && isByManager && (write.start <= seenAt || isClockBehind(change));
}

/** For a request whose reply was not logged. One that began before the previous version was seen may have made that. */
function matchesByTime(write: AuditedWrite, change: SeenChange): boolean {
  const { action, dated, previous } = change;
  // An eviction does make two versions: it adds a condition, and then marks the pod.
  const isFirstMark = action === 'terminating' && dated !== undefined;
  if (previous !== undefined && write.start <= previous.seenAt && !isFirstMark) return false;
  if (dated === undefined) return isPrompt(write, change) && !isClockBehind(change);
  return write.start >= dated.second || isPrompt(write, change);
}

function ranIn({ start, end }: AuditedWrite, second: number): boolean {
  return start < second + SECOND && end >= second;
}

function isPrompt({ end }: AuditedWrite, { seenAt }: SeenChange): boolean {
  return end >= seenAt - WATCH_LAG;
}

/** The forwarder claims to have seen a version before the API server wrote it. */
function isClockBehind({ dated, seenAt, previous }: SeenChange): boolean {
  return dated === undefined ? previous !== undefined && previous.seenAt < previous.second : seenAt < dated.second;
}

function selects({ selector }: AuditedWrite, { labels }: SeenChange): boolean {
  try {
    return selector === undefined || matchesLabels(parseLabelSelector(selector), labels);
  } catch {
    return false;
  }
}

function soleUser([first, ...others]: AuditedWrite[], certainty: ChangeUser['certainty']): ChangeUser | undefined {
  if (first === undefined) return undefined;
  const { user, impersonatedBy } = first;
  if (others.some((other) => other.user !== user || other.impersonatedBy !== impersonatedBy)) return undefined;
  return { name: user, certainty, ...(impersonatedBy !== undefined && { impersonatedBy }) };
}
