// Gives an object's health from history's copy of it, so health never costs a request to a cluster. Status and the gates
// of a rollout both start from here.
import type { IndexEntry } from '../bundles/contents.ts';
import { lastStateOf } from '../changes/object-history.ts';
import type { Options } from '../contract/bundles.ts';
import { hasNoStatus, type RelatedObjects } from '../health/built-in.ts';
import type { Health } from '../health/health.ts';
import { healthOf } from '../health/judge.ts';
import { podFault } from '../health/pod-fault.ts';
import { failingPods, podSelectorOf } from '../health/pods.ts';
import { timedOutReplicaSetOf } from '../health/workloads.ts';
import { boundedLine } from '../health/reasons.ts';
import { ruleSelects } from '../health/rules.ts';
import { numberIn } from '../health/status.ts';
import type { Stream } from '../history/model/streams.ts';
import type { RecordingHealth } from '../history/read/health.ts';
import { latestViewOf, readLatest, type LatestView, type RecordedObject } from '../history/read/latest.ts';
import { desiredHashOf, type ObjectRecord } from '../inventory/records.ts';
import { getIn, textIn, type JsonObject } from '../kube/json.ts';
import { matchesLabels, parseLabelSelector } from '../kube/labels.ts';
import { apiVersionOf, objectKey } from '../kube/resource.ts';
import { isBefore } from '../kube/version.ts';
import { kindId, type Identity } from '../manifests/manifests.ts';
import type { Services } from '../store/services.ts';
import { objectOf } from '../wire/entries.ts';

/** The reason for a workload's health is sought among this many of its pods that are not ready. */
const MOST_PODS = 200;

export interface ObjectHealth extends Health {
  /** It is 0 for an object that has none, and absent if no copy was judged. */
  generation?: number | undefined;
  /** One of its pods crashes or cannot start. */
  podsFail?: boolean;
  /** History does not have Tidemark's last write yet. */
  isBehind?: boolean;
  /** It is a custom resource, and nothing shows that its controller has seen Tidemark's last write. */
  isUnanswered?: boolean;
}

/** One cluster's recorded objects, for one request or check. Each resource is opened once. */
export class RecordedHealth {
  readonly #services: Services;
  readonly #streams: ReadonlyMap<string, Stream>;
  readonly #views = new Map<string, Promise<LatestView>>();

  constructor(services: Services, { streams }: RecordingHealth) {
    this.#services = services;
    this.#streams = new Map(
      streams.map((one) => [kindId({ apiVersion: apiVersionOf(one.apiResource), kind: one.apiResource.kind }), one]),
    );
  }

  /**
   * Health counts only from a version at or after this manifest's write. Otherwise the previous revision's health would
   * pass for this one's:
   *
   *   written at resourceVersion 120, and history has the object at 100   →  Progressing, whatever that copy says
   */
  async of(entry: IndexEntry, record: ObjectRecord | undefined, options: Options): Promise<ObjectHealth> {
    const unwritten = options.observe ? undefined : healthIfUnwritten(record, desiredHashOf(entry, options));
    if (unwritten !== undefined) return unwritten;
    const rules = [...(options.healthyWhen ?? []), ...(options.degradedWhen ?? [])];
    if (record?.status.state === 'InSync' && hasNoStatus(entry) && !rules.some((rule) => ruleSelects(rule, entry))) {
      return healthOf({ apiVersion: entry.apiVersion, kind: entry.kind });
    }

    const copy = await this.read(record ?? entry);
    if (copy.kind === 'unknown') return { state: 'Unknown', reason: copy.reason };
    const applied = options.observe ? undefined : record?.applied;
    if (applied !== undefined && applied.epoch === copy.epoch && isBefore(copy.version, applied.version)) {
      return { state: 'Progressing', reason: 'its write has not reached history yet', isBehind: true };
    }
    if (copy.kind === 'absent') return this.#ofAbsent(record ?? entry, record, options);
    const isCustom = this.#streams.get(kindId(entry))?.apiResource.custom !== undefined;
    const isUnanswered =
      isCustom &&
      textIn(copy.object, 'metadata', 'resourceVersion') === applied?.version &&
      numberIn(copy.object, 'status', 'observedGeneration') === undefined;
    return {
      ...(await this.judge(copy.object, options)),
      isUnanswered,
    };
  }

  async read(object: Identity): Promise<RecordedObject> {
    const namespace = this.#streams.get(kindId(object))?.apiResource.namespaced ? object.namespace : undefined;
    return readLatest(await this.#viewOf(kindId(object)), objectKey(namespace, object.name));
  }

  streamOf(object: Identity): Stream | undefined {
    return this.#streams.get(kindId(object));
  }

  /** The object's last recorded state, even if it has been deleted since. */
  async readLast(object: Identity): Promise<JsonObject | undefined> {
    const stream = this.#streams.get(kindId(object));
    return stream && lastStateOf(this.#services.table, stream, objectKey(object.namespace, object.name));
  }

  /** Judges an object. A workload that is not healthy gets its reason from its pods. */
  async judge(object: JsonObject, options: Options): Promise<ObjectHealth> {
    const health = healthOf(object, options, await this.#relatedTo(object));
    const generation = numberIn(object, 'metadata', 'generation') ?? 0;
    if (health.state !== 'Progressing' && health.state !== 'Degraded') return { ...health, generation };
    const pods = await this.unreadyPodsOf(object);
    const [worst] = failingPods(object, pods);
    const { cause = 'starting' } =
      podFault(pods.find((pod) => textIn(pod, 'metadata', 'uid') === worst?.uid) ?? {}) ?? {};
    if (worst === undefined || cause === 'starting') return { ...health, generation };
    const reason = boundedLine(`${worst.reason} (${health.reason})`);
    return { ...health, reason, generation, podsFail: cause === 'start' || cause === 'crash' };
  }

  async unreadyPodsOf(workload: JsonObject): Promise<JsonObject[]> {
    const text = podSelectorOf(workload);
    const latest = text === undefined ? undefined : await this.#viewOf('Pod');
    if (text === undefined || latest?.kind !== 'view') return [];
    const selector = parseLabelSelector(text);
    const pods: JsonObject[] = [];
    for await (const entries of latest.view.scan({ prefix: `${textIn(workload, 'metadata', 'namespace')}/` })) {
      for (const entry of entries.filter(({ labels }) => matchesLabels(selector, labels))) {
        const pod = objectOf(entry, latest.view.apiResource);
        if (podFault(pod) !== undefined && pods.push(pod) === MOST_PODS) return pods;
      }
    }
    return pods;
  }

  /** A Job that the cluster removed when its time to live ended is as healthy as it was last recorded. */
  async #ofAbsent(object: Identity, record: ObjectRecord | undefined, options: Options): Promise<ObjectHealth> {
    const missing: Health = { state: 'Progressing', reason: 'it does not exist' };
    if (kindId(object) !== 'batch/Job' || record?.status.state !== 'InSync') return missing;
    const last = await this.readLast(object);
    const metadata = { name: object.name, annotations: getIn(last, 'metadata', 'annotations') ?? {} };
    const ended = last && healthOf({ ...last, metadata }, options);
    if (ended !== undefined) return ended.state === 'Progressing' ? missing : ended;
    return { state: 'Unjudged', reason: 'it was removed, and history no longer holds how it ended' };
  }

  async #relatedTo(object: JsonObject): Promise<RelatedObjects> {
    const timedOut = object['kind'] === 'Deployment' ? timedOutReplicaSetOf(object) : undefined;
    if (timedOut !== undefined) {
      const namespace = textIn(object, 'metadata', 'namespace');
      const copy = await this.read({ apiVersion: 'apps/v1', kind: 'ReplicaSet', namespace, name: timedOut });
      return copy.kind === 'found' ? { replicaSet: copy.object } : {};
    }
    const name = object['kind'] === 'PersistentVolumeClaim' ? textIn(object, 'spec', 'storageClassName') : undefined;
    const copy = name && (await this.read({ apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', name }));
    return copy && copy.kind === 'found' ? { storageClass: copy.object } : {};
  }

  #viewOf(kind: string): Promise<LatestView> {
    const stream = this.#streams.get(kind);
    const view = this.#views.get(kind) ?? latestViewOf(this.#services, stream?.id.resource ?? 'its kind', stream);
    this.#views.set(kind, view);
    return view;
  }
}

function healthIfUnwritten(record: ObjectRecord | undefined, desiredHash: string): Health | undefined {
  const status = record?.desiredHash === desiredHash ? record.status : undefined;
  // A record of an earlier release does not say at which version its manifest was applied.
  const isWritten = record?.applied
    ? record.applied.desiredHash === desiredHash && status?.state !== 'Pending'
    : status !== undefined && ['InSync', 'Drifted', 'Contested'].includes(status.state);
  if (isWritten) return undefined;
  if (status?.reason === undefined) return { state: 'Progressing', reason: 'this revision has not been written to it' };
  return { state: status.permanent ? 'Degraded' : 'Progressing', reason: boundedLine(status.reason) };
}
