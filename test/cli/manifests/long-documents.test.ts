import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { stringify } from 'yaml';
import { yamlDocuments } from '../../../lib/cli/manifests/yaml-in.ts';
import { folderWith, header, readObjects } from './support.ts';

const MIB = 2 ** 20;

it('reads or refuses long files in a heap of 128 MiB', () => {
  const files = {
    list: `${header()}a:\n${'- 1\n'.repeat(MIB / 4)}`,
    blank: `${header()}${'\n'.repeat(31 * MIB)}a: 1`,
    comments: `${'#\r\n'.repeat(2 * MIB)}${header()}`,
    block: `${header()}a: |\n x${'\n'.repeat(16 * MIB)} x`,
    quoted: `${header()}a: "${'x'.repeat(16 * MIB)}"`,
  };
  const folder = folderWith(files);
  const script = `import { readManifests } from './lib/cli/manifests/read.ts';
    for (const file of process.argv.slice(1))
      console.log(await readManifests([file]).then(([{ source }]) => source, ({ message }) => message))`;
  const paths = Object.keys(files).map((name) => join(folder, name));
  const args = ['--max-old-space-size=128', '--input-type=module', '-e', script, ...paths];
  const { stdout } = spawnSync(process.execPath, args, { encoding: 'utf8' });
  expect(stdout.replaceAll(`${folder}/`, '').trim().split('\n')).toEqual([
    'list:1',
    'blank:1',
    `comments:${2 * MIB + 1}`,
    'block:5: a value has more than 1048576 lines',
    'quoted:4: a value in quotes is longer than 8 MiB',
  ]);
});

it('keeps the blank lines and comments that belong to a value', async () => {
  const lines = '\n'.repeat(250);
  const text = `${header()}a: |+\n${lines}${'  # x\n'.repeat(250)}${lines}b: [1,${lines} 2]${lines}c: x${lines} y${lines}`;
  expect(await readObjects(text)).toMatchObject([
    { a: `${lines}${'# x\n'.repeat(250)}${lines}`, b: [1, 2], c: `x${lines.slice(1)}y` },
  ]);
});

it('gives the same values and lines, or also refuses, when a document is converted in pieces', () => {
  const outcome = (text: string, shrinkEvery: number) => {
    try {
      return JSON.stringify([...yamlDocuments(text, 'in', shrinkEvery)], (_, v) =>
        typeof v === 'bigint' ? `${v}n` : v,
      );
    } catch (error) {
      if ((error as Error).name !== 'Refusal') throw error;
      return 'refused';
    }
  };
  const list = fc.array(fc.jsonValue({ maxDepth: 3 }), { minLength: 4, maxLength: 8 });
  const edit = fc.tuple(
    fc.nat(),
    fc.constantFrom('\n', ' # c\n', '\n# c\n', ',', ' ', ': ', '- ', '? ', ']', '&x ', '*x '),
  );
  const property = fc.property(
    list,
    fc.constantFrom('block', 'flow', 'any'),
    fc.array(edit, { maxLength: 2 }),
    fc.integer({ min: 1, max: 30 }),
    (values, collectionStyle, edits, shrinkEvery) => {
      const shared = { x: 1 };
      const value = {
        a: { ...Object.fromEntries(values.entries()), '<<': { 0: 'merged' }, b: shared, c: 1 },
        items: [shared, ...values],
        y: 1,
        z: 2,
      };
      let text = stringify(value, { collectionStyle, version: '1.1' }).replace('"<<"', '<<');
      for (const [at, added] of edits) text = text.slice(0, at % text.length) + added + text.slice(at % text.length);
      expect(outcome(text, shrinkEvery), text).toBe(outcome(text, Infinity));
    },
  );
  fc.assert(property, { seed: 1, numRuns: 150 });
});
