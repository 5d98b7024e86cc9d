import { readdirSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { describe, expect, test } from 'vitest';
import { ALLOWED, CONFINED, EXCEPTIONS, WHOLE_PRODUCT } from './allowed.ts';

const ROOT = join(import.meta.dirname, '../..');
type Sources = Record<string, string>;

const SOURCES: Sources = Object.fromEntries(
  ['lib', 'functions']
    .flatMap((top) => readdirSync(join(ROOT, top), { recursive: true }).map((file) => `${top}/${String(file)}`))
    .filter((file) => /\.tsx?$/.test(file))
    .map((file) => [file, readFileSync(join(ROOT, file), 'utf8')]),
);

const folderOf = (file: string) => file.replace(/^lib\//, '').split('/')[0]!;

/** Type-only and dynamic imports count. A relative path is given from the root, and a package with `npm:` before it. */
function importsOf(file: string, text: string) {
  return [...text.matchAll(/(?:^(?:import|export|\})[^'\n]*\bfrom |^import |\bimport\()'([^']+)'/gm)].map(([, path]) =>
    path!.startsWith('.') ? posix.join(posix.dirname(file), path!) : `npm:${path}`,
  );
}

function forbiddenImports(sources: Sources) {
  return Object.entries(sources).flatMap(([file, text]) => {
    const folder = folderOf(file);
    const allowed = ALLOWED[folder];
    if (allowed === undefined) return [`${file}: ${folder} has no row in test/layout/allowed.ts`];
    const isAllowed = (path: string) =>
      path.startsWith('npm:')
        ? Object.entries(CONFINED).every(([prefix, home]) => !path.startsWith(`npm:${prefix}`) || folder === home)
        : [folder, ...allowed].includes(folderOf(path));
    return importsOf(file, text)
      .filter((path) => !isAllowed(path))
      .map((path) => `${file} imports ${path}`)
      .filter((line) => !EXCEPTIONS.includes(line));
  });
}

function circlesIn(graph: Record<string, string[]>) {
  const done = new Set<string>();
  const visit = (node: string, path: string[]): string[] => {
    if (path.includes(node)) return [[...path.slice(path.indexOf(node)), node].join(' → ')];
    if (done.has(node)) return [];
    const circles = (graph[node] ?? []).flatMap((next) => visit(next, [...path, node]));
    done.add(node);
    return circles;
  };
  return Object.keys(graph).flatMap((node) => visit(node, []));
}

const graphOf = (sources: Sources) =>
  Object.fromEntries(Object.entries(sources).map(([file, text]) => [file, importsOf(file, text)]));

function repeatedTypes(sources: Sources) {
  const declared = Object.entries(sources).flatMap(([file, text]) =>
    [...text.matchAll(/^(?:export )?(?:class|interface|type) (\w+)/gm)].map(([, name]) => ({ name, file })),
  );
  return [...Map.groupBy(declared, ({ name }) => name)]
    .filter(([, places]) => places.length > 1)
    .map(([name, places]) => `${name}: ${places.map(({ file }) => file).join(', ')}`);
}

describe('the source', () => {
  test('imports only what the list allows', () => expect(forbiddenImports(SOURCES)).toEqual([]));

  test('has no circle of files or of folders', () => {
    expect([...circlesIn(graphOf(SOURCES)), ...circlesIn(ALLOWED)]).toEqual([]);
  });

  test('declares each type name once', () => expect(repeatedTypes(SOURCES)).toEqual([]));

  test('has the folders that the list, the tests and the manual name', () => {
    const folders = [...new Set(Object.keys(SOURCES).map(folderOf))];
    expect(Object.keys(ALLOWED).sort()).toEqual(folders.sort());
    const tested = readdirSync(join(ROOT, 'test'), { withFileTypes: true }).filter((entry) => entry.isDirectory());
    expect(tested.map(({ name }) => name).filter((name) => ![...folders, ...WHOLE_PRODUCT].includes(name))).toEqual([]);
    const manual = readFileSync(join(ROOT, 'docs/architecture.md'), 'utf8');
    expect(folders.filter((folder) => !manual.includes(`| \`${folder}\` `))).toEqual([]);
  });

  test('has every file that docs/architecture.md links to, with the names that it gives beside the link', () => {
    const manual = readFileSync(join(ROOT, 'docs/architecture.md'), 'utf8');
    const links = [...manual.matchAll(/(?:`(\w+)` in\s+)?\[[^\]]+\]\(\.\.\/((?:lib|functions)\/[^)]+\.tsx?)\)/g)];
    expect(links.length).toBeGreaterThan(30);
    const broken = links.filter(([, name = '', file]) => !SOURCES[file!]?.includes(name));
    expect(broken.map(([link]) => link)).toEqual([]);
  });
});

describe('these checks fail for', () => {
  test('a new folder, an import from above, and the SDK outside its folder', () => {
    const planted = {
      'lib/new/a.ts': '',
      'lib/patch/a.ts': "import type {\n  Table,\n} from '../store/table.ts';",
      'lib/web/a.ts': "await import('../cli/output.ts');",
      'lib/store/a.ts': "import { X } from '@aws-sdk/client-dynamodb';",
    };
    expect(forbiddenImports(planted)).toHaveLength(4);
  });

  test('a circle of type-only and dynamic imports', () => {
    const planted = { 'lib/a.ts': "import type { B } from './b.ts';", 'lib/b.ts': "await import('./a.ts');" };
    expect(circlesIn(graphOf(planted))).toEqual(['lib/a.ts → lib/b.ts → lib/a.ts']);
  });

  test('a type name with two meanings', () => {
    expect(repeatedTypes({ 'a.ts': 'export interface Step {}', 'b.ts': 'type Step = 1;' })).toEqual([
      'Step: a.ts, b.ts',
    ]);
  });
});
