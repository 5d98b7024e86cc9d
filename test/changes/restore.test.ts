import { expect, test } from 'vitest';
import { restorationOf } from '../../lib/changes/restore.ts';

const mapWith = (password: string) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'a' },
  data: { password },
});

test('an object with a redacted value has no manifest', () => {
  expect(restorationOf(mapWith(`redacted:${'0'.repeat(24)}`), false, '7')).toEqual({});
  expect(restorationOf(mapWith('redacted: no'), false, '7')).toEqual({ manifest: mapWith('redacted: no'), at: '7' });
});
