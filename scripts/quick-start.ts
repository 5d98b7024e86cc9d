// Plugins for esbuild that shorten the start of the command.
import { join } from 'node:path';
import type { Plugin } from 'esbuild';

const LIB = join(import.meta.dirname, '../lib');

/**
 * An `import` of one of Node's modules reads every export, and so loads what `require` leaves until it is used. For
 * node:http that is all of undici.
 */
export const requireHttp: Plugin = {
  name: 'require-http',
  setup(bundler) {
    bundler.onResolve({ filter: /^(node:)?http$/ }, ({ path, kind }) =>
      kind === 'import-statement' ? { path, namespace: 'required' } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: 'required' }, ({ path }) => ({
      contents: `module.exports = require('${path}');`,
    }));
  },
};

/**
 * esbuild makes a chunk for each set of entry points that share a module, and every `import()` is an entry point. That
 * would spread what each command needs over thirty files. If they all import the program, it stays in one.
 */
export const keepProgramWhole: Plugin = {
  name: 'keep-program-whole',
  setup(bundler) {
    bundler.onResolve({ filter: /^\..*\.ts$/ }, ({ path, kind, resolveDir }) =>
      kind === 'dynamic-import' ? { path: join(resolveDir, path).slice(LIB.length), namespace: 'lazy' } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: 'lazy' }, ({ path }) => ({
      contents: `import './cli/program.ts'; export * from ${JSON.stringify(`.${path}`)};`,
      resolveDir: LIB,
    }));
  },
};
