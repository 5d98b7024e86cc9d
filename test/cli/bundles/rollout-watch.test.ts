import { describe, expect, it, vi } from 'vitest';
import { rolloutEndings } from '../../../lib/bundles/rollout-endings.ts';
import { changesSince, frameOf } from '../../../lib/cli/bundles/progress.ts';
import { printRevisions } from '../../../lib/cli/bundles/revisions.ts';
import { rolloutOptions } from '../../../lib/cli/bundles/rollout-flags.ts';
import { printBundle, printFleet } from '../../../lib/cli/bundles/status.ts';
import { RevisionWatch } from '../../../lib/cli/bundles/watch.ts';
import { watchedLines } from '../../../lib/cli/bundles/watched-text.ts';
import { StatusError } from '../../../lib/common/errors.ts';
import { MINUTE } from '../../../lib/common/time.ts';
import { bounded, MAX_EVIDENCE_BYTES } from '../../../lib/rollouts/evidence.ts';

const object = { apiVersion: 'apps/v1', kind: 'Deployment', namespace: 'shop', name: 'web' };
const cluster = (name: string, health = 'Progressing', reason = 'it starts') => ({
  cluster: name,
  state: 'InSync',
  health,
  revision: 2,
  atRest: true,
  counts: {},
  objects: [{ ...object, state: 'InSync', health, healthReason: reason }],
  dropped: [],
  rollout: { stage: 1, state: health === 'Progressing' ? 'Rolling' : 'Done', holdups: [{ object, health, reason }] },
});
const stages = [{ selector: 'env=canary', clusters: ['a'] }, { clusters: ['b'] }];
const rollout = (phase: string, more = {}) => ({ revision: 2, phase, stage: 1, stages, ...more });
const made = { bundle: 'shop', author: 'ann', createdAt: 0 };
const status = (phase: string, more = {}) => ({
  ...made,
  revision: 2,
  state: 'InSync',
  health: 'Progressing',
  rollout: rollout(phase),
  clusters: [cluster('a')],
  unrecorded: [],
  ...more,
});
const options = { rollout: { healthTimeoutMs: 10 * MINUTE, soakMs: 60 * MINUTE, stages: ['env=canary'] } };
const revision = { ...made, number: 2, action: 'apply', objects: 1, target: { clusters: ['a'] }, options };
const evidence = { changes: [], pods: [], events: [], notes: ['pods is not recorded'] };
const failure = { cluster: 'a', reason: 'a: it broke', holdups: [], restores: 1 };
const failed = rollout('Failed', { failure: { ...failure, evidence } });

function printed(print: () => void) {
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  print();
  const text = write.mock.calls.join('');
  write.mockRestore();
  return text;
}

it('sends only the options that were given, and refuses those that need a rollout', () => {
  expect(JSON.stringify(rolloutOptions({ stage: [], manual: false }))).toBe('{}');
  for (const flags of [{ waitHealthy: true }, { rollout: true }]) {
    expect(JSON.stringify(rolloutOptions(flags))).toBe('{"rollout":{}}');
  }
  expect(rolloutOptions({ stage: ['a=b'], soak: 5 })).toEqual({ rollout: { stages: ['a=b'], soakMs: 5 } });
  expect(rolloutOptions({ rollbackOnFailure: true })).toEqual({ rollout: { rollbackOnFailure: true } });
  expect(() => rolloutOptions({ soak: 0 })).toThrow('--soak needs a rollout');
  expect(() => rolloutOptions({ healthTimeout: MINUTE })).toThrow('--health-timeout needs a rollout');
  expect(() => rolloutOptions({ manual: true })).toThrow('--manual needs --stage');
});

it('names each safeguard that a revision drops', () => {
  const before = { rollout: { ...options.rollout, manual: true, rollbackOnFailure: true }, healthyWhen: ['Job:true'] };
  const ends = rolloutEndings(before, {});
  expect(ends.map(({ what }) => what).join()).toBe('rollout,stages,soak,manual,rollbackOnFailure,healthyWhen');
  expect(ends[1].message).toBe('ends --stage env=canary: every cluster gets this revision at once');
  expect([rolloutEndings(before, before), rolloutEndings({}, before)]).toEqual([[], []]);
});

describe('watching', () => {
  /** `answer` is given the minutes that have passed on a clock which only sleeping moves. */
  function watching(answer: (minutes: number, path: string) => object, timeout = Infinity) {
    let time = 0;
    const clock = { now: () => time, sleep: async (ms: number) => void (time += ms) };
    const api = { get: async (path: string) => answer(time / MINUTE, path) };
    return new RevisionWatch({ api, clock, timeout, display: { show() {}, say() {} } }, revision);
  }
  const outcomeOf = async (...args: Parameters<typeof watching>) =>
    (await watching(...args).untilRolloutRests()).outcome;

  it('outlasts a health timeout, a soak and a restart, unless --timeout is given', async () => {
    const slow = (minutes: number) => {
      if (minutes > 2 && minutes < 4) throw new StatusError('cannot reach Tidemark', 503);
      return status(minutes < 11 ? 'Progressing' : minutes < 72 ? 'Soaking' : 'Finished');
    };
    expect([await outcomeOf(slow), await outcomeOf(slow, 5 * MINUTE)]).toEqual(['Finished', 'TimedOut']);
  });

  it('gives up on a server that has stalled or stays away', async () => {
    expect(await outcomeOf(() => status('Progressing'))).toBe('Stalled');
    await expect(outcomeOf(() => Promise.reject(new StatusError('away', 503)))).rejects.toThrow('without an answer');
  });

  it.each([
    ['Finished', 'Finished'],
    ['Soaking', 'Replaced'],
  ])('takes a rollout that was %s when a newer revision came as %s', async (phase, outcome) => {
    const revisions = [{ ...revision, rollout: rollout(phase) }];
    const newer = status('Progressing', { revision: 3 });
    expect(await outcomeOf((_, path) => (path.endsWith('revisions') ? { revisions } : newer))).toBe(outcome);
  });

  it('waits for evidence that comes late, and not for ever for a rollback', async () => {
    const at = (minutes: number) => status('', { rollout: minutes < 0.05 ? rollout('Failed', { failure }) : failed });
    const text = JSON.stringify(watchedLines(revision, await watching(at).untilRolloutRests(), 0));
    expect(text).toMatch(/pods is not recorded.*has not been made yet/);
  });

  it.each([
    ['Unjudged', 'Healthy', 'shop/web is Unjudged in a'],
    ['Degraded', 'Unhealthy', 'Degraded in a'],
    ['Progressing', 'Unhealthy', 'Progressing in a'],
    [undefined, 'Unhealthy', 'reports no health'],
  ])("reports today's health of %s as %s", async (health, outcome, text) => {
    const watched = await watching(() => status('Finished', { health, clusters: [cluster('a', health)] })).untilHealthy(
      1,
    );
    expect(watched.outcome).toBe(outcome);
    expect(JSON.stringify(watchedLines(revision, watched, 0))).toContain(text);
  });
});

it('fits 100 clusters on a small screen, with the one that holds the stage, and escapes its text', () => {
  const clusters = Array.from({ length: 99 }, (_, i) => cluster(`c${i}`, 'Healthy'));
  clusters.push(cluster('slow', 'Progressing', `\u001b[2J\n${'x'.repeat(200)}`));
  const frame = frameOf(status('Progressing', { clusters }), 0, { columns: 70, rows: 10 }).map(({ text }) => text);
  expect(frame).toHaveLength(9);
  for (const text of frame) expect(text).toMatch(/^[ -~…]{1,69}$/);
  expect(frame[2]).toContain('slow: Deployment shop/web is Progressing: \\u001b[2J\\n');
});

it('gives one plain line for each change', () => {
  const after = status('Progressing', { clusters: [cluster('a', 'Healthy')] });
  expect([changesSince(status('Progressing'), after), changesSince(after, after)]).toEqual([['a: done, Healthy'], []]);
  const silentFor = (age: string) => {
    const holdups = [{ health: 'Unknown', reason: `the forwarder has been silent for ${age}` }];
    return status('Progressing', {
      clusters: [{ ...cluster('a', 'Unknown'), rollout: { state: 'Rolling', holdups } }],
    });
  };
  expect(changesSince(silentFor('58s'), silentFor('1m2s'))).toEqual([]);
});

it('prints a failure after its rollback, and the status of a server that sends no health', () => {
  expect(printed(() => printBundle(status('Finished', { revision: 3, rolledBack: failed })))).toMatch(
    /automatic rollback to revision 1.*a: it broke.*pods is not recorded.*WHY +HEALTH/s,
  );
  const revisions = [
    { ...revision, undoes: 2, rollout: rollout('Finished') },
    { ...revision, rollout: failed },
    { ...revision, rollout: rollout('Soaking') },
  ];
  expect(printed(() => printRevisions(revisions))).toMatch(
    /automatic, undoes 2; finished.*failed at stage 1.*replaced at stage 1.*pods is not recorded/s,
  );
  const objects = [{ ...object, state: 'InSync' }];
  const clusters = [{ cluster: 'a', state: 'InSync', counts: {}, objects, dropped: [] }];
  const old = status('', { health: undefined, rollout: undefined, clusters });
  expect(printed(() => printBundle(old))).not.toMatch(/undefined|health/i);
  expect(printed(() => printFleet({ bundles: [old], pauses: [], unrecorded: [] }))).not.toMatch(/undefined|health/i);
});

it('cuts evidence to its size, keeps the first of each list, and says what it cut', () => {
  const many = (item: object) => Array.from({ length: 200 }, (_, i) => ({ ...item, i }));
  const text = '世'.repeat(300);
  const cut = bounded({ changes: many({ text }), pods: many({ text }), events: many({ text }), notes: [] });
  expect(Buffer.byteLength(JSON.stringify(cut))).toBeLessThanOrEqual(MAX_EVIDENCE_BYTES);
  expect([cut.changes[0].i, cut.pods[0].i, cut.events[0].i]).toEqual([0, 0, 0]);
  expect(cut.notes.join()).toContain(`${200 - cut.pods.length} more failing pods`);
});
