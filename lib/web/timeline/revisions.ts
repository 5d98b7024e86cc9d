// Finds the revisions that belong on a cluster's time axis.
import { useQueries } from '@tanstack/preact-query';
import { useMemo } from 'preact/hooks';
import { StatusError } from '../../common/errors.ts';
import type { RevisionInfo, RevisionPage } from '../../contract/bundles.ts';
import type { ObjectChange } from '../../contract/changes.ts';
import type { FleetStatus } from '../../contract/status.ts';
import { cache, get, urlOf, useGet } from '../api.ts';
import { localTime } from '../format.ts';
import type { TimeRange } from './range.ts';
import { spanOf } from './words.ts';

/** Each takes a request. The revisions of further bundles are marked only if a change in view carried them out. */
const MOST_BUNDLES = 20;

export interface RevisionMark {
  bundle: string;
  number: number;
  time: number;
  description: string;
}

function madeMark({ bundle, number, createdAt, author, message, restores }: RevisionInfo): RevisionMark {
  const what = `Revision ${number} of ${bundle}${restores === undefined ? '' : `, a rollback to ${restores}`}`;
  const description = `${what}, made at ${localTime(createdAt)} by ${author}${message ? `: ${message}` : ''}`;
  return { bundle, number, time: createdAt, description };
}

/** A staged rollout can reach a cluster long after its revision was made, and not every token may list revisions. */
function writtenMarks(changes: readonly ObjectChange[]): RevisionMark[] {
  const marks = new Map<string, RevisionMark>();
  for (const change of changes) {
    const { write, time } = change;
    if (write?.cause !== 'revision') continue;
    const { bundle, revision: number } = write;
    const what = `Revision ${number} of ${bundle}`;
    const description = `${what}, written here ${spanOf(change) ?? `at ${localTime(time)}`}`;
    if (!marks.has(what)) marks.set(what, { bundle, number, time, description });
  }
  return [...marks.values()];
}

interface RevisionsRequest {
  cluster: string;
  bundle: string | undefined;
  range: TimeRange;
  changes: readonly ObjectChange[];
}

/** Returns the marks, oldest first, and a warning if some may be missing. */
export function useRevisions({ cluster, bundle: only, range, changes }: RevisionsRequest): {
  marks: RevisionMark[];
  warning?: string;
} {
  const fleet = useGet<FleetStatus>(urlOf(['bundles'], { cluster }));
  const revised = (fleet.data?.bundles ?? [])
    .filter(({ bundle, createdAt }) => createdAt >= range.from && (only ?? bundle) === bundle)
    .sort((a, b) => a.createdAt - b.createdAt);
  const queries = revised.slice(0, MOST_BUNDLES).map(({ bundle }) => {
    const url = urlOf(['bundles', bundle, 'revisions']);
    return {
      queryKey: ['axis', url],
      queryFn: ({ signal }: { signal: AbortSignal }) => get<RevisionPage>(url, signal),
    };
  });
  const lists = useQueries({ queries }, cache);
  const made = lists
    .flatMap(({ data }) => data?.revisions ?? [])
    .filter(({ createdAt }) => range.from <= createdAt && createdAt <= range.to)
    .map(madeMark);
  const known = new Set(made.map(({ bundle, number }) => `${bundle} ${number}`));
  const written = useMemo(() => writtenMarks(changes), [changes]);
  const marks = [...made, ...written.filter(({ bundle, number }) => !known.has(`${bundle} ${number}`))];
  const failure = lists.find(({ error }) => error && !(error instanceof StatusError && error.code === 403))?.error;
  const cut = lists.find(
    ({ data }) => data?.next !== undefined && data.revisions.every(({ createdAt }) => createdAt >= range.from),
  )?.data?.revisions;
  const cause =
    failure?.message ??
    (revised.length > MOST_BUNDLES ? `over ${MOST_BUNDLES} bundles have new ones` : fleet.error) ??
    (cut && `only the newest ${cut.length} of ${cut[0]?.bundle ?? 'a bundle'} were read`);
  return { marks: marks.sort((a, b) => a.time - b.time), warning: cause && `the axis may lack revisions: ${cause}` };
}
