import { describe, expect, test } from 'vitest';
import { StatusError } from '../../lib/common/errors.ts';
import { healthOf } from '../../lib/health/judge.ts';
import { parseHealthRule, ruleSelects } from '../../lib/health/rules.ts';
import { parseObjectSelector, selects } from '../../lib/kube/object-selector.ts';
import { parseIgnoreRule } from '../../lib/patch/ignore.ts';

const widget = (status?, more = {}) => ({
  apiVersion: 'example.com/v1',
  kind: 'Widget',
  metadata: { name: 'a', generation: 2 },
  spec: { size: 3, ratio: 0.5 },
  ...(status && { status }),
  ...more,
});
const when = (expression, object) => healthOf(object, { healthyWhen: [`${object.kind}:${expression}`] });
const failsWhen = (expression, object) => healthOf(object, { degradedWhen: [`Widget:${expression}`] });

describe('KIND[/NAME]', () => {
  test.for(['Widget', 'widget/a', '*', '*/a', 'ClusterRole/system:metrics', 'widgets.example.com/a.b'])(
    '%s is read as --ignore reads it',
    (text) => {
      const { kind, name } = parseIgnoreRule(`${text}:spec.x`);
      expect(parseObjectSelector(text)).toEqual({ kind, name });
      for (const expression of ['status.ok', 'status.a ? true : false', '{"a": true}.a', "status.url == 'a:b'"]) {
        expect(parseHealthRule(`${text}:${expression}`)).toMatchObject({ target: { kind, name }, expression });
      }
    },
  );

  test.for(['', 'Job/', '/a', 'Job/a/b', 'Job a', 'Job:a'])('%j is refused, with the flag named', (text) => {
    expect(() => parseObjectSelector(text, '--recreate')).toThrow(/^--recreate .* is not KIND\[\/NAME\]/);
  });

  test('a kind matches in any case, and a name exactly', () => {
    const header = { kind: 'Widget', name: 'a' };
    const texts = ['WIDGET', 'Widget/a', '*', 'Widget/A', 'Gadget'];
    expect(texts.filter((text) => selects(parseObjectSelector(text), header))).toEqual(texts.slice(0, 3));
    expect(texts.filter((text) => ruleSelects(`${text}:true`, header))).toEqual(texts.slice(0, 3));
  });
});

test.for([
  ['status.phase == "Ready"', 'needs a kind and an expression'],
  ['Widget: ', 'needs a kind and an expression'],
  ['Wid get:true', 'is not KIND[/NAME]'],
  ['Widget:status.phase = "Ready"', 'is not valid CEL, from character 14 of the expression: "= \\"Ready\\""'],
  ['Widget:status.a && ready(status)', 'has the unknown function ready, from character 13'],
  ['Widget:status.l.exists(c, c.nope())', 'has the unknown function nope'],
  ['Widget:status.a.startsWith()', 'gives startsWith the wrong arguments'],
  ['Widget:status.l.all(c)', 'gives all the wrong arguments'],
  ['Widget:"Ready"', 'does not give true or false'],
  ['Widget:size(status.l)', 'does not give true or false'],
  ['Widget:status.n + 1', 'does not give true or false'],
  ['Widget:status.l.filter(c, c.ok)', 'does not give true or false'],
  ['Widget:status.a ? "yes" : "no"', 'does not give true or false'],
  ['Widget:status.a.matches("(")', 'has a bad pattern'],
  ['Widget:status.a.matches(spec.a)', 'needs a quoted pattern'],
  ['Widget:Thing{a: 1} == spec', 'has the unknown type Thing'],
  ['Widget:l.all(a, l.all(b, l.all(c, true)))', 'nests loops more than 2 deep'],
  [`Widget:${'true && '.repeat(200)}true`, 'is longer than 1000 characters'],
])('rule %# is refused', ([text, why]) => {
  const parse = () => parseHealthRule(text, '--healthy-when');
  expect(parse).toThrow(StatusError);
  expect(parse).toThrow('--healthy-when "');
  expect(parse).toThrow(why);
});

test.for([
  'status.phase == "Up"',
  'self.status.phase == object.status.phase && kind == "Widget"',
  'status.ready + 1 == spec.size && spec.ratio < 1 && spec.ratio * 2.0 == 1.0',
  'status.big == 9007199254740993 && status.big != 9007199254740992',
  'has(status) && has(status.phase) && !has(data) && !has(status.other)',
  'status.phase.matches("^U.$") && status.phase in ["Up", "Down"] && status["phase"] == "Up"',
  'status.list.filter(c, c.n > 1).all(c, c.n == 2) && status.list.exists_one(c, c.n == 1)',
  'status.list.map(c, c.n) == [1, 2] && status.list[size(status.list) - 1].n == 2',
  'status.odd.constructor == "x" && status.odd["$typeName"] == "y" && type(status.phase) == string',
  'status.nothing == 1 || true',
  'timestamp("2026-01-01T00:00:00Z") + duration("1h") > timestamp("2026-01-01T00:00:00Z")',
])('%s holds', (expression) => {
  const list = [{ n: 1 }, { n: 2 }];
  const status = { phase: 'Up', ready: 2, big: 9007199254740993n, list, odd: { constructor: 'x', $typeName: 'y' } };
  expect(when(expression, widget(status))).toEqual({
    state: 'Healthy',
    reason: `--healthy-when is true: ${expression}`,
  });
});

test.for([
  ['status.phase == "Up"', { phase: 'Ready' }, 'is false'],
  ['status.phase == "Up"', { other: 1 }, 'there is no field phase'],
  ['status.phase == "Up"', undefined, 'a top-level field is missing'],
  ['status.list[0] == 1', { list: [] }, 'a list is too short'],
  ['toString == 1', {}, 'a top-level field is missing'],
])('%s waits on %j', ([expression, status, why]) => {
  expect(when(expression, widget(status))).toEqual({ state: 'Progressing', reason: expect.stringContaining(why) });
});

test('filter and then all is not true of a condition that is absent', () => {
  const idiom = (status) => `status.conditions.filter(c, c.type == "Up").all(c, c.status == "${status}")`;
  const without = widget({ conditions: [{ type: 'Other', status: 'True' }] });
  expect(when(idiom('True'), without)).toEqual({
    state: 'Progressing',
    reason: expect.stringContaining('nothing passes the filter'),
  });
  expect(failsWhen(idiom('False'), without).state).toBe('Unjudged');
  expect(when(idiom('True'), widget({ conditions: [{ type: 'Up', status: 'True' }] })).state).toBe('Healthy');
  expect(failsWhen(idiom('False'), widget({ conditions: [{ type: 'Up', status: 'False' }] })).state).toBe('Degraded');
});

test('deletion and an older generation come first, then degraded-when, then healthy-when', () => {
  const rules = { healthyWhen: ['Widget:true'], degradedWhen: ['Widget:true'] };
  const waiting = [
    widget({ observedGeneration: 1 }),
    widget({ observedGeneration: '1' }),
    widget({ conditions: [{ type: 'Up', status: 'True', observedGeneration: 1 }] }),
    widget({}, { metadata: { name: 'a', deletionTimestamp: '2026-01-01T00:00:00Z' } }),
    widget({}, { apiVersion: 'apps/v1', kind: 'Deployment' }),
  ];
  for (const object of waiting) expect(healthOf(object, { healthyWhen: ['*:true'] }).state).toBe('Progressing');
  for (const object of waiting) expect(healthOf(object, rules).state).toBe('Progressing');
  expect(healthOf(widget({ observedGeneration: 2 }), rules).state).toBe('Degraded');
});

test('the narrowest rules count: all of them for health, and any for failure', () => {
  const state = (rules) => healthOf(widget({ phase: 'Ready' }), rules).state;
  expect(state({ healthyWhen: ['Widget/a:true', 'Widget:false', '*:false'] })).toBe('Healthy');
  expect(state({ healthyWhen: ['*:true', 'Widget:false', 'Widget/b:true'] })).toBe('Progressing');
  expect(state({ healthyWhen: ['Widget:true', 'Widget:false'] })).toBe('Progressing');
  expect(state({ degradedWhen: ['Widget:true', 'Widget/a:false'] })).toBe('Healthy');
  expect(state({ degradedWhen: ['Widget:false', 'Widget:spec.size > "a"', 'Widget:true'] })).toBe('Degraded');
});

test('the ordinary rule answers when degraded-when is false or lacks a field', () => {
  expect(failsWhen('status.broken', widget({ phase: 'Ready', broken: false })).state).toBe('Healthy');
  expect(failsWhen('status.broken', widget({ phase: 'Pending' })).state).toBe('Progressing');
});

test('a rule that cannot run never lets the object pass', () => {
  const object = widget({ phase: 'Ready' });
  for (const judge of [when, failsWhen]) {
    expect(judge('status.phase', object)).toEqual({ state: 'Unknown', reason: expect.stringContaining('not true or') });
    expect(judge('status.phase > 1', object)).toEqual({
      state: 'Unknown',
      reason: expect.stringContaining('overload'),
    });
    expect(judge('(', object).state).toBe('Unknown');
  }
});

test.for([
  'status.list.all(a, status.list.all(b, true))',
  'status.list.exists(a, status.list.exists(b, false)) || true',
  `size(["ab"]${'.map(x, x + x + x + x)'.repeat(30)}) == 1`,
  `[1]${'.map(x, [x, x, x, x])'.repeat(20)} == [1]${'.map(x, [x, x, x, x])'.repeat(20)}`,
])('costly expression %# is stopped', (expression) => {
  const object = widget({ list: Array.from({ length: 3000 }, (_, index) => index) });
  expect(when(expression, object)).toEqual({ state: 'Unknown', reason: expect.stringContaining('100000 steps') });
  expect(when('size(status.list) == 3000', object).state).toBe('Healthy');
});

test('a pattern does not backtrack', () => {
  expect(when('status.text.matches("^(a+)+$")', widget({ text: `${'a'.repeat(5000)}!` })).state).toBe('Progressing');
});

test.for(['int(data.key) > 0', 'data[data.key] == ""', 'timestamp(data.key) == null', 'data.key', 'data.key > 1'])(
  "%s does not quote a Secret's value",
  (expression) => {
    const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'a' }, data: { key: 'aHVudGVyMg' } };
    const { state, reason } = when(expression, secret);
    expect(state).not.toBe('Healthy');
    expect(reason).not.toContain('aHVudGVyMg');
  },
);
