import { expect, test } from 'vitest';
import type { AuditedWrite } from '../../lib/audit/events.ts';
import { userOf, type SeenChange } from '../../lib/audit/join.ts';
import { skewFrom } from '../../lib/audit/minutes.ts';
import { factsOf } from '../../lib/audit/seen.ts';
import { whoDrifted } from '../../lib/changes/drifted-by.ts';
import { describeUser } from '../../lib/contract/changes.ts';
import { hideValues } from '../../lib/kube/hide-values.ts';
import { HIDDEN } from '../../lib/kube/sensitive.ts';

// Version 12 was written at 60.205 s, and seen 5 ms later. The version before it was seen at 50 s.
const UNDATED: SeenChange = {
  action: 'modified',
  uid: 'u',
  labels: { app: 'a' },
  version: '12',
  seenAt: 60_210,
  seenBy: 60_210,
  previous: { version: '9', seenAt: 50_010, second: 50_000 },
};
const DATED: SeenChange = { ...UNDATED, dated: { second: 60_000, managers: ['kubectl'] } };
const DELETED: SeenChange = { ...UNDATED, action: 'deleted' };
const MARKED: SeenChange = { ...UNDATED, action: 'terminating', dated: { second: 60_000 } };
const seen = (change: SeenChange, seenAt: number) => ({ ...change, seenAt, seenBy: seenAt });

function by(user: string, start: number, more: Partial<AuditedWrite> = {}): AuditedWrite {
  return { user, verb: 'update', resource: 'pods', name: 'a', start, end: start + 8, manager: 'kubectl', ...more };
}
const v12 = { version: '12' };
const gone = { verb: 'delete', uid: 'u' } as const;
const perhapsGone = { ...gone, mayBeDryRun: true } as const;
const swept = { verb: 'delete', name: undefined, selector: 'app=a', mayBeDryRun: true } as const;

test.each<[string, SeenChange, AuditedWrite[], string | undefined]>([
  ['a no-op after the write', DATED, [by('bob', 61_300, v12), by('ann', 60_200, v12)], 'ann'],
  ['an event that came twice', DATED, [by('ann', 60_200, v12), by('ann', 60_200, v12)], 'ann'],
  ['two requests at once', DATED, [by('ann', 60_200, v12), by('bob', 60_203, v12)], undefined],
  ['a no-op alone', DATED, [by('bob', 61_300, v12)], undefined],
  ['a no-op alone, in the same second', DATED, [by('bob', 60_220, v12)], undefined],
  ['a no-op alone, with a late forwarder', seen(DATED, 90_000), [by('bob', 61_300, v12)], undefined],
  ['a no-op alone, by another program', seen(DATED, 60_900), [by('bob', 60_300, { ...v12, manager: 'x' })], undefined],
  ['a no-op alone, after a scaling', UNDATED, [by('bob', 60_220, v12)], undefined],
  ['a no-op PUT alone', DATED, [by('bob', 60_206, { ...v12, basedOn: '12' })], undefined],
  ['a no-op just before a watch resumed', { ...UNDATED, resumedAt: 60_205 }, [by('bob', 60_200, v12)], undefined],
  ['a PUT, however late it is seen', seen(UNDATED, 80_000), [by('ann', 60_200, { ...v12, basedOn: '9' })], 'ann'],
  ['a scaling', UNDATED, [by('ann', 60_200, v12)], 'ann'],
  ['a scaling that is seen late', seen(UNDATED, 62_000), [by('ann', 60_200, v12)], 'probably ann'],
  ['a scaling that is seen far too late', seen(UNDATED, 70_000), [by('ann', 60_200, v12)], undefined],
  ['a clock that is behind', seen(DATED, 57_000), [by('ann', 60_200, v12), by('bob', 61_300, v12)], 'probably ann'],
  ['another object of that name', DATED, [by('ann', 60_200, { ...v12, uid: 'other' })], undefined],
  ['a timeout before a no-op', DATED, [by('ann', 60_100, { unsure: true }), by('bob', 60_200, v12)], undefined],
  ['a timeout alone', DATED, [by('ann', 60_200, { unsure: true })], undefined],
  ['impersonation', DATED, [by('ann', 60_200, { ...v12, impersonatedBy: 'root' })], 'root as ann'],

  ['no reply', DATED, [by('bob', 59_200), by('ann', 60_200), by('eve', 61_300)], 'probably ann'],
  ['no reply, and two in one second', DATED, [by('bob', 60_100), by('ann', 60_200)], undefined],
  ['no reply to a PUT', DATED, [by('ann', 60_200, { basedOn: '9' }), by('bob', 60_209, { basedOn: '12' })], 'ann'],
  ['no reply, and a field removed', UNDATED, [by('bob', 50_000), by('ann', 60_200)], 'probably ann'],
  ['no reply, and a forwarder that may be late', UNDATED, [by('bob', 55_000), by('ann', 60_200)], undefined],
  ['no reply, and only the write before', seen(UNDATED, 50_100), [by('bob', 50_000)], undefined],
  [
    'no reply, and a clock that is behind',
    { ...UNDATED, previous: { version: '9', seenAt: 48_000, second: 50_000 } },
    [by('bob', 60_200)],
    undefined,
  ],

  ['a deletion', seen(DELETED, 80_000), [by('ann', 60_200, gone)], 'ann'],
  [
    'a dry run, then a deletion',
    DELETED,
    [by('bob', 60_100, perhapsGone), by('ann', 60_200, perhapsGone)],
    'probably ann',
  ],
  ['what may be a dry run alone', DELETED, [by('bob', 59_200, perhapsGone)], undefined],
  [
    'a collection',
    DELETED,
    [by('ann', 60_200, swept), by('bob', 60_200, { ...swept, selector: 'app=b' })],
    'probably ann',
  ],
  ['a collection and a name', DELETED, [by('ann', 60_200, swept), by('bob', 60_100, perhapsGone)], undefined],
  [
    'a grace period',
    MARKED,
    [by('ann', 60_200, { ...gone, ...v12 }), by('node', 60_500, { ...gone, version: '14' })],
    'ann',
  ],
  ['a second deletion alone', MARKED, [by('bob', 61_300, { ...gone, ...v12 })], undefined],
])('%s', (_, change, writes, expected) => {
  for (const ordered of [writes, writes.toReversed()]) {
    const user = userOf(change, ordered);
    expect(user && describeUser(user)).toBe(expected);
  }
});

test('a purge of a whole pod leaves its deletion to who asked for it, and not to the kubelet', () => {
  const marks = { deletionTimestamp: '1970-01-01T00:01:30Z', deletionGracePeriodSeconds: 30 };
  const [was, is] = [{ metadata: { uid: 'u' } }, { metadata: { uid: 'u', ...marks } }];
  hideValues(is, 'pods', () => HIDDEN);
  const [asked, finished] = [by('ann', 60_200, { ...gone, ...v12 }), by('node', 91_100, { ...gone, version: '14' })];
  const change = { ...UNDATED, ...factsOf(was, is) };
  expect([userOf(change, [asked, finished])?.name, userOf(change, [finished])?.name]).toEqual(['ann', undefined]);
});

test('clocks are taken to agree unless every sample says otherwise', () => {
  expect([[], [4, 9, 6000], [-2996, -2991], [5004, 5009]].map(skewFrom)).toEqual([undefined, 0, -3096, 4904]);
});

test('a drift by ann and by someone acting as ann is put down to neither', async () => {
  const ann = { name: 'ann', certainty: 'exact' };
  const who = (...found: object[]) => {
    const users = { hasSource: async () => true, ofVersion: async () => found.pop() };
    const object = { stream: { logEnd: '9' }, key: 'shop/web' };
    return whoDrifted({} as never, users as never, object as never, { action: 'patch', writtenVersion: '9' }, [
      '7',
      '8',
    ]);
  };
  expect([await who(ann, ann), await who(ann, { ...ann, impersonatedBy: 'root' })]).toEqual([ann, undefined]);
});
