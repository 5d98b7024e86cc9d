// Runs the jobs that `--dry-run` runs. A result is never cached or refreshed: it is what the user agrees to.
import pMap from 'p-map';
import { useEffect, useState } from 'preact/hooks';
import { messageOf } from '../../common/errors.ts';
import { formatDuration, MINUTE, SECOND } from '../../common/time.ts';
import type { DiffResult } from '../../contract/diff.ts';
import type { JobReply, StartedJob } from '../../contract/jobs.ts';
import { get, urlOf, type Fetched } from '../api.ts';

export type DryRun = { place: string } & ({ result: DiffResult } | { error: string });

const WAIT_FOR_ONE = 30 * SECOND;
const WAIT_FOR_ALL = 2 * MINUTE;
/** A browser opens six connections to a host, and the page's refreshes need some. */
const CONCURRENCY = 4;

export async function awaitDryRuns(jobs: readonly StartedJob[], signal: AbortSignal): Promise<DryRun[]> {
  const endOfAll = performance.now() + WAIT_FOR_ALL;
  const hasOneBundle = jobs.every(({ bundle }) => bundle === jobs[0]?.bundle);
  const finish = async ({ cluster, bundle, id }: StartedJob): Promise<DryRun> => {
    const place = hasOneBundle ? cluster : `${bundle} in ${cluster}`;
    // The server holds each request for a few seconds, so this loop does not sleep.
    for (const end = Math.min(endOfAll, performance.now() + WAIT_FOR_ONE); performance.now() < end;) {
      const reply = await get<JobReply<DiffResult>>(urlOf(['clusters', cluster, 'jobs', id]), signal);
      if (reply.state !== 'running') return { place, ...reply };
    }
    return { place, error: `there was no answer within ${formatDuration(WAIT_FOR_ONE)}` };
  };
  return pMap(jobs, finish, { concurrency: CONCURRENCY });
}

/** Loads once for the life of the component, and again only when the user asks after a failure. */
export function useOnce<T>(load: (signal: AbortSignal) => Promise<T>): Fetched<T> {
  const [state, setState] = useState<{ data?: T; error?: string }>({});
  const [attempt, setAttempt] = useState(0);
  useEffect(() => {
    const unmounted = new AbortController();
    load(unmounted.signal).then(
      (data) => setState({ data }),
      (error: unknown) => setState({ error: messageOf(error) }),
    );
    return () => unmounted.abort();
  }, [attempt]);
  const reload = (): void => {
    setState({});
    setAttempt(attempt + 1);
  };
  return { ...state, isBusy: Object.keys(state).length === 0, reload };
}
