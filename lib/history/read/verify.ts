import pMap from 'p-map';
import type { HasTime } from '../../common/deadline.ts';
import { messageOf, StatusError } from '../../common/errors.ts';
import { SECOND } from '../../common/time.ts';
import { sleep } from '../../common/wait.ts';
import type { Mismatch, ResourceCheck, Verification } from '../../contract/verify.ts';
import { ApiServerError, type KubeClient, type KubeRequest } from '../../kube/client.ts';
import { jsonEqual, parseUnlessTooDeep, type JsonObject } from '../../kube/json.ts';
import { listPages } from '../../kube/list.ts';
import { ignorePurgedValues } from '../../kube/purged-values.ts';
import { equalsOnceRevealed } from '../../kube/redacted-equal.ts';
import { resourcePath } from '../../kube/resource.ts';
import { hasRedactedValues, HIDDEN } from '../../kube/sensitive.ts';
import type { Services } from '../../store/services.ts';
import type { Table } from '../../store/table.ts';
import { captureFor } from '../../wire/capture.ts';
import { compareKeys, type Entry } from '../../wire/entries.ts';
import { digestsFor, hideInEntry } from '../../wire/redact.ts';
import { readStream, type Stream } from '../model/streams.ts';
import { clusterHealth } from './health.ts';
import { openView } from './view.ts';

/** The progress of comparing one resource. */
interface Comparison {
  check: ResourceCheck;
  attempt: number;
  /** Where to continue. It is absent once the comparison has ended. */
  resume?: {
    /** The API server's continue token. It is absent before the first page. */
    token?: string;
    /** The last key that was compared. */
    after?: string;
  };
}

/** The state that a worker saves when it runs out of time, so that the next worker can continue. */
export interface VerifyProgress {
  epoch: number;
  comparisons: Comparison[];
}

interface Verifier {
  table: Table;
  client: KubeClient;
  digestKey: Buffer;
  hasTime: HasTime;
}

const SHOWN = 20;
const ATTEMPTS = 3;
const AT_ONCE = 4;

/**
 * Compares each stream at its watermark with the API server's exact LIST at that version. If time runs out it returns
 * its progress. Every call compares at least one page, so that the job always ends.
 */
export async function verifyCluster(
  services: Services,
  cluster: string,
  verifier: Omit<Verifier, 'table'>,
  earlier?: VerifyProgress,
): Promise<{ result: Verification } | { progress: VerifyProgress }> {
  const { epoch, streams, unrecorded } = await clusterHealth(services, cluster);
  if (epoch === undefined || streams.length === 0) {
    throw new StatusError(`nothing of the cluster "${cluster}" is recorded yet`, 409);
  }
  const kept = earlier?.epoch === epoch.epoch ? earlier.comparisons : [];
  const begun = new Map(kept.map((one) => [one.check.resource, one]));
  const recorded = streams.filter(({ problem }) => problem === undefined);
  let started = 0;
  const advance = async (stream: Stream): Promise<Comparison[]> => {
    const known = begun.get(stream.id.resource);
    if (known !== undefined && known.resume === undefined) return [known];
    if (started++ > 0 && !verifier.hasTime()) return known === undefined ? [] : [known];
    return [await check({ ...verifier, table: services.table }, stream, known ?? begin(stream, 1))];
  };
  const comparisons = (await pMap(recorded, advance, { concurrency: AT_ONCE })).flat();
  if (comparisons.length < recorded.length || comparisons.some(({ resume }) => resume !== undefined)) {
    return { progress: { epoch: epoch.epoch, comparisons } };
  }
  const resources = comparisons.map((one) => one.check);
  const ok = resources.every(({ differenceCount, error }) => differenceCount === 0 && error === undefined);
  return { result: { cluster, ok, resources, unrecorded } };
}

function begin({ id, watermark: version }: Stream, attempt: number): Comparison {
  const empty = { resource: id.resource, version, objects: 0, differenceCount: 0, differences: [] };
  return { check: empty, attempt, resume: {} };
}

async function check(verifier: Verifier, first: Stream, start: Comparison): Promise<Comparison> {
  for (let comparison = start, stream = first; ;) {
    const { attempt } = comparison;
    try {
      return { ...comparison, resume: await compare(verifier, stream, comparison) };
    } catch (error) {
      // A 410 means that etcd has compacted the version away. Start again, since the watermark may have moved on.
      if (!(error instanceof ApiServerError && error.status === 410) || attempt === ATTEMPTS) {
        return { check: { ...comparison.check, error: messageOf(error) }, attempt };
      }
      await sleep(SECOND);
      stream = (await readStream(verifier.table, stream.id)) ?? stream;
      comparison = begin(stream, attempt + 1);
      if (!verifier.hasTime()) return comparison;
    }
  }
}

/** Adds to the comparison's counts. If time runs out before the end, it returns where to continue. */
async function compare(
  { table, client, digestKey, hasTime }: Verifier,
  stream: Stream,
  { check: result, resume }: Comparison,
): Promise<Comparison['resume']> {
  const opened = await openView(table, stream, result.version);
  if (opened.kind !== 'view') throw new Error('history cannot be read at its own watermark');
  const differs = (key: string, problem: Mismatch['problem']): void => {
    if (result.differenceCount++ < SHOWN) result.differences.push({ key, problem });
  };
  let after = resume?.after;
  const history = flatten(opened.view.scan({ after }));
  const nextRecorded = async (): Promise<Entry | undefined> => (await history.next()).value ?? undefined;
  let ours = await nextRecorded();

  const { apiResource } = opened.view;
  const capture = captureFor(apiResource, digestKey);
  const query: KubeRequest['query'] =
    resume?.token === undefined
      ? { resourceVersion: result.version, resourceVersionMatch: 'Exact' }
      : { continue: resume.token };
  for await (const page of listPages(client, { path: resourcePath(apiResource), query })) {
    for (const theirs of page.items.map(capture)) {
      result.objects++;
      after = theirs.key;
      for (; ours && compareKeys(ours.key, theirs.key) < 0; ours = await nextRecorded()) {
        differs(ours.key, 'only in history');
      }
      if (ours?.key !== theirs.key) {
        differs(theirs.key, 'missing from history');
        continue;
      }
      if (!isSame(ours, theirs, stream.id.resource, digestKey)) differs(theirs.key, 'differs');
      ours = await nextRecorded();
    }
    if (page.next !== undefined && !hasTime()) return { token: page.next, after };
  }
  for (; ours; ours = await nextRecorded()) differs(ours.key, 'only in history');
  return undefined;
}

/** The rules of today say nothing of an older or a purged version, so its digests are checked wherever they are. */
function isSame(ours: Entry, theirs: Entry, resource: string, digestKey: Buffer): boolean {
  if (ours.body.equals(theirs.body)) return true;
  const digestOf = digestsFor(digestKey, resource, ours.key);
  const [recorded, live] = [ours, theirs].map(({ body }) => parseUnlessTooDeep(body) as JsonObject | undefined);
  // What is left of an object that is too deep does not depend on the paths, so it can be made again.
  if (live === undefined) {
    return [digestOf, () => HIDDEN].some((one) => hideInEntry(theirs, resource, undefined, one).body.equals(ours.body));
  }
  if (recorded === undefined) return false;
  if (jsonEqual(recorded, live)) return true;
  ignorePurgedValues(recorded, live);
  return hasRedactedValues(ours.body) && equalsOnceRevealed(recorded, live, digestOf);
}

async function* flatten(chunks: AsyncIterable<readonly Entry[]>): AsyncGenerator<Entry, void> {
  for await (const chunk of chunks) yield* chunk;
}
