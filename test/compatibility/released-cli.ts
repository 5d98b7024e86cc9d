import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { messageOf } from '../../lib/common/errors.ts';

const ROOT = join(import.meta.dirname, '../..');
const run = promisify(execFile);

export const RELEASE = '839180d55c78df013acea52400799d9bad461c1e';

/** Puts the command of `commit`, built with today's node_modules, into `dir`, and gives its path. */
export async function installCli(commit: string, dir: string): Promise<string> {
  await run('git', ['cat-file', '-e', `${commit}^{commit}`], { cwd: ROOT }).catch((error) => {
    throw new Error(
      `this test builds the released commit ${commit}, which git cannot find here. ` +
        `Run it in a full clone, or run "git fetch --unshallow".\n${messageOf(error)}`,
    );
  });
  const packages = createHash('sha256')
    .update(readFileSync(join(ROOT, 'package-lock.json')))
    .digest('hex');
  const cache = join(process.env['XDG_CACHE_HOME'] || join(homedir(), '.cache'), 'tidemark');
  const built = join(cache, `cli-${commit.slice(0, 7)}-${packages.slice(0, 12)}`);
  if (!existsSync(built)) await build(commit, built);

  cpSync(built, join(dir, 'dist'), { recursive: true });
  writeFileSync(join(dir, 'package.json'), '{"type":"module"}');
  symlinkSync(join(ROOT, 'node_modules'), join(dir, 'node_modules'));
  return join(dir, 'dist', 'tidemark.js');
}

/** The result enters the cache by a rename, so a build that is cut short leaves nothing that looks finished. */
async function build(commit: string, built: string) {
  mkdirSync(dirname(built), { recursive: true });
  const source = mkdtempSync(`${built}.incomplete-`);
  try {
    await run('git', ['archive', '--output', join(source, 'source.tar'), commit], { cwd: ROOT });
    await run('tar', ['-xf', 'source.tar'], { cwd: source });
    symlinkSync(join(ROOT, 'node_modules'), join(source, 'node_modules'));
    await run(process.execPath, ['scripts/build.ts'], { cwd: source });
    // Another run may have finished first.
    if (!existsSync(built)) renameSync(join(source, 'dist'), built);
  } finally {
    rmSync(source, { recursive: true, force: true });
  }
}
