import type { LastApplied } from '../apply/last-applied.ts';
import { packLastApplied, unpackLastApplied, writeRecord } from '../inventory/last-applied.ts';
import type { ObjectRecord } from '../inventory/records.ts';
import type { KubeClient } from '../kube/client.ts';
import { readDoc, type Doc } from '../store/documents.ts';
import type { Located } from './locate.ts';
import type { ReconcileContext } from './context.ts';

/** Another worker wrote the record first, or the pass is out of date. Nothing more may be written from what was read. */
export class Overtaken extends Error {}

/** One object's record, as this worker last saw it. */
export class Draft {
  readonly #pass: ReconcileContext;
  readonly #object: Located;
  #seen: Doc<ObjectRecord> | undefined;
  #memory: LastApplied | undefined;
  /** Whether the record was read or written after the copy of the object that a write would be planned from. */
  #isNewerThanLive: boolean;

  constructor(pass: ReconcileContext, object: Located, seen: Doc<ObjectRecord> | undefined, isNewerThanLive: boolean) {
    this.#pass = pass;
    this.#object = object;
    this.#seen = seen;
    this.#isNewerThanLive = isNewerThanLive;
  }

  async recall(): Promise<LastApplied | undefined> {
    const { services, cluster } = this.#pass;
    return (this.#memory =
      this.#seen && (await unpackLastApplied<LastApplied>(services, cluster.name, this.#seen.value)));
  }

  /** Writes nothing if the record says all this already. */
  async save(changes: Partial<ObjectRecord>, memory: LastApplied | undefined = this.#memory): Promise<void> {
    const { services, cluster, bundle } = this.#pass;
    const { identity, entry } = this.#object;
    const before = this.#seen?.value;
    const record: ObjectRecord = {
      verdict: { state: 'Pending' },
      ...before,
      ...identity,
      defines: entry.defines,
      bundle,
      ...changes,
    };
    if (memory !== undefined && memory !== this.#memory) {
      record.uid = memory.uid;
      record.intent = memory.intent;
      record.memory = await packLastApplied(services, cluster.name, identity, memory);
    }
    if (before !== undefined && isSameRecord(before, record)) return;
    const written = await writeRecord(services.table, cluster.name, record, this.#seen);
    if (written === undefined) throw new Overtaken();
    [this.#seen, this.#memory, this.#isNewerThanLive] = [written, memory, true];
  }

  /**
   * The pass's client, which sends a write only while the record still stands. A repair runs beside the ordered
   * reconciler, and must not take its write for drift:
   *
   *   repair:      reads the record at revision 1                         GETs image 2, and would "repair" it to 1
   *   reconciler:                                  writes the record, then image 2
   *
   * The record is written before the object. So a record that is read after the object shows any write that it holds.
   */
  client(isCurrent: () => Promise<boolean>): KubeClient {
    const { client } = this.#pass;
    return {
      ...client,
      send: async (request) => {
        const isWrite = (request.method ?? 'GET') !== 'GET' && request.query?.['dryRun'] === undefined;
        if (isWrite && !((await this.#stands()) && (await isCurrent()))) throw new Overtaken();
        const reply = await client.send(request);
        if (!request.path.startsWith('/openapi/')) this.#isNewerThanLive = false;
        return reply;
      },
    };
  }

  async #stands(): Promise<boolean> {
    if (this.#isNewerThanLive || this.#seen === undefined) return true;
    return (await readDoc(this.#pass.services.table, this.#seen.key))?.serial === this.#seen.serial;
  }
}

function isSameRecord(a: ObjectRecord, b: ObjectRecord): boolean {
  const names = ['bundle', 'apiVersion', 'spec', 'memory', 'lastRepair'] as const;
  return names.every((name) => a[name] === b[name]) && JSON.stringify(a.verdict) === JSON.stringify(b.verdict);
}
