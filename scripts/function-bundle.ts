import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';
import { REQUIRE } from './build-cli.ts';
import { buildPage, embedPage } from './build-page.ts';

const ROOT = join(import.meta.dirname, '..');
export const FUNCTIONS = ['ingest', 'compact', 'reconcile', 'sync', 'notify', 'api', 'audit'];
const page = await buildPage();

export async function bundle(entry: string, outdir: string): Promise<void> {
  rmSync(outdir, { recursive: true, force: true });
  await build({
    absWorkingDir: ROOT,
    entryPoints: { index: entry },
    outdir,
    outExtension: { '.js': '.mjs' },
    bundle: true,
    // What is imported on first use goes into chunks that a cold start does not read.
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'node24',
    // Prefer ES modules, because the AWS SDK's CommonJS build cannot be tree-shaken.
    mainFields: ['module', 'main'],
    minifyWhitespace: true,
    minifySyntax: true,
    banner: { js: REQUIRE },
    plugins: [embedPage(page)],
    logLevel: 'warning',
  });
}
