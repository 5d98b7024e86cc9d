import fc from 'fast-check';
import { parsers } from 'prettier/plugins/markdown';
import { expect, it } from 'vitest';
import { diffAsMarkdown } from '../../../lib/cli/bundles/diff-markdown.ts';

const object = (name: string) => ({ apiVersion: 'v1', kind: 'ConfigMap', namespace: 'shop', name });
const created = (name: string, value: string) => ({ object: object(name), action: 'create', after: { value } });
const cluster = (name: string, differences: object[], more = {}) => ({
  cluster: name,
  differences,
  unchanged: 1,
  ...more,
});
const flatten = (node) => [node, ...(node.children ?? []).flatMap(flatten)];
const OWN_HTML =
  /^(<!-- tidemark-diff: shop -->|<\/details>|<details><summary>(<code>([^<>&@`]|&#\d+;)*<\/code>| in |every cluster)+<\/summary>)$/;

/** Parses the comment, and checks that it is whole, and that nothing with the word USER in it is outside code. */
async function parsed(markdown: string) {
  expect(Buffer.byteLength(`${markdown}\n`)).toBeLessThanOrEqual(65_536);
  expect(markdown).not.toMatch(/^\/|(?!\n)[\p{Cc}\u202e\u200f\u2028]/mu);
  const nodes = flatten(await parsers.markdown.parse(markdown, {}));
  const of = (type: string) => nodes.filter((node) => node.type === type).map(({ value }) => value);
  const allowed = ['root', 'html', 'heading', 'paragraph', 'strong', 'text', 'list', 'listItem', 'inlineCode', 'code'];
  expect(nodes.map(({ type }) => type).filter((type) => !allowed.includes(type))).toEqual([]);
  expect(of('text').join()).not.toMatch(/USER|[`@#<|]/);
  expect(of('html').filter((html) => !OWN_HTML.test(html))).toEqual([]);
  expect(of('html')).toHaveLength(1 + 2 * of('code').length);
  return { spans: of('inlineCode'), blocks: of('code') };
}

it("keeps users' text as text", async () => {
  const pieces = ['`', '```', '`'.repeat(300), '\n```\n', '~~~', '</details>', '</code>', '<img src=x>', '<!--', '-->']
    .concat([
      '@ann',
      '#123',
      '[a](b)',
      'https://a.test',
      '|',
      '\n',
      '\r',
      '\n/merge\n',
      '\\',
      '*',
      ' ',
      '    ',
      '$',
      '&lt;',
    ])
    .concat(['\0', '\u001b[2J', '\u202e', '\u200f', '\u2028', '😀', 'USER']);
  const text = fc.array(fc.constantFrom(...pieces), { maxLength: 8 }).map((parts) => parts.join(''));
  const property = fc.asyncProperty(text, text, text, async (a, b, c) => {
    const patched = { ...created(a, `${b}\n${c}\nnew`), action: 'patch', before: { value: `${b}\n${c}\nold` } };
    const differences = [
      { ...patched, warnings: [c] },
      { object: object(b), action: 'delete', reason: a },
    ];
    const hooks = [{ ...created(c, a), phase: 'pre', action: 'run', deletesFirst: true, reason: b }];
    const more = { hooks, leftOut: [{ object: object(a), reason: c }], managed: [{ object: object(b), managedBy: a }] };
    const notices = {
      ends: [{ message: a }],
      warnings: [b],
      stages: [{ selector: c, clusters: [a] }, { clusters: [b] }],
    };
    const diffs = [cluster(a, differences, more), { cluster: b, error: c }];
    expect((await parsed(diffAsMarkdown('shop', notices, diffs))).blocks).toHaveLength(2);
  });
  await fc.assert(property, { seed: 14, numRuns: 100 });
  const warnings = ['`a` ``b`` @ann | </details> `'];
  expect((await parsed(diffAsMarkdown('shop', { warnings }, [cluster('a', [])]))).spans).toContain(warnings[0]);
});

it('shows once what is the same in several clusters', async () => {
  const diffs = ['a', 'b', 'c'].map((name) =>
    cluster(name, [created('same', 'x'), created('own', `is-${name === 'c'}`)]),
  );
  const markdown = diffAsMarkdown('shop', {}, diffs);
  expect((await parsed(markdown)).blocks).toEqual(['+value: x', '+value: is-false', '+value: is-true']);
  expect(markdown).toContain('**6 to create, 3 unchanged** in 3 clusters.');
  expect(markdown).toContain('same</code> in every cluster');
  expect(markdown).toContain('own</code> in <code>a, b</code>');
  expect(markdown).not.toContain('Left out');
});

it.each([0, 600, 3000])('fits in a comment with %i deletions, and says what it left out', async (count) => {
  const deleted = Array.from({ length: count }, (_, i) => ({
    object: object(`old-${i}`),
    action: 'delete',
    reason: 'é'.repeat(50),
  }));
  const differences = [created('large', '😀 ``` 漢字\n'.repeat(9000)), created('small', 'x'), ...deleted];
  const markdown = diffAsMarkdown('shop', {}, [cluster('a', differences)]);
  const { spans, blocks } = await parsed(markdown);
  const named = spans.filter((span) => span.includes('/old-')).length;
  expect(named + Number(/(\d+) items of "Deletions"/.exec(markdown)?.[1] ?? 0)).toBe(count);
  expect(named).toBeGreaterThanOrEqual(Math.min(count, 1000));
  expect(blocks).toHaveLength(count === 0 ? 2 : 0);
  const shown = blocks.flatMap((block) => block.split('\n')).filter((line) => line.startsWith('+')).length;
  expect(shown + Number(/(\d+) lines of differences/.exec(markdown)?.[1])).toBe(9002);
});
