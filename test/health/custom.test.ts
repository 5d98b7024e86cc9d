import { expect, test } from 'vitest';
import { healthOf } from '../../lib/health/judge.ts';

/** `Ready=False:Why@1` is a condition with a reason and an observed generation. */
const has = (...written) => ({
  conditions: written.map((text) => {
    const [, type, status, reason, generation] = /^(\w+)=(\w+)(?::(\w+))?(?:@(\d))?$/.exec(text);
    return { type, status, ...(reason && { reason }), ...(generation && { observedGeneration: Number(generation) }) };
  }),
});
const judge = (status, spec = {}) =>
  healthOf({ apiVersion: 'example.com/v1', kind: 'Widget', metadata: { generation: 2 }, spec, status });

const CASES = {
  Healthy: [
    has('Ready=True'),
    has('Ready=true@2', 'Released=True@1', 'FetchFailed=True@1'),
    has('Available=True', 'Degraded=False', 'Progressing=True:NewReplicaSetAvailable'),
    has('Ready=True', 'Active=False:NoTraffic', 'BackupReady=False', 'ContinuousArchiving=True'),
    has('Ready=True', 'NoErrors=True', 'ScalingActive=True'),
    has('Ready=False', 'Ready=True'),
    { observedGeneration: '2', ...has('Synced=True') },
    { observedGeneration: '7bcdbf7bd9', phase: 'Healthy' },
    { observedGeneration: '8575574967', phase: 'Healthy' },
    { phase: 'Cluster in healthy state' },
    { state: 'RUNNING' },
    { phase: 'Gibbous', ...has('Ready=True') },
    { readyToUse: true },
    { jobState: { state: 'COMPLETED' } },
    { replicas: 2, readyReplicas: 2 },
    { parents: [has('Accepted=True', 'ResolvedRefs=True')] },
    { phase: 'Ready', history: [{ phase: 'Failed' }] },
  ],
  Unjudged: [
    null,
    {},
    'Ready',
    { conditions: [] },
    { observedGeneration: 2, url: 'x' },
    { phase: 'Gibbous' },
    has('Degraded=False'),
    has('Launched=True'),
    has('Ready=True', 'Paused=True'),
    has('Complete=True:JobFailed'),
    has('Ready=True', 'BackupSucceeded=False:UploadFailed'),
    has('Ready=True', 'LastBackupFailed=True'),
    { phase: 'Ready', components: { db: { state: 'Error' } } },
    { phase: 'Ready', lastRunStatus: 'Failed' },
    { phase: 'Ready', backupStatus: 'Failed' },
    { phase: 'Ready', error: { message: 'x' } },
    { ...has('Programmed=True'), listeners: [has('Accepted=False:Invalid')] },
  ],
  Progressing: [
    has('Ready=False'),
    has('Ready=Unknown:LastAttemptFailed'),
    has('Ready=False:DependencyNotReady'),
    has('Ready=True@1'),
    has('Ready=False:InstallFailed@1'),
    { observedGeneration: 2, ...has('Ready=True@1') },
    { observedGeneration: 1, ...has('Ready=True') },
    { observedGeneration: '1', phase: 'Failed' },
    has('Ready=True', 'UpgradePending=True'),
    has('Ready=False:FetchFailed', 'Reconciling=True'),
    has('NotReady=True'),
    has('DatabaseReady=True', 'CacheReady=False'),
    { phase: 'Rebalancing', ...has('Ready=True') },
    { phase: 'NotReady' },
    { phase: 'Running', startedAt: '2026-01-01T00:00:00Z' },
    { phase: 'Running', replicas: 3, readyReplicas: 2 },
    { ready: false },
  ],
  Degraded: [
    has('Stalled=True', 'Reconciling=True'),
    has('Ready=False:ErrRegister'),
    has('Ready=True', 'Synced=False:ReconcileError'),
    has('Available=True', 'Degraded=True'),
    has('Available=True', 'Progressing=False:ProgressDeadlineExceeded'),
    has('InvalidSpec=True'),
    { phase: 'Failed' },
    { certificateStatus: 'Failed' },
    { statuses: { east: { state: 'Ready' }, west: { state: 'Rejected' } } },
    { state: 'CONFIG_ERROR' },
    { phase: 'Ready', health: 'red' },
    { failureMessage: 'the machine is gone' },
    { parents: [has('Accepted=True'), has('Accepted=False:Invalid')] },
  ],
};

for (const [state, statuses] of Object.entries(CASES)) {
  test.for(statuses.map((status) => [JSON.stringify(status), status]))(`%s is ${state}`, ([, status]) => {
    expect(judge(status).state).toBe(state);
  });
}

test('a suspended resource holds no gate, unless it has failed', () => {
  expect(judge(has('Ready=True'), { suspend: true })).toEqual({ state: 'Unjudged', reason: 'it is suspended' });
  expect(judge({ phase: 'Paused' }, { paused: true }).state).toBe('Unjudged');
  expect(judge({ phase: 'Failed' }, { paused: true }).state).toBe('Degraded');
});

test("the reason is in the controller's words", () => {
  const conditions = [{ type: 'Ready', status: 'False', reason: 'ConfigError', message: 'no such\nissuer' }];
  expect(judge({ conditions }).reason).toBe('Ready is False: ConfigError: no such issuer');
});
