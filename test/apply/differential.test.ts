import fc from 'fast-check';
import { expect, test } from 'vitest';
import { printJson } from '../../lib/kube/json.ts';
import { containerOf, deployment } from './manifests.ts';
import { QUIET, subject, type Loose } from './subject.ts';

/*
 * Server-side apply on a twin is the oracle. Tidemark differs from it on purpose in these ways, which the steps below
 * avoid and other tests cover:
 *
 * 1. A field dropped from the manifest is removed even if someone has changed it since. The twin would keep it.
 *    So a hand edit of one of our fields is repaired before the manifest changes.
 * 2. Dropping `replicas` never scales, and an autoscaler's value is yielded. So `replicas` is always named.
 * 3. A leftover that clashes with the manifest is removed. The twin would fail. So no edit clashes.
 * 4. Others' elements may end up elsewhere in a keyed list. So their position is not compared, only the order of ours.
 * 5. A dropped element goes whole, even with others' fields inside. So others edit only the container that stays.
 */

const some = <T>(value: fc.Arbitrary<T>) => fc.option(value, { nil: undefined, freq: 3 });
const word = fc.constantFrom('a', 'b', 'c');
const text = fc.constantFrom('x', 'y', '<&>', '');
const named = (...names: string[]) => fc.shuffledSubarray(names, { minLength: 1 });
const map = fc.dictionary(fc.constantFrom('a', 'b', 'example.com/c'), word, { minKeys: 1, noNullPrototype: true });

const manifests = fc
  .record({
    metadata: fc.record({ labels: some(map), annotations: some(map) }),
    spec: fc.record({ replicas: fc.nat(3), minReadySeconds: some(fc.nat(2)) }),
    container: fc.record({
      image: word,
      args: some(fc.array(word, { minLength: 1, maxLength: 4 })),
      env: some(
        named('A', 'B', 'C').chain((all) => fc.tuple(...all.map((name) => text.map((value) => ({ name, value }))))),
      ),
      ports: some(
        fc.shuffledSubarray<Loose>(
          [{ containerPort: 53 }, { containerPort: 53, protocol: 'UDP' }, { containerPort: 80 }],
          { minLength: 1 },
        ),
      ),
      resources: some(
        fc.record({
          limits: fc.record({ cpu: fc.constantFrom('0.5', '500m', '2'), memory: some(fc.constant('1024Mi')) }),
        }),
      ),
      livenessProbe: some(
        fc.record({ httpGet: fc.record({ port: fc.constantFrom(80, 'http') }), periodSeconds: some(fc.constant(5)) }),
      ),
    }),
    pod: fc.record({
      hostPID: some(fc.boolean()),
      nodeSelector: some(map),
      initContainers: some(named('one', 'two', 'three').map((all) => all.map((name) => ({ name, image: name })))),
      tolerations: some(fc.array(fc.record({ key: word, value: some(word) }), { minLength: 1, maxLength: 3 })),
    }),
  })
  .map((parts) => JSON.parse(JSON.stringify(deployment(parts))));

/** Each changes the object in place, and only if the field is ours or can never be. */
const HAND_EDITS: Record<string, (live: Loose) => unknown> = {
  image: (live) => (containerOf(live).image = 'hand'),
  replicas: (live) => (live.spec.replicas = 9),
  'our variable': (live) =>
    containerOf(live).env?.forEach((one: Loose) => one.name !== 'THEIRS' && (one.value = 'hand')),
  'their variable': (live) => {
    const list = (containerOf(live).env ??= []);
    if (!list.some(({ name }: Loose) => name === 'THEIRS')) list.unshift({ name: 'THEIRS', value: '1' });
  },
  'their label': (live) => ((live.metadata.labels ??= {}).theirs = '1'),
  'their field': (live) => (containerOf(live).workingDir = '/theirs'),
  'no annotations': (live) => delete live.metadata.annotations,
  'no ports': (live) => delete containerOf(live).ports,
  'no probe': (live) => delete containerOf(live).livenessProbe,
  'an argument': (live) => containerOf(live).args?.splice(1, 0, 'hand'),
  'a toleration': (live) => live.spec.template.spec.tolerations?.unshift({ key: 'hand' }),
  'a node label': ({ spec }) => spec.template.spec.nodeSelector && (spec.template.spec.nodeSelector.hand = '1'),
  order: (live) => live.spec.template.spec.initContainers?.reverse(),
  cpu: (live) => containerOf(live).resources.limits && (containerOf(live).resources.limits.cpu = '7'),
};

function comparable({ metadata: { labels, annotations }, spec }: Loose) {
  spec.template.spec.containers[0].env?.sort(
    (a: Loose, b: Loose) => Number(a.name === 'THEIRS') - Number(b.name === 'THEIRS'),
  );
  return { labels, annotations, spec };
}

test('random manifests and hand edits end as they do under server-side apply', async () => {
  const steps = fc.sample(fc.tuple(manifests, fc.subarray(Object.keys(HAND_EDITS), { maxLength: 4 })), {
    seed: 2,
    numRuns: 60,
  });
  const [ours, twin] = [await subject(deployment()), await subject(deployment())];
  for (const [index, [manifest, edits]] of steps.entries()) {
    async function applyBoth(step: string) {
      const outcome = await ours.apply(manifest);
      // The same request as kubectl's, which is too slow to start for every step.
      if (index % 20 === 0) await twin.kubectlApply(manifest, '--server-side', '--force-conflicts');
      else {
        const body = printJson({ ...manifest, metadata: { ...manifest.metadata, name: twin.name } });
        await twin.cluster.ok('PATCH', `${twin.path}?fieldManager=kubectl&force=true`, body, {
          'content-type': 'application/apply-patch+yaml',
        });
      }
      expect(comparable(await ours.get()), `step ${index}, ${step}: ${outcome.kind}`).toEqual(
        comparable(await twin.get()),
      );
      expect(await ours.recheck()).toEqual(QUIET);
    }
    await applyBoth('a new manifest');
    for (const it of [ours, twin]) {
      const live = await it.get();
      for (const edit of edits) HAND_EDITS[edit]?.(live);
      await it.cluster.ok('PUT', `${it.path}?fieldManager=kubectl-edit`, live);
    }
    await applyBoth(`by hand: ${edits.join(', ')}`);
  }
});
