import { messageOf } from '../../../lib/common/errors.ts';
import { SECOND } from '../../../lib/common/time.ts';
import { sleep } from '../../../lib/common/wait.ts';
import type { Random } from '../../support/random.ts';
import type { Verdict } from '../checkers.ts';
import type { Body } from '../objects.ts';
import type { KillPlan, Strike } from '../protocol.ts';
import { insist, RECOVERY } from '../within.ts';
import { checkEnd, checkHoldings, checkHooks, checkPrune, checkStage, checkWave, type Holdings } from './checkers.ts';
import { answer } from './controllers.ts';
import type { Fleet } from './fleet.ts';
import { BY_HAND, CLUSTERS, HOOKS, manifestsOf, optionsOf, PATHS, releaseOf } from './releases.ts';
import type { ClusterName, Release, Wish } from './releases.ts';
import { describeSeen, seenIn, type Seen } from './seen.ts';

/** What one user does, from rest to rest. */
export interface Story {
  wish: Wish;
  /** A release that comes first, and is replaced after this many of Tidemark's writes, or when it can go no further. */
  replaces?: { wish: Wish; afterWrites: number } | undefined;
  /** Someone edits prod while it waits. */
  edits?: boolean;
  kills?: KillPlan | undefined;
}

/** After this long with no write and no worker, the schedule is fired ahead of its time. */
const QUIET = SECOND;
const AWAITS_ITS_REQUEST = /it is being created|not known yet whether it was created/;

/** One bundle, in a namespace of its own in both clusters, which goes through one story after another. */
export class Lane {
  readonly bundle: string;
  readonly releases: Release[] = [];
  readonly log: Seen[] = [];
  /** Without a release that finished, there is nothing to go back to, or to edit. */
  finished: Release | undefined;
  readonly #fleet: Fleet;
  readonly #random: Random;
  readonly #judged = new WeakSet<Seen>();
  /** The strikes and writes of the story so far, which explain a violation. */
  #trail: string[] = [];
  #movedAt = Date.now();

  constructor(fleet: Fleet, bundle: string, random: Random) {
    this.#fleet = fleet;
    this.bundle = bundle;
    this.#random = random;
    fleet.followers.set(bundle, this);
  }

  async begin(): Promise<void> {
    for (const { server } of Object.values(this.#fleet.clusters)) {
      await server.ok('POST', '/api/v1/namespaces', { metadata: { name: this.bundle } });
    }
  }

  saw(cluster: ClusterName, event: Body): void {
    const seen = seenIn(cluster, event);
    this.log.splice(this.log.findLastIndex(({ at }) => at <= seen.at) + 1, 0, seen);
    this.#trail.push(describeSeen(seen));
    this.#movedAt = Date.now();
    if (seen.by === 'controller' || seen.did === 'delete' || event.objectRef.resource === 'configmaps') return;
    const { clusters, tally } = this.#fleet;
    const release = this.releases.find(({ name }) => name === seen.release);
    answer(clusters[cluster].server, cluster, event.responseObject, release, 100 + this.#random.below(300)).catch(
      (error) => tally.judge('run', { wrong: `a controller failed: ${messageOf(error)}` }),
    );
  }

  struck({ how, to, step }: Strike): void {
    this.#fleet.tally.count('faults', `worker: ${how} a write to the ${to}`);
    this.#fleet.tally.count('steps struck', step);
    // Recovery is timed from the last strike, and a plan has only so many.
    this.#movedAt = Date.now();
    this.#trail.push(`${new Date().toISOString().slice(11, 23)} ${how} ${step}`);
  }

  /** Returns whether the clusters came to rest as they should. */
  async play({ wish, replaces, edits, kills }: Story): Promise<boolean> {
    const { product, tally } = this.#fleet;
    const [from, logged] = [this.releases.length, this.log.length];
    this.#trail = [JSON.stringify({ wish, replaces, edits, kills })];
    await product.order({ bundle: this.bundle, kills });
    if (replaces !== undefined) {
      await this.#apply(replaces.wish);
      await this.#until(async () => {
        if (this.log.slice(logged).filter(({ by }) => by === 'tidemark').length >= replaces.afterWrites) return true;
        return /Finished|Failed|Awaiting/.test((await this.#newest())?.rollout?.phase);
      });
    }
    const release = await this.#apply(wish);
    // A release that was replaced may have reached prod already.
    const waiting = edits && replaces === undefined ? this.finished : undefined;
    if (waiting !== undefined) await this.#editProd();
    if (waiting !== undefined && wish.manual) await this.#expect('prod', waiting);
    if (!wish.isPlain) await this.#until(() => this.#seeThrough(release));

    if (wish.flaw === undefined) this.finished = release;
    // A canary that halted has a part of each release.
    const settled = wish.flaw === undefined || wish.rollsBack ? CLUSTERS : (['prod'] as const);
    let isAtRest = true;
    for (const cluster of settled) isAtRest = (await this.#expect(cluster, this.finished)) && isAtRest;
    await product.order({ bundle: this.bundle, kills: undefined });
    await this.judge(from);
    tally.count('work', wish.isPlain ? 'plain applies' : `rollouts: ${wish.flaw ?? 'good'}`);
    if (replaces !== undefined) tally.count('work', 'rollouts that a newer one cut into');
    return isAtRest;
  }

  /** Judges the writes that are new, and the hooks and the end of the releases from an index on. */
  async judge(from: number): Promise<void> {
    const { log, releases } = this;
    let revisions: Body[] = [];
    await insist('cannot list the revisions', async () => (revisions = await this.#revisions(100)).length > 0);
    await this.#fleet.follow();
    for (const write of log.filter((one) => one.by === 'tidemark' && !this.#judged.has(one))) {
      this.#judged.add(write);
      const release = releases.find(({ name }) => name === write.release);
      const isOfHook = Object.values<readonly string[]>(HOOKS).flat().includes(write.name);
      if (write.did === 'delete' && !isOfHook) this.#tell('P9', checkPrune(write, releases, log));
      if (release === undefined || release.isPlain) continue;
      this.#tell('P9', checkWave(write, release, log));
      if (write.cluster === 'prod') this.#tell('P9', checkStage(write, release, log, this.#fleet.passed));
    }
    for (const [i, release] of releases.entries()) {
      if (release.isPlain) continue;
      const hasFinished = revisions.find(({ message }) => message === release.name)?.rollout.phase === 'Finished';
      const hooks = checkHooks(release, hasFinished, log);
      // An earlier release's hook must not run again either, as it might in a rollback.
      for (const verdict of hooks) if (i >= from || 'wrong' in verdict) this.#tell('hooks', verdict);
      if (i >= from) this.#tell('rollbacks', checkEnd(release, i === releases.length - 1, revisions));
    }
  }

  /** Only the first violation of a story has its trail. */
  #tell(subject: 'P5' | 'P9' | 'hooks' | 'rollbacks', verdict: Verdict): void {
    const explained = (wrong: string): string => [`${this.bundle}: ${wrong}`, ...this.#trail.splice(0)].join('\n  ');
    this.#fleet.tally.judge(subject, 'fine' in verdict ? verdict : { wrong: explained(verdict.wrong) });
  }

  /** Repeats the apply until its revision exists. The guard keeps a lost reply from making a second one. */
  async #apply(wish: Wish): Promise<Release> {
    const release: Release = { ...wish, name: `release-${this.releases.length + 1}` };
    this.releases.push(release);
    const manifests = manifestsOf(release).map((object) => ({ object, source: 'soak' }));
    let refusal = '';
    await insist(`cannot apply ${release.name} of ${this.bundle}`, async () => {
      const revisions = await this.#revisions(3);
      if (revisions.some(({ message }) => message === release.name)) return true;
      const uploaded = await this.#request('POST', '/pieces', { manifests });
      if (uploaded.status !== 200) return false;
      const { status, body } = await this.#request('POST', '/revisions', {
        target: { clusters: CLUSTERS },
        namespace: this.bundle,
        options: optionsOf(release),
        message: release.name,
        ifRevision: revisions[0]?.number ?? 0,
        pieces: [uploaded.body.piece],
        objects: uploaded.body.digests.map((digest: string) => ({ digest, source: 'soak' })),
      });
      refusal = status === 400 ? body.message : '';
      return status === 200 || status === 400;
    });
    if (refusal !== '') throw new Error(refusal);
    return release;
  }

  /** Promotes the release when it waits for that. Returns true once it, and any rollback of it, has ended. */
  async #seeThrough(release: Release): Promise<boolean> {
    const { number, rollout, action } = (await this.#newest()) ?? {};
    if (rollout?.phase === 'AwaitingPromotion') {
      // A rollout that would not wait gets the time to show it.
      await sleep(300);
      release.promotedAt ??= Date.now();
      const { status } = await this.#request('POST', '/promote', { ifRevision: number });
      if (status === 200) this.#fleet.tally.count('work', 'promotions');
    }
    if (rollout === undefined) return action === 'rollback';
    return rollout.phase === 'Finished' || (rollout.phase === 'Failed' && rollout.failure.restores === undefined);
  }

  async #editProd(): Promise<void> {
    const { bundle } = this;
    const image = [{ op: 'replace', path: '/spec/template/spec/containers/0/image', value: BY_HAND }];
    const [method, path, body] = this.#random.pick([
      ['PATCH', `${PATHS.configmaps(bundle)}/settings`, { data: { release: BY_HAND } }],
      ['DELETE', `${PATHS.configmaps(bundle)}/only-${this.finished?.name}`, undefined],
      ['PATCH', `${PATHS.deployments(bundle)}/db`, image],
      ['PATCH', `${PATHS.deployments(bundle)}/web`, image],
    ] as const);
    const { status } = await this.#fleet.clusters.prod.server.request(method, `${path}?fieldManager=kubectl`, body);
    // If the apply's reply was slow, prod may have gone on and pruned the object.
    if (status === 200) this.#fleet.tally.count('work', 'hand edits in the waiting cluster');
  }

  async #expect(cluster: ClusterName, release: Release | undefined): Promise<boolean> {
    const look = async (): Promise<Verdict> =>
      checkHoldings(cluster, release?.name ?? '', await this.#holdings(cluster));
    const holds = await this.#until(async () => 'fine' in (await look()));
    this.#tell('P5', await look());
    return holds;
  }

  async #holdings(cluster: ClusterName): Promise<Holdings> {
    const { server } = this.#fleet.clusters[cluster];
    const lists = await Promise.all(
      [PATHS.configmaps, PATHS.deployments].map((path) => server.ok('GET', path(this.bundle))),
    );
    const objects: Body[] = lists.flatMap(({ items }) => items);
    return Object.fromEntries(
      objects.map((one) => [one.metadata.name, `${releaseOf(one)} ${one.data?.region ?? ''}`.trim()]),
    );
  }

  /** Gives up when the clusters have seen no write, and the workers no strike, for a long time. Tidemark's status only says how to save time. */
  async #until(isSo: () => Promise<boolean>): Promise<boolean> {
    const fleet = this.#fleet;
    const startedAt = Date.now();
    let busyAt = startedAt;
    // Asking is load, so a slow answer makes for a longer pause.
    for (
      let askedAt;
      (askedAt = Date.now()), !(await isSo());
      await sleep(150 + Math.min(4 * (Date.now() - askedAt), 2 * SECOND))
    ) {
      const isEndless = Date.now() - startedAt > 10 * RECOVERY;
      const isStuck = isEndless || Date.now() - Math.max(startedAt, this.#movedAt) > RECOVERY;
      if (!(await fleet.product.order({ isIdle: this.bundle }))) busyAt = Date.now();
      if (!isStuck && Date.now() - Math.max(busyAt, this.#movedAt) < QUIET) continue;
      const status = JSON.stringify((await this.#request('GET', '')).body?.clusters ?? []);
      if (isStuck) {
        this.#trail.push(`its status: ${status}`);
        return false;
      }
      await (AWAITS_ITS_REQUEST.test(status) ? fleet.leap() : fleet.sync());
      busyAt = askedAt = Date.now();
    }
    return true;
  }

  async #newest(): Promise<Body> {
    return (await this.#revisions(1))[0];
  }

  /** Newest first. It is empty if no answer came. */
  async #revisions(limit: number): Promise<Body[]> {
    return (await this.#request('GET', `/revisions?limit=${limit}`)).body?.revisions ?? [];
  }

  #request(method: 'GET' | 'POST', path: string, body?: object): Promise<{ status: number; body: Body }> {
    return this.#fleet.product.request(method, `/v1/bundles/${this.bundle}${path}`, body);
  }
}
