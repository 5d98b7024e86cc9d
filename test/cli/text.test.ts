import { afterEach, expect, test, vi } from 'vitest';
import { note, print, printLines, printTable, report } from '../../lib/cli/output.ts';

afterEach(() => vi.restoreAllMocks());

function written(write: () => void) {
  let text = '';
  const collect = (chunk) => Boolean((text += chunk));
  for (const stream of [process.stdout, process.stderr]) vi.spyOn(stream, 'write').mockImplementation(collect);
  write();
  vi.restoreAllMocks();
  return text;
}

test.each(['\n', '\r', '\r\n', '\v', '\f', '\u0085', '\u2028', '\u2029', '\u001b[1E'])('%j starts no line', (mark) => {
  const text = `paused: a${mark}shop: InSync`;
  for (const write of [() => print(text), () => note(text), () => printTable([text], [])]) {
    expect(written(write)).toMatch(/^paused: a[ -~]+shop: InSync\n$/);
  }
});

test('JSON and whole documents keep their lines', () => {
  const value = { reason: 'a\nb\u2028c\u009b' };
  const json = written(() => report({ output: 'json' }, value, () => undefined));
  expect([JSON.parse(json), json.split('\n').length]).toEqual([value, 4]);
  expect(written(() => printLines('a\n\n\tb\u001b\n'))).toBe('a\n\n\tb\\u001b\n\n');
});
