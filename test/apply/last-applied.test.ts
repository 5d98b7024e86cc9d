import { expect, test } from 'vitest';
import { parseLastApplied, printLastApplied } from '../../lib/apply/last-applied.ts';

test('the last-applied state is read and written under the names of the stored format', () => {
  const stored = {
    uid: 'u',
    lent: { replicas: 'r', scalePath: ['spec', 'replicas'], restartedAt: 'a', caBundles: 'c' },
    settled: { uid: 'u', pairs: ['p'] },
    contests: [{ path: 'data.a', manager: 'm', echoes: 1, level: 1, repairedAt: 1, trips: 0, retryAt: 0 }],
    inSync: { situation: 'one', findings: { extra: [], yielded: [] } },
    failure: { situation: 'two', count: 1, code: 422, message: 'no', retryAt: 5 },
  };
  const read = parseLastApplied(JSON.stringify(stored));
  expect(read).toMatchObject({
    handover: stored.lent,
    normalized: stored.settled,
    repairCounters: stored.contests,
    inSync: { inputHash: 'one' },
    failure: { inputHash: 'two' },
  });
  expect(JSON.parse(printLastApplied(read))).toEqual(stored);
});
