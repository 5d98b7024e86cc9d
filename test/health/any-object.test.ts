import fc from 'fast-check';
import { expect, test } from 'vitest';
import { healthOf } from '../../lib/health/judge.ts';
import { failingPods, podSelectorOf } from '../../lib/health/pods.ts';
import { MAX_REASON_LENGTH } from '../../lib/health/reasons.ts';

const KINDS =
  `apps/v1:Deployment apps/v1:StatefulSet apps/v1:DaemonSet apps/v1:ReplicaSet batch/v1:Job v1:Pod v1:Service
  v1:PersistentVolumeClaim v1:PersistentVolume v1:Node v1:constructor autoscaling/v2:HorizontalPodAutoscaler
  apiextensions.k8s.io/v1:CustomResourceDefinition a.io/v1:A a.io/v1:B a.io/v1:C a.io/v1:D`.split(/\s+/);
const KEYS = `conditions type status reason message phase state observedGeneration replicas readyReplicas waiting error
  containerStatuses terminated exitCode ready selector matchLabels matchExpressions template constructor __proto__
  toString $typeName`.split(/\s+/);

const word = fc.constantFrom('Ready', 'True', 'False', 'Failed', 'Pending', 'Progressing', 'Available', '', '1');
const text = fc.oneof(word, word, fc.constantFrom('a\n\u001b[2J\u202e', `Failed ${'😀'.repeat(400)}`));
const leaf = fc.oneof(text, fc.constantFrom(null, true, false, 0, 1, -1, 0.5, 2n ** 70n));
const objectOf = (value) =>
  fc.array(fc.tuple(fc.constantFrom(...KEYS), value), { maxLength: 6 }).map(Object.fromEntries);
const { value } = fc.letrec((tie) => ({
  value: fc.oneof({ maxDepth: 3 }, leaf, fc.array(tie('value'), { maxLength: 3 }), objectOf(tie('value'))),
}));
const conditions = fc.array(fc.record({ type: word, status: word, reason: leaf, message: text }), { maxLength: 3 });
const status = fc.oneof(
  value,
  fc.tuple(conditions, objectOf(value)).map(([list, rest]) => ({ conditions: list, ...rest })),
);
const rules = fc.constantFrom(
  {},
  {},
  { healthyWhen: ['*:status.conditions.all(c, c.status == spec)'] },
  { degradedWhen: ['*:size(status.phase) > 1'] },
);

test('any object gets an answer, whose reason is one short line', () => {
  const property = fc.property(
    fc.constantFrom(...KINDS),
    value,
    value,
    status,
    rules,
    (type, metadata, spec, status, rules) => {
      const [apiVersion, kind] = type.split(':');
      const object = { apiVersion, kind, metadata, spec, status };
      const { reason } = healthOf(object, rules);
      expect(reason).toMatch(/^[^\p{Cc}\p{Cs}\u202e]+$/u);
      expect(reason.length).toBeLessThanOrEqual(MAX_REASON_LENGTH);
      podSelectorOf(object);
      const pod = { metadata: { ownerReferences: [{ controller: true, uid: '' }] }, spec, status };
      for (const each of failingPods(object, [pod])) expect(each.reason).toMatch(/^\P{Cc}+$/u);
    },
  );
  fc.assert(property, { seed: 13, numRuns: 1000 });
});
