import type { LastApplied } from '../apply/last-applied.ts';
import { packLastApplied } from '../inventory/last-applied.ts';
import { writeRecord, type ObjectRecord } from '../inventory/records.ts';
import type { KubeClient } from '../kube/client.ts';
import { readDoc, type Doc } from '../store/documents.ts';
import type { Cancellation } from './cancellation.ts';
import type { ReconcileContext } from './context.ts';
import type { LocatedObject } from './locate.ts';

/** Another worker wrote the object's record first, or there is a new revision or pause. Nothing more may be written. */
export class Superseded extends Error {}

/** Writes one object's record with optimistic locking: a write fails if anyone else has written since it was read. */
export class RecordWriter {
  readonly #context: ReconcileContext;
  readonly #object: LocatedObject;
  #record: Doc<ObjectRecord> | undefined;
  /** The record was read or written after the copy of the object that the next write is planned from. */
  #isNewerThanCopy: boolean;

  constructor(
    context: ReconcileContext,
    object: LocatedObject,
    record: Doc<ObjectRecord> | undefined,
    isNewerThanCopy: boolean,
  ) {
    this.#context = context;
    this.#object = object;
    this.#record = record;
    this.#isNewerThanCopy = isNewerThanCopy;
  }

  /** Throws `Superseded` if another worker came first. It writes nothing if there is nothing new to store. */
  async save(
    changes: Pick<ObjectRecord, 'status' | 'desiredHash' | 'applied' | 'createdBy' | 'lastRepair'>,
    lastApplied?: LastApplied,
  ): Promise<void> {
    const { services, cluster, bundle } = this.#context;
    const { identity, entry } = this.#object;
    const before = this.#record?.value;
    const record: ObjectRecord = {
      ...before,
      ...identity,
      defines: entry.defines,
      wave: entry.wave,
      bundle,
      ...changes,
    };
    // Its number is that of another bundle's revision.
    if (before !== undefined && before.bundle !== bundle) record.createdBy = undefined;
    if (lastApplied !== undefined) {
      record.uid = lastApplied.foundUid ?? lastApplied.uid;
      record.intent = lastApplied.intent;
      record.lastApplied = await packLastApplied(services, cluster, identity, lastApplied);
    } else if (before !== undefined && summaryOf(before) === summaryOf(record)) return;
    const written = await writeRecord(services.table, cluster.name, record, this.#record);
    if (written === undefined) throw new Superseded();
    this.#record = written;
    this.#isNewerThanCopy = true;
  }

  /**
   * Wraps a client so that it sends a write only while the record, the revision and the pauses are unchanged. A repair
   * can run beside a check of the same bundle, and must not take the check's write for drift:
   *
   *   repair:  reads the record at revision 1                                    GETs image 2, would "repair" it to 1
   *   check:                                   writes the record, then image 2
   *
   * A check writes the record before the object. So if the record is still the same after the object was read, no
   * check's write is in that copy. The record is read again only when the copy may be the newer of the two.
   */
  fence(client: KubeClient, cancellation: Cancellation): KubeClient {
    return {
      ...client,
      send: async (request) => {
        const isWrite = (request.method ?? 'GET') !== 'GET' && request.query?.['dryRun'] === undefined;
        if (isWrite && !((await this.#isUnchanged()) && (await cancellation.isCurrent()))) throw new Superseded();
        const reply = await client.send(request);
        // Every reply but a schema is a newer copy of the object.
        if (!request.path.startsWith('/openapi/')) this.#isNewerThanCopy = false;
        return reply;
      },
    };
  }

  async #isUnchanged(): Promise<boolean> {
    if (this.#isNewerThanCopy || this.#record === undefined) return true;
    return (await readDoc(this.#context.services.table, this.#record.key))?.serial === this.#record.serial;
  }
}

/** The parts of a record whose change is worth a write. */
function summaryOf({ bundle, apiVersion, desiredHash, applied, status, lastRepair, wave }: ObjectRecord): string {
  return JSON.stringify([bundle, apiVersion, desiredHash, applied, status, lastRepair, wave]);
}
