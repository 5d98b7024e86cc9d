import fc from 'fast-check';
import { beforeAll, describe, expect, it } from 'vitest';
import { StatusError } from '../../lib/common/errors.ts';
import { matchesLabels, MAX_SELECTOR_LENGTH, parseLabelSelector } from '../../lib/kube/labels.ts';
import { sharedCluster, type TestCluster } from '../support/cluster.ts';

const LABELS: Record<string, Record<string, string>> = {
  bare: {},
  blank: { a: '' },
  five: { a: '5', in: 'in' },
  prefixed: { 'x.io/b': 'x', constructor: 'x' },
  ten: { a: '010', b: 'y' },
  text: { a: 'x', b: 'x' },
};

const key = fc.constantFrom('a', 'b', 'in', 'notin', 'x.io/b', 'constructor', 'toString');
const value = fc.constantFrom('', 'x', 'y', '5', '7', 'in', '010');
const wellFormed = fc.oneof(
  fc.tuple(fc.constantFrom('', '!', '! '), key),
  fc.tuple(key, fc.constantFrom('=', '==', '!=', ' = ', '>', '<'), value),
  fc.tuple(key, fc.constantFrom(' in (', ' notin('), fc.array(value, { maxLength: 4 }).map(String), fc.constant(')')),
);
const noise = fc.constantFrom(
  ...'=!(),<> \t/$é-'.split(''),
  ' in ',
  'X.io/a',
  'z'.repeat(64),
  '9'.repeat(20),
  '-1',
  '+1',
);
const selector = fc.oneof(
  fc.array(wellFormed, { maxLength: 3 }).map((terms) => terms.map((term) => term.join('')).join(',')),
  fc
    .array(
      fc.oneof(
        key,
        value,
        noise,
        noise,
        wellFormed.map((term) => term.join('')),
      ),
      { maxLength: 5 },
    )
    .map((parts) => parts.join('')),
);

describe('label selectors', () => {
  let cluster: TestCluster;
  let path: string;

  beforeAll(async () => {
    cluster = await sharedCluster();
    path = `/api/v1/namespaces/${await cluster.namespace()}/configmaps`;
    for (const [name, labels] of Object.entries(LABELS)) await cluster.ok('POST', path, { metadata: { name, labels } });
  });

  it('select and refuse what the API server does', async () => {
    const statuses = new Set<number>();
    for (const text of fc.sample(selector, { seed: 1, numRuns: 1000 })) {
      const { status, body } = await cluster.request('GET', `${path}?labelSelector=${encodeURIComponent(text)}`);
      statuses.add(status);
      if (status === 200) {
        const names = Object.keys(LABELS).filter((name) => matchesLabels(parseLabelSelector(text), LABELS[name]));
        expect({ text, names }).toEqual({ text, names: body.items.map((item) => item.metadata.name) });
      } else {
        // The server goes on to quote its regular expressions for an invalid key or value.
        const words = body.message.includes('Invalid value') ? 'Invalid value' : body.message;
        expect(() => parseLabelSelector(text), `for ${text}`).toThrow(words);
      }
    }
    expect(statuses).toEqual(new Set([200, 400]));
  });

  it('refuse any other text with a clear error', () => {
    const parsesOrRefuses = (text: string) => {
      try {
        return Array.isArray(parseLabelSelector(text));
      } catch (error) {
        return error instanceof StatusError && error.code === 400;
      }
    };
    const text = fc.oneof(fc.string({ unit: 'binary' }), fc.string());
    expect(fc.sample(text, { seed: 2, numRuns: 5000 }).filter((sample) => !parsesOrRefuses(sample))).toEqual([]);
  });

  it('refuse a selector past the limit, and read one at the limit', () => {
    const atLimit = `a in (${'b,'.repeat(MAX_SELECTOR_LENGTH / 2 - 4)}c)`;
    expect(matchesLabels(parseLabelSelector(atLimit), { a: 'c' })).toBe(true);
    expect(() => parseLabelSelector(`${atLimit} `)).toThrow('longer than');
  });
});
