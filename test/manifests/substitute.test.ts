import { expect, it } from 'vitest';
import { parseJson, printReadableJson } from '../../lib/kube/json.ts';
import { headerOf } from '../../lib/manifests/manifests.ts';
import { findVariables, mentionsCluster, substitute } from '../../lib/manifests/substitute.ts';
import { configMap, secret, widgetDefinition } from '../reconcile/samples.ts';

const lab = (values: object = {}) => ({ name: 'lab', labels: { 'topology.kubernetes.io/zone': 'a', n: '4' }, values });
const widget = (spec: unknown, metadata = {}) => ({
  apiVersion: 'example.com/v1',
  kind: 'Widget',
  metadata: { name: 'w', ...metadata },
  spec,
});
const fill = (spec: unknown, values?: object) => substitute(widget(spec), lab(values)).spec;

it.each([
  ['${cluster.name}-${cluster.labels.topology.kubernetes.io/zone}', 'lab-a'],
  ['${cluster.labels.n:int}', 4],
  ['$${cluster.name}', '${cluster.name}'],
  ['$${cluster.not a variable ${cluster.name}', '${cluster.not a variable lab'],
  ['$$${cluster.name}', '$${cluster.name}'],
  ['${REGION:-${cluster.name}}', '${REGION:-lab}'],
])('makes %j into %j', (text, result) => {
  expect(fill([{ text }])).toEqual([{ text: result }]);
});

it("leaves Grafana's and a shell's variables alone", () => {
  const text = '${DS_PROMETHEUS} ${cluster} ${cluster:regex} ${cluster_name} $cluster.name $${HOME} $$ ${x:=1} ${';
  expect(findVariables(widget(text), 'a:1')).toBeUndefined();
  expect(fill(`${text}\${cluster.name}`)).toBe(`${text}lab`);
});

it.each(['123', 'true', 'null', '', 'one\ntwo\n', '"\nkind: Secret', "$& $1 $` $'", '${cluster.name}', '$${cluster.'])(
  'keeps the value %j as the text that it is',
  (v) => {
    expect(fill(['${cluster.values.v}', '<${cluster.values.v}>'], { v })).toEqual([v, `<${v}>`]);
  },
);

it('does not find a variable in two values that are side by side', () => {
  expect(fill('${cluster.values.a}${cluster.values.b}', { a: '${clus', b: 'ter.name}' })).toBe('${cluster.name}');
});

it.each([
  ['int', '0', 0],
  ['int', '-12', -12],
  ['int', '9007199254740993', 9007199254740993n],
  ['bool', 'true', true],
  ['bool', 'false', false],
])('reads :%s %s', (type, v, result) => {
  expect(fill(`\${cluster.values.v:${type}}`, { v })).toBe(result);
});

it.each([
  ...['', ' 1', '1\n', '1.5', '1e3', '0x10', '010', '-0', '+1', '9223372036854775808'].map((v) => ['int', v]),
  ...['', 'yes', 'True', '1'].map((v) => ['bool', v]),
])('refuses :%s %j', (type, v) => {
  expect(() => fill(`\${cluster.values.v:${type}}`, { v })).toThrow('the value "v" of the cluster "lab" must be');
});

it.each(['values.v', 'labels.v', 'values.constructor', 'values.__proto__', 'labels.toString'])(
  'never makes the missing %s empty',
  (variable) => {
    expect(() => fill(`\${cluster.${variable}}`)).toThrow(/the cluster "lab" has no (value|label) "/);
  },
);

it.each([
  '${cluster.}',
  '${cluster.name',
  '${cluster.nmae}',
  '${cluster.name }',
  '${cluster.name:int}',
  '${cluster.value.a}',
  '${cluster.values}',
  '${cluster.values.}',
  '${cluster.values.a:float}',
  '${cluster.values.a:-1}',
  '${cluster.values.a:=1}',
  '${cluster.values.${cluster.name}}',
])('refuses the malformed %s', (text) => {
  expect(() => findVariables(widget({ list: [text] }), 'a:1')).toThrow('a:1: spec.list[0] has a malformed variable');
});

it.each([
  widget('port ${cluster.values.a:int}'),
  widget('${cluster.values.a:int}${cluster.values.a:int}'),
  widget({ '${cluster.values.a:bool}': 1 }),
  widget(1, { labels: { a: '${cluster.values.a:int}' } }),
  configMap('a', { a: '${cluster.values.a:int}' }),
  secret('a', { a: '${cluster.values.a:bool}' }),
])('refuses a type where only text can stand: %j', (manifest) => {
  expect(() => findVariables(manifest, 'a:1')).toThrow(/^a:1: .*:int or :bool/);
});

it('substitutes keys, whatever they are called, and refuses two that become one', () => {
  const spec = parseJson('{"__proto__":"${cluster.values.constructor}","${cluster.name}.yaml":1}');
  const values = parseJson('{"constructor":"c","__proto__":"p","key":"__proto__"}');
  expect(printReadableJson(fill(spec, values))).toBe('{"__proto__":"c","lab.yaml":1}');
  expect(printReadableJson(fill({ '${cluster.values.key}': '${cluster.values.__proto__}' }, values))).toBe(
    '{"__proto__":"p"}',
  );
  expect(() => fill({ '${cluster.name}': 1, lab: 2 })).toThrow('spec.lab is there twice');
  expect(mentionsCluster({ '${cluster.name}': 1 })).toBe(true);
});

const V = '${cluster.name}';
const crd = widgetDefinition('example.com');
it.each([
  widget(1, { name: `a-${V}` }),
  widget(1, { name: `$${V}` }),
  widget(1, { name: '${cluster.labels.a/b}' }),
  widget(1, { namespace: V }),
  { ...widget(1), kind: V },
  { ...widget(1), apiVersion: `${V}/v1` },
  ...[
    'helm.sh/hook',
    'helm.sh/hook-weight',
    'helm.sh/hook-delete-policy',
    'helm.sh/resource-policy',
    'argocd.argoproj.io/hook',
    'argocd.argoproj.io/sync-wave',
    'argocd.argoproj.io/sync-options',
    'tidemark.dev/wave',
  ].map((key) => widget(1, { annotations: { [key]: V } })),
  widget(1, { labels: { 'tidemark.dev/prune': V } }),
  ...[{ group: V }, { scope: V }, { names: { kind: V } }].map((spec) => ({ ...crd, spec: { ...crd.spec, ...spec } })),
])('refuses to vary what a revision is stored by: %#', (manifest) => {
  expect(() => [headerOf(manifest, 'a:1'), findVariables(manifest, 'a:1')]).toThrow(/^a:1: \S+ cannot vary by cluster/);
});

it.each([
  [{ '${cluster.values.k}': 'other' }, 'namespace'],
  [{ annotations: { '${cluster.values.k}': 'pre-delete' } }, 'helm.sh/hook'],
  [{ '${cluster.values.k}': { 'helm.sh/hook': 'pre-delete' } }, 'annotations'],
])('does not let a key become such a field: %j', (metadata, k) => {
  expect(() => substitute(widget(1, metadata), lab({ k }))).toThrow('cannot vary by cluster');
});

it('fills in stringData, refuses data, and quotes nothing of a Secret', () => {
  expect(substitute(secret('s', { url: `db.${V}` }), lab()).stringData).toEqual({ url: 'db.lab' });
  expect(() => findVariables({ ...secret('s', {}), data: { url: V } }, 'a:1')).toThrow('under stringData');
  for (const password of ['hunter2${cluster.hunter2}', { hunter2: '${cluster.hunter2' }]) {
    expect(() => findVariables(secret('s', { password }), 'a:1')).toThrow(
      /^a:1: stringData.password has a malformed variable(?!.*hunter)/,
    );
  }
});

it('bounds the result, without building one of gigabytes', () => {
  const v = 'x'.repeat(32_000);
  expect(fill('${cluster.values.v}'.repeat(90), { v })).toHaveLength(90 * 32_000);
  expect(() => fill('${cluster.values.v}'.repeat(100_000), { v })).toThrow('larger than the 3 MiB');
  expect(() => fill('${cluster.values.v}'.repeat(90), { v: '"'.repeat(32_000) })).toThrow('larger than the 3 MiB');
});
