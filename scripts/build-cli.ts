import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { build } from 'esbuild';
import { MINUTE } from '../lib/common/time.ts';
import { buildPage, embedPage } from './build-page.ts';
import { keepProgramWhole, requireHttp } from './quick-start.ts';

const ROOT = join(import.meta.dirname, '..');
const ENTRY = 'tidemark.js';
const STALE_AFTER = 15 * MINUTE;

// Bundled CommonJS packages call `require` for Node's own modules.
export const REQUIRE = `import { createRequire as makeRequire } from 'node:module'; const require = makeRequire(import.meta.url);`;

/** Bundles the command into `dist`. What only `up` needs goes into chunks that other commands never load. */
export async function buildCli(dist: string = join(ROOT, 'dist')): Promise<void> {
  const page = await buildPage();
  const { outputFiles, metafile } = await build({
    absWorkingDir: ROOT,
    entryPoints: { [basename(ENTRY, '.js')]: 'lib/cli/main.ts' },
    outdir: dist,
    chunkNames: 'chunks/[name]-[hash]',
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    // These load a native addon.
    external: ['dynalite', 'classic-level'],
    banner: { js: REQUIRE },
    plugins: [embedPage(page), requireHttp, keepProgramWhole],
    write: false,
    metafile: true,
    logLevel: 'silent',
  });

  // A command may be running from this folder. So chunks are named by content, and the entry is replaced last.
  mkdirSync(join(dist, 'chunks'), { recursive: true });
  for (const { path, text } of outputFiles) if (basename(path) !== ENTRY) replaceFile(path, text, 0o644);
  const entry = outputFiles.find(({ path }) => basename(path) === ENTRY)?.text ?? '';
  replaceFile(join(dist, ENTRY), entry.startsWith('#!') ? entry : `#!/usr/bin/env node\n${entry}`, 0o755);
  replaceFile(join(dist, 'LICENSES.txt'), licencesOf([...Object.keys(metafile.inputs), ...page.inputs]), 0o644);
  removeStaleFiles(join(dist, 'chunks'));
}

/** Collects the licences of the bundled packages, which must be distributed with their code. */
function licencesOf(inputs: string[]): string {
  const packages = new Set(inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  const notices = [...packages].sort().flatMap((folder) =>
    readdirSync(join(ROOT, folder))
      .filter((name) => /^(licen[cs]e|notice)/i.test(name))
      .map(
        (name) =>
          `===== ${folder.replace(/^.*node_modules\//, '')}\n\n${readFileSync(join(ROOT, folder, name), 'utf8')}`,
      ),
  );
  return notices.join('\n');
}

function replaceFile(path: string, text: string, mode: number): void {
  const temporary = `${path}.${process.pid}.tmp`;
  writeFileSync(temporary, text, { mode });
  renameSync(temporary, path);
}

function removeStaleFiles(folder: string): void {
  for (const name of readdirSync(folder)) {
    const written = statSync(join(folder, name), { throwIfNoEntry: false })?.mtimeMs ?? Infinity;
    if (written < Date.now() - STALE_AFTER) rmSync(join(folder, name), { force: true });
  }
}
