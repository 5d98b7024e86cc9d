import { describe, expect, test } from 'vitest';
import { MINUTE } from '../../lib/common/time.ts';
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

  test('a timeout fails it after a last look, or when none comes, and names every cluster that is late', () => {
    const clusters = [held('a', 'Unknown'), held('b', 'Progressing', { since: MINUTE })];
    expect(decide(revisionWith(), clusters, 9 * MINUTE)).toMatchObject({ until: 10 * MINUTE, recheck: [] });
    expect(decide(revisionWith(), clusters, 10 * MINUTE)).toMatchObject({ kind: 'wait', recheck: ['a'] });
    const failure = { cluster: 'a', timedOut: true, reason: 'a was not healthy after 10m (nor b): why' };
    expect(decide(revisionWith(), clusters, 12 * MINUTE)).toMatchObject({ failure });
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

  test('a stage that has lost all its clusters has shown nothing', () => {
    expect(decide(revisionWith(), [], 0).kind).toBe('fail');
  });

  test('a rollback to a revision that finished neither soaks nor waits for promotion', () => {
    const revision = revisionWith({ soakMs: MINUTE, manual: true }, {}, { atOnce: true });
    expect(decide(revision, [healthy('a')], 0).kind).toBe('pass');
  });
});
