// The part of the evidence that says what a revision changed in one cluster.
import { readRevisionIndex } from '../bundles/contents.ts';
import { changedFields } from '../changes/fields.ts';
import { shortened } from '../changes/shorten.ts';
import { digestKeyOf, redactedPathsIn, requireCluster } from '../clusters/clusters.ts';
import { DAY } from '../common/time.ts';
import type { EvidenceChange } from '../contract/evidence.ts';
import type { WriteRecord } from '../contract/status.ts';
import { openView } from '../history/read/view.ts';
import { writesOn } from '../inventory/writes.ts';
import type { Json, JsonObject } from '../kube/json.ts';
import { objectKey, resourceId } from '../kube/resource.ts';
import { isSensitive } from '../kube/sensitive.ts';
import { isBefore, versionBefore, type Version } from '../kube/version.ts';
import { describeObject, identityOf, kindId, objectId, type Identity } from '../manifests/manifests.ts';
import { plainText } from '../patch/field.ts';
import { objectOf } from '../wire/entries.ts';
import { redactEntry } from '../wire/redact.ts';
import { isWithinRevision, streamOfKind, type Gathering } from './gathering.ts';

const MOST_WRITES_READ = 20_000;
/** No more than this fit into the evidence, so the fields of the rest are not looked up. */
const MOST_COMPARED = 30;
const MOST_FIELDS = 6;
const MOST_PATH = 200;

export async function gatherChanges(gathering: Gathering): Promise<void> {
  const { services, revision, failing, evidence, hasTime } = gathering;
  const index = await readRevisionIndex(services, revision);
  const add = async (object: Identity, write: WriteRecord): Promise<void> => {
    if (!isWithinRevision(gathering, object)) return;
    const isCompared = write.action === 'patch' && evidence.changes.length < MOST_COMPARED && hasTime();
    const fields = isCompared ? await fieldsOf(gathering, object, write) : [];
    evidence.changes.push({
      object,
      action: write.action === 'create' ? 'created' : 'changed',
      fields: fields.slice(0, MOST_FIELDS),
      moreFields: Math.max(0, fields.length - MOST_FIELDS),
    });
  };
  for (const object of failing) {
    const write = (await firstWrites(gathering, `${objectId(object)}#`)).get(objectId(object));
    if (write !== undefined) await add(object, write);
  }
  const seen = new Set(failing.map(objectId));
  // A changed object explains more than a new one does.
  const others = [...(await firstWrites(gathering, ''))]
    .filter(([id]) => !seen.has(id))
    .toSorted(([, a], [, b]) => Number(a.action === 'create') - Number(b.action === 'create'));
  for (const [id, write] of others) {
    const entry = index.find(id);
    // A manifest may name a namespace though its kind has none.
    const namespace = entry && objectId(entry) === id ? entry.namespace : undefined;
    if (entry !== undefined) await add({ ...identityOf(entry), namespace }, write);
  }
}

/** The revision's first write to each object whose id starts with `prefix`. */
async function firstWrites(gathering: Gathering, prefix: string): Promise<Map<string, WriteRecord>> {
  const { services, revision, cluster, evidence, hasTime } = gathering;
  const writes = new Map<string, WriteRecord>();
  let read = 0;
  for (let day = Math.floor(services.now() / DAY); day >= Math.floor(revision.createdAt / DAY) && hasTime(); day--) {
    for await (const [id, write] of writesOn(services.table, cluster, day * DAY, prefix)) {
      if (++read > MOST_WRITES_READ || !hasTime()) {
        evidence.notes.push('the cluster had too many writes to search, so some changes may be missing');
        return writes;
      }
      if (write.bundle !== revision.bundle || write.revision !== revision.number || write.cause === 'repair') continue;
      const known = writes.get(id);
      if (known === undefined || isBefore(write.writtenVersion, known.writtenVersion)) writes.set(id, write);
    }
  }
  return writes;
}

async function fieldsOf(gathering: Gathering, object: Identity, write: WriteRecord): Promise<EvidenceChange['fields']> {
  const { services, recording, evidence } = gathering;
  // The versions of an earlier epoch mean nothing in this one.
  const stream = write.at < (recording.epoch?.startedAt ?? 0) ? undefined : streamOfKind(gathering, kindId(object));
  // The version before the write may be older than a redaction rule.
  const cluster = await requireCluster(services.table, gathering.cluster);
  const paths = redactedPathsIn(cluster, object);
  const stateAt = async (version: Version): Promise<JsonObject | undefined> => {
    const opened = stream && (await openView(services.table, stream, version));
    if (opened?.kind !== 'view') return undefined;
    const entry = await opened.view.get(objectKey(object.namespace, object.name));
    const { apiResource } = opened.view;
    if (entry === undefined || paths.length === 0) return entry && objectOf(entry, apiResource);
    const digestKey = await digestKeyOf(services, cluster);
    return objectOf(redactEntry(entry, resourceId(apiResource), digestKey, paths), apiResource);
  };
  const [was, is] = await Promise.all([stateAt(versionBefore(write.writtenVersion)), stateAt(write.writtenVersion)]);
  if (was === undefined || is === undefined) {
    evidence.notes.push(`history does not hold the write to ${describeObject(object)}`);
    return [];
  }
  const textOf = (value: Json | undefined): string | undefined =>
    value === undefined || isSensitive(object) ? undefined : plainText(value);
  return changedFields(was, is, [])
    .flatMap((field) => shortened([field], 'true'))
    .map((field) => ({ path: field.path.slice(0, MOST_PATH), old: textOf(field.old), new: textOf(field.new) }));
}
