import { expect, test } from 'vitest';
import { healthOf } from '../../lib/health/judge.ts';
import { hideValues } from '../../lib/kube/hide-values.ts';
import { parseRedactedPath } from '../../lib/kube/redaction-rules.ts';
import { HIDDEN } from '../../lib/kube/sensitive.ts';

function stateWithout(path: string | undefined, rules = {}) {
  const object = {
    apiVersion: 'example.com/v1',
    kind: 'Database',
    metadata: { name: 'db' },
    spec: { password: 'hunter-2', size: 3 },
    status: { conditions: [{ type: 'Ready', status: 'True', message: 'signed in with hunter-2' }] },
  };
  hideValues(object, 'example.com/databases', () => HIDDEN, path === undefined ? path : [parseRedactedPath(path)]);
  return healthOf(object, rules).state;
}

test.each([
  ['spec.password', {}, 'Healthy'],
  ['status.conditions[*].status', {}, 'Unknown'],
  [undefined, {}, 'Unknown'],
  ['spec.password', { healthyWhen: ['Database:spec.size == 3 && has(spec.password)'] }, 'Healthy'],
  ['spec.password', { healthyWhen: ['Database:spec.password != ""'] }, 'Unknown'],
  ['spec.size', { degradedWhen: ['Database:spec.size != 3'] }, 'Unknown'],
  ['spec.size', { degradedWhen: ['Database:spec.exists(k, spec[k] == null)'] }, 'Unknown'],
])('with %s redacted and the rules %j, it is %s', (path, rules, state) => {
  expect(stateWithout(path, rules)).toBe(state);
});
