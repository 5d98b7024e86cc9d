import { createReadStream } from 'node:fs';
import { readdir, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { codeOf, messageOf, StatusError } from '../../common/errors.ts';
import { readAll } from '../../common/streams.ts';
import { chartHint } from './hints.ts';
import { countNewlines } from './lines.ts';

export interface Input {
  name: string;
  /** The text has no byte-order mark, and every line ends in `\n`. */
  text: string;
}

export const MAX_FILE_MIB = 32;
const MANIFEST_FILE = /\.(ya?ml|json)$/i;
const BROKEN_LINK = ['ENOENT', 'ENOTDIR', 'ELOOP'];
const STDIN = 'stdin';
const CAUSES: Record<string, string> = {
  ENOENT: 'there is no such file or folder',
  EISDIR: 'it is a folder',
  EACCES: 'permission is denied',
};

/** `skipped` is a file to pass over in a folder. */
export async function* readInputs(paths: readonly string[], skipped?: string): AsyncGenerator<Input> {
  if (paths.filter((path) => path === '-').length > 1)
    throw new StatusError('standard input ("-") can be read only once');
  for (const path of paths) {
    if (path === '-') yield await readInput(STDIN, process.stdin);
    else for (const file of await filesAt(path, skipped)) yield await readInput(file, createReadStream(file));
  }
}

async function filesAt(path: string, skipped: string | undefined): Promise<string[]> {
  if (/^https?:\/\//.test(path)) throw new StatusError('a URL cannot be read: download it, or pipe it to "-f -"');
  const isFolder = (await stat(path).catch(unreadable(path))).isDirectory();
  if (!isFolder && path.endsWith('.tgz')) throw new StatusError(`an archive cannot be read. If ${chartHint(path)}`);
  if (!isFolder) return [path];
  const files = await without(skipped, await filesUnder(path, new Set()));
  if (files.length === 0) throw new StatusError(`${path} holds no .yaml, .yml or .json file`);
  return files;
}

async function without(skipped: string | undefined, files: string[]): Promise<string[]> {
  if (skipped === undefined) return files;
  const [real, ...others] = await Promise.all([skipped, ...files].map((file) => realpath(file).catch(() => file)));
  return files.filter((_, i) => others[i] !== real);
}

/** Lists manifest files in name order. `seen` holds real paths, so that a link to a folder cannot cause a loop. */
async function filesUnder(folder: string, seen: Set<string>): Promise<string[]> {
  const real = await realpath(folder).catch(unreadable(folder));
  if (seen.has(real)) return [];
  seen.add(real);
  const files: string[] = [];
  for (const name of (await readdir(folder).catch(unreadable(folder))).sort()) {
    if (name.startsWith('.')) continue;
    const path = join(folder, name);
    // A broken link is skipped, unless it is named like a manifest: pruning would then delete the objects that it held.
    const entry = await stat(path).catch((error: unknown) =>
      !MANIFEST_FILE.test(name) && BROKEN_LINK.includes(codeOf(error) ?? '') ? undefined : unreadable(path)(error),
    );
    if (entry?.isDirectory()) files.push(...(await filesUnder(path, seen)));
    else if (entry?.isFile() && MANIFEST_FILE.test(name)) files.push(path);
  }
  return files;
}

function unreadable(name: string, maxMib: number = MAX_FILE_MIB): (error: unknown) => never {
  return (error) => {
    const cause = error instanceof StatusError ? `it is larger than ${maxMib} MiB` : CAUSES[codeOf(error) ?? ''];
    throw new StatusError(`cannot read ${name}: ${cause ?? messageOf(error)}`);
  };
}

export async function readInput(
  name: string,
  source: AsyncIterable<Buffer>,
  maxMib: number = MAX_FILE_MIB,
): Promise<Input> {
  const bytes = await readAll(source, maxMib * 2 ** 20).catch(unreadable(name, maxMib));
  return { name, text: textOfBytes(bytes, name) };
}

export function textOfBytes(bytes: Buffer, name: string): string {
  return withWholeLines(decode(bytes, name));
}

/** Ends every line with `\n`, including the last. */
export function withWholeLines(text: string): string {
  const lines = withUnixLines(text);
  return lines.endsWith('\n') ? lines : `${lines}\n`;
}

/** Works in chunks, because `replace` holds all its matches in memory. No chunk ends between a CR and its LF. */
function withUnixLines(text: string): string {
  if (!text.includes('\r')) return text;
  return text.replace(/.{1,65536}\n?/gs, (chunk) => chunk.split(/\r\n?/).join('\n'));
}

// Bytes that are not UTF-8 are refused. kubectl replaces them, which silently changes a value.
function decode(bytes: Buffer, name: string): string {
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)] ?? 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    if (encoding !== 'utf-8') throw new StatusError(`${name}: not valid UTF-16: save the file as UTF-8`);
    // Decoding replaces invalid bytes, so the first byte that differs after encoding again is the first invalid one.
    const replaced = Buffer.from(bytes.toString());
    const fault = bytes.findIndex((byte, at) => byte !== replaced[at]);
    const line = countNewlines(bytes.toString('latin1', 0, fault < 0 ? bytes.length : fault)) + 1;
    throw new StatusError(`${name}:${line}: not valid UTF-8: save the file as UTF-8`);
  }
}
