import { writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { TestCluster } from '../support/cluster.ts';
import type { Write } from './checkers.ts';
import { LARGE_NAMESPACE, NAMESPACE, type Body } from './objects.ts';

/** An API server's audit log of the writes that `rule` selects, read as it grows. */
export class AuditLog {
  readonly serverArgs: string[];
  readonly #file: string;
  #offset = 0;

  constructor(path: string, rule: object) {
    const rules = [{ level: 'RequestResponse', verbs: ['create', 'update', 'patch', 'delete'], ...rule }];
    const policy = { omitStages: ['RequestReceived'], omitManagedFields: true, rules };
    writeFileSync(`${path}.json`, JSON.stringify({ apiVersion: 'audit.k8s.io/v1', kind: 'Policy', ...policy }));
    this.#file = `${path}.log`;
    this.serverArgs = [
      `--audit-policy-file=${path}.json`,
      `--audit-log-path=${this.#file}`,
      '--audit-log-maxsize=100000',
    ];
  }

  /** The events since the last call, but for those that failed or were dry runs. */
  async read(): Promise<Body[]> {
    const file = await open(this.#file);
    const fresh = Buffer.concat(await file.createReadStream({ start: this.#offset }).toArray());
    const whole = fresh.subarray(0, fresh.lastIndexOf('\n') + 1);
    this.#offset += whole.length;
    return (
      whole
        .toString()
        .split('\n')
        .slice(0, -1)
        // A kill can cut a line short, and the next server then writes on after it.
        .map((line) => JSON.parse(line.slice(line.lastIndexOf('{"kind":"Event"'))))
        .filter(({ responseStatus, requestURI }) => responseStatus.code < 300 && !requestURI.includes('dryRun'))
    );
  }
}

const isStampRequest = (uri: string): boolean => uri.includes('fieldManager=tidemark-stamp');

/** The API server's own account of every write, read as it grows. */
export class Audit {
  readonly serverArgs: string[];
  readonly #log: AuditLog;
  readonly #versions = new Set<string>();
  readonly #pending: Omit<Write, 'before'>[] = [];
  readonly #onEvents: (events: Body[]) => void;

  constructor(dir: string, onEvents: (events: Body[]) => void) {
    this.#onEvents = onEvents;
    this.#log = new AuditLog(join(dir, 'audit'), { namespaces: [NAMESPACE, LARGE_NAMESPACE] });
    this.serverArgs = this.#log.serverArgs;
  }

  /** Tidemark's writes since the last call, with `undefined` for one whose prior state etcd has compacted away. */
  async *writes(cluster: TestCluster): AsyncGenerator<Write | undefined> {
    const events = await this.#log.read();
    this.#onEvents(events);
    for (const event of events) this.#take(event);
    for (let write; (write = this.#pending[0]); this.#pending.shift()) {
      if (write.verb === 'create' || write.verb === 'delete') {
        yield { ...write, before: undefined };
        continue;
      }
      const { name, resourceVersion } = write.after.metadata;
      const list = write.path.replace(/\/[^/]+$/, `?fieldSelector=metadata.name=${name}&resourceVersionMatch=Exact`);
      const at = (version: number): Promise<Body> =>
        cluster.request('GET', `${list}&resourceVersion=${version}`).catch(() => undefined);
      const before = await at(resourceVersion - 1);
      // The reply to a stamp holds only the metadata.
      const after = write.isStamp ? await at(resourceVersion) : { status: 200, body: { items: [write.after] } };
      const statuses = [before?.status, after?.status];
      // The server is down, and the write keeps until the next call.
      if (statuses.some((status) => status !== 200 && status !== 410)) return;
      yield statuses.includes(410) ? undefined : { ...write, before: before.body.items[0], after: after.body.items[0] };
    }
  }

  /** After a restore, versions are used again. */
  forgetVersions(): void {
    this.#versions.clear();
  }

  #take({ verb, requestURI, userAgent, objectRef, requestObject, responseObject }: Body): void {
    const version = verb === 'delete' ? undefined : responseObject.metadata.resourceVersion;
    const changedNothing = this.#versions.has(version);
    // An empty patch is answered with the version that another write made, and can be logged before that write.
    if (version !== undefined && !isDeepStrictEqual(requestObject, {})) this.#versions.add(version);
    const path = `${requestURI.split('?')[0]}${verb === 'create' ? `/${objectRef.name}` : ''}`;
    if (userAgent === 'tidemark') {
      const isStamp = isStampRequest(requestURI);
      this.#pending.push({ verb, path, request: requestObject, after: responseObject, changedNothing, isStamp });
    }
  }
}
