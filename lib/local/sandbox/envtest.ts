import { createHash } from 'node:crypto';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import * as v from 'valibot';
import { parse } from 'yaml';
import { messageOf, StatusError } from '../../common/errors.ts';
import { readAll } from '../../common/streams.ts';
import { MINUTE } from '../../common/time.ts';
import { validate } from '../../common/validate.ts';
import { runProgram, type OnProgress } from './programs.ts';

const VERSION = 'v1.34.1';
const INDEX_URL = 'https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml';
const MIB = 2 ** 20;
const MAX_INDEX_BYTES = 8 * MIB;
const MAX_ARCHIVE_BYTES = 512 * MIB;
const DOWNLOAD_TIMEOUT = 30 * MINUTE;
const GO_NAMES: Record<string, string> = { win32: 'windows', x64: 'amd64', ppc64: 'ppc64le' };

const ArchiveSchema = v.object({ hash: v.pipe(v.string(), v.hexadecimal(), v.length(128)), selfLink: v.string() });
const IndexSchema = v.object({ releases: v.record(v.string(), v.record(v.string(), v.unknown())) });
type Archive = v.InferOutput<typeof ArchiveSchema>;

/** Downloads and unpacks under `scratch`, and returns the folder that holds the programs. */
export async function installFromEnvtest(scratch: string, onProgress: OnProgress): Promise<string> {
  const archive = await lookUp(process.env['TIDEMARK_ENVTEST_INDEX'] || INDEX_URL, onProgress);
  const file = join(scratch, 'envtest.tar.gz');
  await download(archive, file, onProgress);
  await runProgram('tar', ['-xzf', file, '-C', scratch]);
  return join(scratch, 'controller-tools', 'envtest');
}

async function lookUp(url: string, onProgress: OnProgress): Promise<Archive> {
  const platform = [process.platform, process.arch].map((name) => GO_NAMES[name] ?? name).join('-');
  onProgress(`looking up envtest ${VERSION} for ${platform}`);
  const text = (await readAll(fetchChunks(url, MAX_INDEX_BYTES), MAX_INDEX_BYTES)).toString();
  let index: unknown;
  try {
    index = parse(text, { logLevel: 'error' });
  } catch {
    throw new StatusError(`${url} is not YAML`);
  }
  const entry = validate(IndexSchema, index, url).releases[VERSION]?.[`envtest-${VERSION}-${platform}.tar.gz`];
  if (entry === undefined) throw new StatusError(`envtest ${VERSION} has no release for ${platform}`);
  return validate(ArchiveSchema, entry, url);
}

async function download({ selfLink, hash }: Archive, file: string, onProgress: OnProgress): Promise<void> {
  onProgress(`downloading ${selfLink}`);
  const digest = createHash('sha512');
  const output = await open(file, 'w');
  try {
    for await (const chunk of fetchChunks(selfLink, MAX_ARCHIVE_BYTES, onProgress)) {
      digest.update(chunk);
      await output.appendFile(chunk);
    }
  } finally {
    await output.close();
  }
  if (digest.digest('hex') !== hash.toLowerCase()) {
    throw new StatusError(`${selfLink} does not have the SHA-512 that the index gives, so it was thrown away`);
  }
}

async function* fetchChunks(url: string, maxBytes: number, onProgress?: OnProgress): AsyncGenerator<Buffer> {
  try {
    const reply = await fetch(url, { signal: AbortSignal.timeout(DOWNLOAD_TIMEOUT) });
    if (!reply.ok) await reply.body?.cancel();
    if (!reply.ok || reply.body === null) throw new Error(`the server answered ${reply.status}`);
    const total = Number(reply.headers.get('content-length'));
    const step = Math.max(total / 10, total > 0 ? 1 : 5 * MIB);
    let size = 0;
    for await (const chunk of reply.body as AsyncIterable<Uint8Array>) {
      const stepsBefore = Math.floor(size / step);
      size += chunk.length;
      if (size > maxBytes) throw new Error(`it is larger than ${maxBytes / MIB} MiB`);
      if (Math.floor(size / step) > stepsBefore || size === total) onProgress?.(describeProgress(size, total));
      yield Buffer.from(chunk);
    }
  } catch (error) {
    // fetch says only "fetch failed" or "terminated", and keeps the reason in `cause`.
    const cause = error instanceof Error ? (error.cause ?? error) : error;
    throw new StatusError(`cannot download ${url}: ${messageOf(cause)}`);
  }
}

function describeProgress(size: number, total: number): string {
  return `downloaded ${(size / MIB).toFixed(1)} MiB${total > 0 ? ` (${Math.floor((100 * size) / total)}%)` : ''}`;
}
