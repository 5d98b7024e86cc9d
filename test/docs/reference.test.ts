import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { expect, test } from 'vitest';
import { routes } from '../../lib/api/routes.ts';
import { createProgram } from '../../lib/cli/program.ts';
import { apiReference, cliReference, commandsOf, examplesOf, nameOf } from './reference.ts';

const ROOT = join(import.meta.dirname, '../..');
const PAGES = [
  'README.md',
  'examples/repository/README.md',
  ...readdirSync(join(ROOT, 'docs')).flatMap((file) => (file.endsWith('.md') ? `docs/${file}` : [])),
];
const read = (page: string) => readFileSync(join(ROOT, page), 'utf8');
const commands = commandsOf(createProgram());

test.each([
  ['cli.md', () => cliReference(createProgram())],
  ['api.md', () => apiReference(routes)],
])('docs/%s is what the code says', async (page, text) => {
  const filepath = join(ROOT, 'docs', page);
  await expect(await format(text(), { ...(await resolveConfig(filepath)), filepath })).toMatchFileSnapshot(filepath);
});

test('every command has an example of itself', () => {
  const without = commands.filter((command) => !examplesOf(command).some((line) => line.includes(nameOf(command))));
  expect(without.map(nameOf)).toEqual([]);
});

/** The flags of a line such as `tidemark cluster set a --label b` that its command does not take. */
function unknownIn(line: string): string[] {
  const words = line.split(/ -- | [|#>&]/)[0]!.split(/\s+/);
  const command = commands.findLast((one) => `${words.join(' ')} `.startsWith(`${nameOf(one)} `))!;
  if (command.commands.length > 0 && /^[a-z]/.test(words[nameOf(command).split(' ').length] ?? '')) return [line];
  const known = [...command.options, ...commands[0]!.options].flatMap(({ short, long }) => [short, long]);
  return words
    .filter((word) => /^--?[a-z]/.test(word) && ![...known, '--help'].includes(word))
    .map((flag) => `${flag} in ${line}`);
}

test('the manual uses only commands and flags that exist', () => {
  const lines = PAGES.flatMap((page) =>
    [...read(page).matchAll(/(?:^|^\$ |`|\| )(tidemark [^`\n]*)/gm)].map((match) => match[1]!),
  );
  expect(lines.length).toBeGreaterThan(50);
  expect(lines.flatMap(unknownIn)).toEqual([]);
  expect(['tidemark changes --after 1h', 'tidemark cluster drop x'].flatMap(unknownIn)).toHaveLength(2);
});

test('every link in the manual leads somewhere', () => {
  const anchors = (page: string) =>
    [...read(page).matchAll(/^#+ (.*)/gm)].map((match) =>
      match[1]!
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = PAGES.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https:)([^)#]*)(?:#([^)]*))?\)/g)].flatMap(([link, file, anchor]) => {
      const target = file ? join(dirname(page), file) : page;
      return existsSync(join(ROOT, target)) && (!anchor || anchors(target).includes(anchor)) ? [] : `${page}: ${link}`;
    }),
  );
  expect(broken).toEqual([]);
});
