import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { basename, extname, join } from 'node:path';
import { build, type Plugin } from 'esbuild';

const ROOT = join(import.meta.dirname, '..');

export interface Page {
  /** The text of each file, by its path. Every name except `index.html` includes a hash of the content. */
  files: Record<string, string>;
  /** The source files that were bundled, including those of packages. */
  inputs: string[];
}

export async function buildPage(): Promise<Page> {
  const { outputFiles, metafile } = await build({
    absWorkingDir: ROOT,
    entryPoints: { app: 'lib/web/main.tsx', style: 'lib/web/styles/index.css', icon: 'lib/web/icon.svg' },
    outdir: 'page',
    loader: { '.svg': 'copy' },
    bundle: true,
    minify: true,
    format: 'esm',
    target: ['chrome123', 'firefox124', 'safari17.5'],
    tsconfigRaw: { compilerOptions: { jsx: 'react-jsx', jsxImportSource: 'preact' } },
    write: false,
    metafile: true,
    logLevel: 'silent',
  });
  const files: Page['files'] = {};
  let html = readFileSync(join(ROOT, 'lib/web/index.html'), 'utf8');
  for (const { path, text } of outputFiles) {
    const hash = createHash('sha256').update(text).digest('hex').slice(0, 12);
    const name = `page/${basename(path, extname(path))}-${hash}${extname(path)}`;
    html = html.replace(`page/${basename(path)}`, name);
    files[name] = text;
  }
  return { files: { ...files, 'index.html': html }, inputs: Object.keys(metafile.inputs) };
}

/** An esbuild plugin that replaces lib/api/page-files.ts with the built page. That file is a chunk of its own. */
export function embedPage({ files }: Page): Plugin {
  return {
    name: 'page',
    setup: (bundler) =>
      bundler.onLoad({ filter: /lib[\\/]api[\\/]page-files\.ts$/ }, () => ({
        contents: `export const files = ${JSON.stringify(files)};`,
      })),
  };
}
