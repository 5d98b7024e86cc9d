import { formatDuration } from '../../common/time.ts';
import type { JobReply, StartedJob } from '../../contract/jobs.ts';
import { route, type ApiClient } from '../api-client.ts';

export type JobOutcome<T> = { result: T } | { error: string };

/** Polls a job until it ends. The server holds each request for a while (a long poll), so the loop does not sleep. */
export async function awaitResult<T>(
  api: ApiClient,
  { cluster, id }: StartedJob,
  timeout: number,
): Promise<JobOutcome<T>> {
  for (const end = Date.now() + timeout; Date.now() < end;) {
    const reply = await api.get<JobReply<T>>(route`/v1/clusters/${cluster}/jobs/${id}`);
    if (reply.state !== 'running') return reply.state === 'done' ? { result: reply.result } : { error: reply.error };
  }
  return { error: `there was no answer within ${formatDuration(timeout)}` };
}
