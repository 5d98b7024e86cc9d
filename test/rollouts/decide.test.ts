import { describe, expect, test } from 'vitest';
import { MINUTE } from '../../lib/common/time.ts';
import { withHoldups } from '../../lib/reconcile/rollout/progress.ts';
import { decide } from '../../lib/rollouts/decide.ts';
import { standingOf } from '../../lib/rollouts/standing.ts';

const revisionWith = (options: object = {}, rollout: object = {}, rest: object = {}) => ({
  number: 5,
  options: { rollout: { healthTimeoutMs: 10 * MINUTE, soakMs: 0, manual: false, ...options } },
  rollout: { phase: 'Progressing', stage: 1, stageStartedAt: 0, stages: [{}, {}], ...rollout },
  ...rest,
});
const healthy = (cluster: string, more: object = {}) => ({
  cluster,
  stage: 1,
  holdups: [],
  since: 0,
  seenAt: 0,
  ...more,
});
const held = (cluster: string, health: string, more: object = {}) =>
  healthy(cluster, { holdups: [{ health, reason: 'why' }], ...more });

describe('what a rollout does next', () => {
  test('health at the revision before does not count', () => {
    const progress = { revision: 4, done: true, holdups: [], since: 0, seenAt: 0 };
    expect(standingOf(revisionWith(), { progress }, undefined).holdups).toHaveLength(1);
    expect(standingOf(revisionWith(), { progress: { ...progress, revision: 5 } }, undefined).holdups).toEqual([]);
  });

  test('a soak ends only on the word of a check made after its time', () => {
    const revision = revisionWith({ soakMs: MINUTE });
    const seen = healthy('a', { seenAt: 3 * MINUTE });
    const late = healthy('b', { since: MINUTE, seenAt: MINUTE });
    expect(decide(revision, [seen, late], MINUTE)).toMatchObject({ phase: 'Soaking', until: 2 * MINUTE, recheck: [] });
    expect(decide(revision, [seen, late], 60 * MINUTE)).toMatchObject({ phase: 'Soaking', recheck: ['b'] });
    expect(decide(revision, [seen, { ...late, seenAt: 2 * MINUTE }], 60 * MINUTE).kind).toBe('pass');
  });

  test('a timeout fails it after one more check, or when none ends, and names every cluster that is late', () => {
    const clusters = [held('a', 'Unknown'), held('b', 'Progressing', { since: MINUTE })];
    expect(decide(revisionWith(), clusters, 9 * MINUTE)).toMatchObject({ until: 10 * MINUTE, recheck: [] });
    expect(decide(revisionWith(), clusters, 10 * MINUTE)).toMatchObject({ kind: 'wait', recheck: ['a'] });
    const failure = { cluster: 'a', timedOut: true, reason: 'a was not healthy after 10m (nor b): why' };
    // After an outage of the workers, the wait for that check still starts only when it is asked for.
    expect(decide(revisionWith(), clusters, 60 * MINUTE)).toMatchObject({
      recheck: ['a', 'b'],
      recheckedAt: 60 * MINUTE,
    });
    expect(decide(revisionWith({}, { recheckedAt: 60 * MINUTE }), clusters, 62 * MINUTE)).toMatchObject({ failure });
    const looked = [{ ...clusters[0], seenAt: 10 * MINUTE }, clusters[1]];
    expect(decide(revisionWith(), looked, 10 * MINUTE)).toMatchObject({ failure });
  });

  test('only a failure takes back a stage that has passed, or one that awaits promotion', () => {
    const second = revisionWith({}, { stage: 2 });
    expect(decide(second, [held('a', 'Unknown'), healthy('b', { stage: 2 })], 60 * MINUTE).kind).toBe('pass');
    expect(decide(second, [held('a', 'Degraded'), healthy('b', { stage: 2 })], 0).kind).toBe('fail');
    const awaiting = revisionWith({ manual: true }, { phase: 'AwaitingPromotion' });
    expect(decide(awaiting, [held('a', 'Unknown')], 60 * MINUTE).kind).toBe('wait');
    expect(decide(awaiting, [held('a', 'Degraded')], 0).kind).toBe('fail');
  });

  test('pods that fail in a stage that has passed hold the current one, up to the timeout', () => {
    const crashing = healthy('a', { holdups: [{ health: 'Progressing', reason: 'crash', podsFail: true }] });
    const second = revisionWith({}, { stage: 2 });
    expect(decide(second, [crashing, healthy('b', { stage: 2 })], MINUTE)).toMatchObject({ waitsFor: 'a' });
    const awaiting = revisionWith({ manual: true }, { phase: 'AwaitingPromotion' });
    expect(decide(awaiting, [{ ...crashing, seenAt: 10 * MINUTE }], 10 * MINUTE).kind).toBe('fail');
  });

  test('a soak that keeps starting again fails in the end', () => {
    const lapsedAt = (time: number) => [held('a', 'Progressing', { doneAt: 0, since: time, seenAt: time })];
    const revision = revisionWith({ soakMs: 5 * MINUTE });
    expect(decide(revision, lapsedAt(14 * MINUTE), 14 * MINUTE).kind).toBe('wait');
    expect(decide(revision, lapsedAt(16 * MINUTE), 16 * MINUTE).failure.reason).toBe(
      'a did not stay healthy for 5m: why',
    );
  });

  test('one check with a clock that is behind shortens no soak', () => {
    const healthySince = { done: true, holdups: [], since: 60 * MINUTE, seenAt: 60 * MINUTE };
    expect(withHoldups(withHoldups(healthySince, [], 0), [], 61 * MINUTE).since).toBe(61 * MINUTE);
    expect(withHoldups(healthySince, [], 61 * MINUTE).since).toBe(60 * MINUTE);
  });

  test('a first stage that has lost all its clusters has shown nothing, and a later one is passed over', () => {
    expect(decide(revisionWith(), [], 0).kind).toBe('fail');
    expect(decide(revisionWith({ soakMs: MINUTE }, { stage: 2 }), [healthy('a')], 0).kind).toBe('pass');
  });

  test('a rollback to a revision that finished neither soaks nor waits for promotion', () => {
    const revision = revisionWith({ soakMs: MINUTE, manual: true }, {}, { atOnce: true });
    expect(decide(revision, [healthy('a')], 0).kind).toBe('pass');
  });
});
