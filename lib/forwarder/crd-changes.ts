// The server defaults and prunes a custom resource as it reads it. So a change to a CRD can change every object without
// any watch event, and an open watch keeps using the old schema for another second:
//
//   widget@10   CRD@12   widget@13, still under the old schema      the stream ends at 11, and a new baseline follows
import { SECOND } from '../common/time.ts';
import { sleep } from '../common/wait.ts';
import { ApiServerError, type KubeClient } from '../kube/client.ts';
import { parseJson, type Json } from '../kube/json.ts';
import { OBJECT_METADATA } from '../kube/list.ts';
import { resourcePath, type Resource } from '../kube/resource.ts';
import { isBefore, versionBefore, type Version } from '../kube/version.ts';
import { crdNameOf, CRDS, crdStateOf, isSameCrd, type CrdState } from '../wire/crd.ts';
import type { StreamPosition } from '../wire/positions.ts';
import { isBuiltIn } from './continuity.ts';
import type { CrdWatch } from './crd-watch.ts';

/** A list may have been served partly under one CRD and partly under the next. */
export class CrdChanged extends Error {}

export interface CrdChange {
  /** When the change was noticed, by `performance.now()`. */
  at: number;
  /** The last version and time under the old CRD. Absent if the watch on CRDs missed the change. */
  last?: { version: Version; time: number };
}

/**
 * How long to wait for the watch on CRDs to deliver a change that a GET has found. Only the watch can tell at which
 * version the CRD changed, and without that the last changes before it are lost.
 */
const WAIT_FOR_WATCH = 5 * SECOND;

/**
 * Returns undefined if the resource has no CRD, or if the forwarder may not read it. In the second case it calls
 * `onForbidden`, unless the resource is built in.
 */
export async function readCrd(
  client: KubeClient,
  resource: Resource,
  signal: AbortSignal,
  onForbidden?: () => void,
): Promise<Json | undefined> {
  if (!resource.group.includes('.')) return undefined;
  const reply = await client.send({ path: resourcePath(CRDS, undefined, crdNameOf(resource)), signal });
  if (reply.status === 403 && !isBuiltIn(resource.group)) onForbidden?.();
  if (reply.status === 404 || reply.status === 403) return undefined;
  if (reply.status !== 200) throw new ApiServerError(reply);
  return parseJson(reply.body);
}

/** Says whether the stream's baseline was listed under this CRD. */
export function wasListedUnder(position: StreamPosition, crd: CrdState | undefined): boolean {
  if (position.crd !== undefined || crd === undefined) return isSameCrd(position.crd, crd);
  // An earlier release did not store the CRD's id. If the CRD has not been written since the baseline, it is the same.
  return !isBefore(position.baseline ?? position.version, crd.version);
}

/** Tells whether a resource's CRD is still the one that its baseline was listed under. */
export class CrdChangeDetector {
  change: CrdChange | undefined;
  readonly #client: KubeClient;
  readonly #watch: CrdWatch;
  readonly #crd: CrdState;
  readonly #signal: AbortSignal;
  /** The CRD watch's `since` when a GET last found the CRD unchanged. While the two are equal, no change was missed. */
  #checkedSince: Version | undefined;

  constructor(client: KubeClient, watch: CrdWatch, crd: CrdState, signal: AbortSignal) {
    this.#client = client;
    this.#watch = watch;
    this.#crd = crd;
    this.#signal = signal;
  }

  async start(): Promise<CrdChange | undefined> {
    await this.#watch.listen(this.#crd.name, (crd, isDeleted) => this.#seen(crd, isDeleted), this.#signal);
    return this.check();
  }

  /** The version up to which the CRD is known to be unchanged, without asking the server. */
  get unchangedUpTo(): Version | undefined {
    if (this.change !== undefined) return this.change.last?.version;
    return !this.#signal.aborted && this.#checkedSince === this.#watch.since ? this.#watch.seenUpTo : undefined;
  }

  /**
   * Checks the CRD with a GET. Two watches are not ordered with each other, so only a GET can confirm at once that the
   * events which the resource's watch has delivered came before any change to the CRD.
   */
  async check(): Promise<CrdChange | undefined> {
    if (this.change !== undefined) return this.change;
    const { since } = this.#watch;
    const path = resourcePath(CRDS, undefined, this.#crd.name);
    const reply = await this.#client.send({ path, headers: OBJECT_METADATA, signal: this.#signal });
    if (reply.status !== 200 && reply.status !== 404) throw new ApiServerError(reply);
    if (reply.status === 200 && isSameCrd(crdStateOf(parseJson(reply.body)), this.#crd)) {
      this.#checkedSince = since;
      return this.change;
    }
    const at = performance.now();
    const mayCome = (): boolean => this.#checkedSince !== undefined && !this.#signal.aborted;
    while (this.change === undefined && mayCome() && performance.now() - at < WAIT_FOR_WATCH) await sleep(20);
    return (this.change ??= { at });
  }

  #seen(crd: CrdState, isDeleted: boolean): void {
    if (!isBefore(this.#crd.version, crd.version) || (!isDeleted && isSameCrd(crd, this.#crd))) return;
    const isFirst = this.#checkedSince === this.#watch.since;
    const last = isFirst ? { version: versionBefore(crd.version), time: Date.now() } : undefined;
    this.change ??= { at: performance.now(), last };
  }
}
