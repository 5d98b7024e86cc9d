import fc from 'fast-check';
import { expect, test } from 'vitest';
import { healthOf } from '../../lib/health/judge.ts';
import { copyFinder, spellingsOf } from '../../lib/kube/copies.ts';
import { parseJson, printJson } from '../../lib/kube/json.ts';
import { equalsOnceRevealed } from '../../lib/kube/redacted-equal.ts';
import { parseRedactedPath, parseRedactionRule } from '../../lib/kube/redaction-rules.ts';
import { Redactor } from '../../lib/kube/redactor.ts';
import { hasRedactedValues, isRedacted } from '../../lib/kube/sensitive.ts';
import { captureFor } from '../../lib/wire/capture.ts';
import { digestsFor, hideInEntry, redactEntry } from '../../lib/wire/redact.ts';

const KEY = Buffer.alloc(32, 1);
const APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
const DIGEST = /^redacted:[0-9a-f]{24}$/;
const IDENTITY = { name: 'web', namespace: 'shop', uid: 'u-1', resourceVersion: '7' };

const entryOf = (object) => ({
  key: 'shop/web',
  version: '7',
  labels: object.metadata.labels ?? {},
  bare: true,
  body: Buffer.from(printJson(object)),
});
const hide = (entry, paths, resource = 'pods') => redactEntry(entry, resource, KEY, paths?.map(parseRedactedPath));
const hidden = (object, paths, resource) => parseJson(hide(entryOf(object), paths, resource).body);
const verifies = (entry, live) =>
  equalsOnceRevealed(parseJson(entry.body), structuredClone(live), digestsFor(KEY, 'pods', entry.key));

test('a value and its copies are hidden for good, and verify can still check them', () => {
  const canary = fc.string({ unit: fc.constantFrom(...'ab"\\<& é/\n=😀'.split(/(?:)/u)), maxLength: 8 });
  const copy = fc.constantFrom(
    (text) => text,
    (text) => `postgres://app:${encodeURIComponent(text)}@db`,
    (text) => printJson({ nested: text }),
    (text) => Buffer.from(`user:${text}`).toString('base64'),
  );
  const paths = fc.constantFrom(
    ['spec.containers[name=web].env[name=PW].value'],
    ['spec.containers[*].env[0]', 'spec.extra'],
    ['spec.*'],
    undefined,
  );
  const extra = fc.jsonValue({ maxDepth: 3 }).map((value) => parseJson(JSON.stringify(value)));
  const property = fc.property(canary, copy, paths, extra, (tail, copyOf, chosen, other) => {
    const [value, older] = [`CANARY${tail}`, `FORMER${tail}`];
    const specWith = (text) => ({ containers: [{ name: 'web', env: [{ name: 'PW', value: text }] }], extra: other });
    const fieldsV1 = { 'f:status': { [`v:${printJson(value)}`]: {}, [`k:${printJson({ id: value, n: 1 })}`]: {} } };
    const live = {
      metadata: {
        ...IDENTITY,
        labels: { copy: value },
        annotations: { [APPLIED]: printJson({ spec: specWith(older) }), a: copyOf(value), b: copyOf(older) },
        managedFields: [{ manager: 'kubectl', fieldsV1 }],
      },
      spec: specWith(value),
      status: { message: copyOf(value), phase: 'Running' },
    };
    const entry = hide(entryOf(live), chosen);
    const { metadata, status } = parseJson(entry.body);
    expect(entry.body.toString() + printJson(entry.labels)).not.toMatch(/CANARY|FORMER/);
    expect([status.message, metadata.annotations.a, metadata.annotations.b].every(isRedacted)).toBe(true);
    expect(metadata).toMatchObject({ ...IDENTITY, labels: entry.labels });
    expect(status.phase === 'Running').toBe(chosen !== undefined);
    expect([hasRedactedValues(entryOf(live).body), hasRedactedValues(entry.body)]).toEqual([false, true]);
    expect(hide(entryOf(live), chosen)).toEqual(entry);
    expect(hide(entry, chosen)).toBe(entry);
    expect([verifies(entry, live), verifies(hide(entry, undefined), live)]).toEqual([true, true]);
    expect(verifies(entry, { ...live, spec: specWith(`${value}!`) })).toBe(false);
    expect(verifies(entry, { ...live, spec: { ...live.spec, extra: [other] } })).toBe(false);
  });
  fc.assert(property, { seed: 17, numRuns: 200 });
});

test('every field keeps a form that its type can be decoded from', () => {
  const spec = { n: 3, on: true, cpu: '500m', at: '2026-01-02T03:04:05Z', wait: '1h30m', ca: 'aGk=', ports: [80, 81] };
  const live = { metadata: IDENTITY, spec };
  const object = hidden(live, ['spec']);
  expect(object.spec).toMatchObject({ n: -1, on: null, cpu: null, at: null, wait: null, ports: [-1, -1] });
  expect(atob(object.spec.ca)).toMatch(DIGEST);
  expect(JSON.parse(object.metadata.annotations['tidemark.dev/redacted'])['/spec/ports/1']).toMatch(DIGEST);
  expect(verifies(entryOf(object), live)).toBe(true);
  expect(verifies(entryOf(object), { ...live, spec: { ...spec, n: 4 } })).toBe(false);

  const map = hidden({ metadata: IDENTITY, data: { pin: '1234' }, binaryData: { b: '1234' } }, undefined, 'configmaps');
  expect([map.data.pin, atob(map.binaryData.b)]).toEqual([expect.stringMatching(DIGEST), map.data.pin]);
});

test('a short value is sought only in labels and annotations', () => {
  const live = { metadata: { ...IDENTITY, labels: { a: 'yes', b: 'eyes' } }, data: { pin: 'yes', other: 'yes' } };
  const { metadata, data } = hidden(live, ['data.pin'], 'configmaps');
  expect([metadata.labels, data.other]).toEqual([{ a: data.pin, b: 'eyes' }, 'yes']);
});

test('a field that only an applied copy still has is hidden there', () => {
  const annotations = { [APPLIED]: '{"data":{"app.conf":"old"}}' };
  const entry = entryOf({ metadata: { ...IDENTITY, annotations }, data: {} });
  expect(parseJson(hide(entry, ['data["app.conf"]']).body).metadata.annotations[APPLIED]).toMatch(DIGEST);
  expect(hide(entry, ['data.other'])).toBe(entry);
});

test('a path finds an element whose name is already hidden', () => {
  const entry = entryOf({ metadata: IDENTITY, spec: { env: [{ name: 'PW', value: 'CANARY' }] } });
  expect(hide(hide(entry, ['spec.env[*].name']), ['spec.env[name=PW].value']).body.includes('CANARY')).toBe(false);
});

test.each(['kind', 'metadata', 'metadata.*', '*', '*.name', 'metadata["uid"]', 'metadata.ownerReferences[0].name'])(
  'the path %s is refused, since it covers the identity',
  (path) => expect(() => parseRedactedPath(path)).toThrow(/which history needs/),
);

test.each(['ConfigMap', 'ConfigMap:', 'ConfigMap:/data/a', 'ConfigMap:data[', `ConfigMap:${'a'.repeat(1000)}`])(
  'a malformed rule is refused (%#)',
  (rule) => expect(() => parseRedactionRule(rule)).toThrow(/^the redaction rule/),
);

const nested = (leaf) => Array.from({ length: 250 }).reduce((inner) => ({ 'f:a': inner }), leaf);

test('an object that is too deep to search keeps only its identity, under a rule and in a purge', () => {
  const metadata = { ...IDENTITY, labels: { copy: 'CANARY' }, managedFields: [{ fieldsV1: nested({}) }] };
  const deep = (leaf) => entryOf({ apiVersion: 'example.com/v1', kind: 'Widget', metadata, spec: nested(leaf) });
  for (const entry of [hide(deep('CANARY'), ['spec']), hideInEntry(deep('CANARY'), 'widgets', [[{ key: 'spec' }]])]) {
    expect(entry.body.toString() + printJson(entry.labels)).not.toContain('CANARY');
    expect(parseJson(entry.body)).toMatchObject({ kind: 'Widget', metadata: IDENTITY });
    expect([hasRedactedValues(entry.body), healthOf(parseJson(entry.body)).state]).toEqual([true, 'Unknown']);
    expect(hide(entry, undefined)).toBe(entry);
  }
  expect(hide(deep('one'), ['spec'])).not.toEqual(hide(deep('another'), ['spec']));
});

test.each(['Secret', 'Service'])('a %s whose managedFields are too deep is still captured', (kind) => {
  const capture = captureFor({ group: '', version: 'v1', name: `${kind.toLowerCase()}s`, kind }, KEY);
  const metadata = { ...IDENTITY, managedFields: [{ fieldsV1: nested({}) }] };
  const { body } = capture(entryOf({ metadata, data: { a: 'CANARY' } }).body);
  expect([JSON.parse(body).metadata.uid, body.includes('CANARY')]).toEqual(['u-1', kind !== 'Secret']);
});

test('among many values, a copy is found exactly when a search for each would find it', () => {
  const text = (minLength, maxLength) => fc.string({ unit: fc.constantFrom('a', 'b', '.'), minLength, maxLength });
  const property = fc.property(fc.array(text(5, 9), { minLength: 30, maxLength: 60 }), text(0, 30), (values, one) => {
    const expected = values.flatMap(spellingsOf).some((spelling) => `${one}!`.includes(spelling));
    expect(copyFinder(values)(`${one}!`, false)).toBe(expected);
  });
  fc.assert(property, { seed: 3, numRuns: 300 });
});

test('a path hides a short element of a set, and a value that starts with another', () => {
  const redactor = new Redactor([parseRedactedPath('spec.set')], () => 'redacted:hidden');
  redactor.learn({ metadata: IDENTITY, spec: { set: ['pin', 'prefix', 'prefix-CANARY'] } });
  expect(redactor.inText('set["pin"], set["prefix-CANARY"], a[b=x-prefix-CANARY]')).not.toMatch(/pin|CANARY/);
});
