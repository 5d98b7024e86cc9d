import type { Desired } from '../bundles/bundles.ts';
import { timedId, timeKey } from '../bundles/contents.ts';
import { HOUR } from '../common/time.ts';
import { backoff, sleep } from '../common/wait.ts';
import { printReadableJson } from '../kube/json.ts';
import type { Typed } from '../manifests/manifests.ts';
import { blobPartition, getBlob, MissingBlob, putBlob } from '../store/blobs.ts';
import { queryDocs, readDoc, writeDoc, type Doc } from '../store/documents.ts';
import type { Services } from '../store/services.ts';
import type { Key, Query, Table } from '../store/table.ts';
import { makeBlob, type BlobRef } from '../wire/blob.ts';
import { queueJob } from './reconcile.ts';

/**
 * The `api` function cannot connect to clusters. When it needs an answer from one, it stores a job with one of these
 * tasks, and the `reconcile` function runs it. No task changes the cluster.
 */
export type Task =
  /** `existing` is the number of the stored revision that `desired` equals, if no new one would be made. */
  | { kind: 'diff'; bundle: string; desired: Desired; existing?: number | undefined }
  /** Finds what a revision would delete. The job's input is the headers of the revision's objects. */
  | { kind: 'prune-plan'; bundle: string; desired: Omit<Desired, 'index'> }
  | { kind: 'verify' }
  /** Fetches the cluster's version and all its APIs, for rendering a chart. */
  | { kind: 'capabilities' }
  /** Fetches the OpenAPI schemas of a group version. */
  | { kind: 'schemas'; group: string; version: string }
  | { kind: 'discover'; kinds: Typed[] };

export interface Job {
  id: string;
  cluster: string;
  task: Task;
  /** JSON that is too large for the job's own item. */
  input?: BlobRef | undefined;
  /** Only the token that asked may read the result. */
  tokenId: string;
  /** `saved` is the partial result of a worker that ran out of time. `runs` counts how often that has happened. */
  progress?: { saved: BlobRef; runs: number };
  outcome?: { result: BlobRef } | { error: string };
}

const LIFETIME = HOUR;

export function jobsPartition(cluster: string): string {
  return `jobs#${cluster}`;
}

function keyOf(cluster: string, id: string): Key {
  return { pk: jobsPartition(cluster), sk: id };
}

async function storeJson(table: Table, cluster: string, id: string, value: unknown): Promise<BlobRef> {
  return putBlob(table, jobsPartition(cluster), makeBlob(id, Buffer.from(printReadableJson(value))));
}

export async function startJob(
  services: Services,
  cluster: string,
  task: Task,
  tokenId: string,
  input?: object,
): Promise<Job> {
  const id = timedId(services.now());
  const job = { id, cluster, task, tokenId, input: input && (await storeJson(services.table, cluster, id, input)) };
  await writeDoc<Job>(services.table, keyOf(cluster, job.id), job, undefined);
  await queueJob(services, cluster, job.id);
  return job;
}

export async function readJob(table: Table, cluster: string, id: string): Promise<Doc<Job> | undefined> {
  return readDoc<Job>(table, keyOf(cluster, id));
}

/** Polls until the job has an outcome or `ms` have passed, and returns the job as it is then. */
export async function awaitJob(table: Table, cluster: string, id: string, ms: number): Promise<Job | undefined> {
  const end = performance.now() + ms;
  for (let attempt = 0; ; attempt++) {
    const job = (await readJob(table, cluster, id))?.value;
    if (job === undefined || job.outcome !== undefined || performance.now() > end) return job;
    await sleep(backoff(attempt, 20, 250));
  }
}

/** Stores a job's outcome. If the job ran twice, the first outcome wins, and the other result expires with the job. */
export async function finishJob(
  table: Table,
  seen: Doc<Job>,
  ending: { result: unknown } | { error: string },
): Promise<void> {
  const { id, cluster } = seen.value;
  const outcome = 'error' in ending ? ending : { result: await storeJson(table, cluster, id, ending.result) };
  await writeDoc<Job>(table, seen.key, { ...seen.value, outcome }, seen);
}

/** Saves a partial result and queues the job again. If two workers run the job, only the first to save queues it. */
export async function continueJob(services: Services, seen: Doc<Job>, done: unknown): Promise<void> {
  const { table } = services;
  const { id, cluster, progress } = seen.value;
  const next = { saved: await storeJson(table, cluster, id, done), runs: (progress?.runs ?? 0) + 1 };
  if (await writeDoc<Job>(table, seen.key, { ...seen.value, progress: next }, seen)) {
    await queueJob(services, cluster, id, next.runs);
  }
}

/** Reads a job's result, progress or input, as JSON. */
export async function readResult(table: Table, cluster: string, result: BlobRef): Promise<Buffer> {
  return getBlob(table, jobsPartition(cluster), result);
}

/** Waits up to `ms` for a job's result, and deletes the job. Returns undefined if it failed or did not end in time. */
export async function takeResult<T>(table: Table, job: Job, ms: number): Promise<T | undefined> {
  const outcome = (await awaitJob(table, job.cluster, job.id, ms))?.outcome;
  const result = outcome && 'result' in outcome ? await readResult(table, job.cluster, outcome.result) : undefined;
  await deleteJob(table, job);
  return result && (JSON.parse(result.toString()) as T);
}

/** Deletes the diffs whose result so far has an object of this name, since they hold its values. */
export async function deleteDiffsNaming(table: Table, cluster: string, name: string): Promise<void> {
  for await (const { value: job } of queryDocs<Partial<Job>>(table, { pk: jobsPartition(cluster) })) {
    const { id, task, outcome, progress } = job;
    const blob = outcome && 'result' in outcome ? outcome.result : progress?.saved;
    if (id === undefined || task?.kind !== 'diff' || blob === undefined) continue;
    const isNamed = await readResult(table, cluster, blob).then(
      (result) => result.includes(printReadableJson(name)),
      (error: unknown) => {
        if (error instanceof MissingBlob) return true;
        throw error;
      },
    );
    if (isNamed) await deleteJob(table, { cluster, id });
  }
}

async function deleteJob(table: Table, { cluster, id }: Pick<Job, 'cluster' | 'id'>): Promise<void> {
  await table.deleteAll({ pk: blobPartition(jobsPartition(cluster)), prefix: `${id}#` });
  await table.delete(keyOf(cluster, id));
}

/** Returns the queries that find the items of expired jobs. Without `now`, they find those of all jobs. */
export function expiredJobs(cluster: string, now?: number): Query[] {
  const range = now === undefined ? {} : { to: timeKey(now - LIFETIME) };
  const partitions = [jobsPartition(cluster), blobPartition(jobsPartition(cluster))];
  return partitions.map((pk) => ({ pk, ...range }));
}
