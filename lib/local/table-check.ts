import { closeSync, existsSync, fstatSync, openSync, readdirSync, readFileSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { StatusError } from '../common/errors.ts';
import { parseLog, parseManifest } from './leveldb-files.ts';

/** The last bytes of every sorted table. */
const TABLE_MAGIC = Buffer.from('57fb808b247547db', 'hex');

/**
 * Throws if the table's files are damaged, and changes nothing. Run it before LevelDB opens the folder: LevelDB treats
 * a folder with no CURRENT as new, skips what it cannot read, and then deletes every file that it has no record of.
 */
export function checkTable(dir: string): void {
  const problem = existsSync(dir) ? findProblem(dir) : undefined;
  if (problem === undefined) return;
  throw new StatusError(
    `the table is damaged, and was left as it is: ${problem}. Restore the data folder from a backup. ` +
      `Or move ${dir} away to start with no history and no bundles, which changes nothing in a cluster`,
  );
}

function findProblem(dir: string): string | undefined {
  const names = readdirSync(dir);
  const current = join(dir, 'CURRENT');
  if (!existsSync(current)) {
    // The first start writes MANIFEST-000001 before CURRENT, and may have ended between the two.
    const wasUsed = names.some((name) => /^(\d+\.(log|ldb)|MANIFEST-(?!000001$)\d+)$/.test(name));
    return wasUsed ? `${current} is missing` : undefined;
  }
  const named = /^(MANIFEST-\d+)\n$/.exec(readFileSync(current, 'latin1'))?.[1];
  if (named === undefined) return `${current} does not name a MANIFEST file`;
  const manifest = join(dir, named);
  if (!existsSync(manifest)) return `${manifest} is missing, though CURRENT names it`;
  const { records, isDamaged } = parseLog(readFileSync(manifest));
  const { logNumber, tables } = parseManifest(records);
  if (isDamaged || logNumber === undefined) return `${manifest} is cut short or overwritten`;

  const fileOf = (number: number, type: string): string => join(dir, `${String(number).padStart(6, '0')}.${type}`);
  // A truncated MANIFEST is detected here too, because it still lists files that its lost records removed.
  const needed = [...tables.keys()].map((number) => fileOf(number, 'ldb'));
  if (logNumber > 0) needed.push(fileOf(logNumber, 'log'));
  const missing = needed.find((file) => !existsSync(file));
  if (missing !== undefined) return `${missing} is missing, or ${manifest} is cut short`;

  for (const [number, size] of tables) {
    if (!isWhole(fileOf(number, 'ldb'), size)) return `${fileOf(number, 'ldb')} is cut short or overwritten`;
  }
  const logs = names.filter((name) => /^\d+\.log$/.test(name) && Number.parseInt(name, 10) >= logNumber);
  const damaged = logs.map((name) => join(dir, name)).find((file) => parseLog(readFileSync(file)).isDamaged);
  return damaged && `${damaged} is overwritten in the middle`;
}

function isWhole(table: string, size: number): boolean {
  const file = openSync(table, 'r');
  try {
    const end = Buffer.alloc(TABLE_MAGIC.length);
    readSync(file, end, 0, end.length, size - end.length);
    return fstatSync(file).size === size && end.equals(TABLE_MAGIC);
  } finally {
    closeSync(file);
  }
}
