// Takes purged values out of what Tidemark itself has stored about an object. These items are few and small, so they are
// rewritten at once, and need no mask.
import { isDeepStrictEqual } from 'node:util';
import { changeFailure, type Revision } from '../../bundles/bundles.ts';
import type { Cluster } from '../../clusters/clusters.ts';
import type { RolloutFailure } from '../../contract/rollouts.ts';
import { boundedLine } from '../../health/reasons.ts';
import { packLastApplied, readLastApplied } from '../../inventory/last-applied.ts';
import { readRecords, writeRecord } from '../../inventory/records.ts';
import { copyFinder } from '../../kube/copies.ts';
import type { Json } from '../../kube/json.ts';
import { HIDDEN } from '../../kube/sensitive.ts';
import { objectId, type Identity } from '../../manifests/manifests.ts';
import type { Services } from '../../store/services.ts';
import { deleteDiffsNaming } from '../../work/jobs.ts';

export interface OwnRecords {
  cluster: Cluster;
  object: Identity;
  values: readonly Json[];
  /** The revisions whose failure may quote the object. */
  failed: readonly Revision[];
}

/** The members that hold text from a cluster. The others are ids, digests and states, which must stay as they are. */
const FREE_TEXT = new Set(['reason', 'message', 'warnings', 'texts', 'path', 'fields', 'old', 'new']);
const MAX_RACES = 10;

type Scrub = <T>(value: T) => T;

export async function scrubOwnRecords(services: Services, own: OwnRecords): Promise<void> {
  const { cluster, object, failed } = own;
  // Evidence quotes an Event's message as one short line, in which the whole value would not be found.
  const holdsCopy = copyFinder(own.values.flatMap((one) => (typeof one === 'string' ? [one, boundedLine(one)] : one)));
  const walk = (value: unknown, isText: boolean): unknown => {
    if (typeof value === 'string') return isText && holdsCopy(value, false) ? HIDDEN : value;
    if (Array.isArray(value)) return value.map((one) => walk(one, isText));
    if (typeof value !== 'object' || value === null) return value;
    return Object.fromEntries(Object.entries(value).map(([name, one]) => [name, walk(one, FREE_TEXT.has(name))]));
  };
  const scrub: Scrub = (value) => walk(value, false) as typeof value;
  await scrubRecord(services, cluster, objectId(object), scrub);
  for (const revision of failed)
    await changeFailure(services.table, revision, (failure) => scrub(withoutValuesOf(object, failure)));
  await deleteDiffsNaming(services.table, cluster.name, object.name);
}

/** The record is written even if nothing changes. A worker that read it earlier can then not add an old patch. */
async function scrubRecord(services: Services, cluster: Cluster, id: string, scrub: Scrub): Promise<void> {
  for (let race = 0; race < MAX_RACES; race++) {
    const seen = (await readRecords(services.table, cluster.name, [id])).get(id);
    if (seen === undefined) return;
    const { status, lastRepair } = seen.value;
    const state = await readLastApplied(services, cluster.name, seen.value);
    const scrubbed = scrub(state);
    const record = {
      ...seen.value,
      status: scrub(status),
      // The patch may be cut in the middle of a value, so none of it is kept.
      lastRepair: lastRepair?.patch ? { ...scrub(lastRepair), patch: HIDDEN, truncated: true } : lastRepair,
      lastApplied:
        scrubbed === undefined || isDeepStrictEqual(scrubbed, state)
          ? seen.value.lastApplied
          : await packLastApplied(services, cluster, seen.value, scrubbed),
    };
    if (await writeRecord(services.table, cluster.name, record, seen)) return;
  }
  throw new Error(`the record of ${id} changed ${MAX_RACES} times while it was being purged`);
}

/** Evidence has only excerpts of values, which cannot be recognized, so it loses all those of the object. */
function withoutValuesOf(object: Identity, failure: RolloutFailure): RolloutFailure {
  const { evidence } = failure;
  if (evidence === undefined) return failure;
  const changes = evidence.changes.map((change) =>
    objectId(change.object) === objectId(object)
      ? { ...change, fields: change.fields.map(({ path }) => ({ path })) }
      : change,
  );
  return { ...failure, evidence: { ...evidence, changes } };
}
