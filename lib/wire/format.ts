import { promisify } from 'node:util';
import {
  brotliCompress,
  brotliCompressSync,
  brotliDecompress,
  brotliDecompressSync,
  constants,
  type BrotliOptions,
} from 'node:zlib';

/** The format of every event, and of every item that does not point into the bucket. */
export const FORMAT = 1;
/** The format of an item that points into the bucket. A release that has no bucket refuses it. */
export const BUCKET_FORMAT = 2;

export const CODEC = 'br';

const MAX_RAW_BYTES = 128 * 2 ** 20;

/** Refuses any other format, because reading a later one as if it were this one could give a wrong answer. */
export function checkFormat(format: unknown, what: string): void {
  if (format === FORMAT || format === BUCKET_FORMAT) return;
  const known = `${FORMAT} and ${BUCKET_FORMAT}`;
  throw new Error(`${what} has format ${JSON.stringify(format)}, and this release reads ${known}: upgrade Tidemark`);
}

/**
 * Brotli's quality levels. Each is a tenth smaller than the one before, and takes twice as long. That is worth it for a
 * batch, whose bytes are billed on their way, and not for a page, which is written again with each snapshot.
 */
export const QUALITY = { page: 3, quick: 4, thorough: 5 };

export function compress(raw: Buffer, quality: number = QUALITY.quick): Buffer {
  return brotliCompressSync(raw, optionsFor(raw, quality));
}

/** Compresses on another thread. A page takes 5 ms, and a repair in the same process must not wait for that. */
export function compressAsync(raw: Buffer): Promise<Buffer> {
  return promisify(brotliCompress)(raw, { ...optionsFor(raw, QUALITY.page), chunkSize: 2 ** 16 });
}

function optionsFor(raw: Buffer, quality: number): BrotliOptions {
  return { params: { [constants.BROTLI_PARAM_QUALITY]: quality, [constants.BROTLI_PARAM_SIZE_HINT]: raw.length } };
}

export function decompress(bytes: Buffer): Buffer {
  return brotliDecompressSync(bytes, { maxOutputLength: MAX_RAW_BYTES, chunkSize: chunkFor(bytes) });
}

/** Decompresses as much as there is of bytes whose end is missing. It is empty if their start is missing too. */
export function decompressStart(bytes: Buffer): Buffer {
  try {
    return brotliDecompressSync(bytes, {
      maxOutputLength: MAX_RAW_BYTES,
      finishFlush: constants.BROTLI_OPERATION_FLUSH,
    });
  } catch {
    return Buffer.alloc(0);
  }
}

/** Splits compressed values that lie end to end, as the pages of a pack do. Brotli itself marks where each one ends. */
export function* splitCompressed(bytes: Buffer): Generator<{ stored: Buffer; raw: Buffer }> {
  for (let rest = bytes; rest.length > 0;) {
    const options = { maxOutputLength: MAX_RAW_BYTES, chunkSize: chunkFor(rest), info: true };
    // Node's types do not know that `info` changes the result.
    const { buffer, engine } = brotliDecompressSync(rest, options) as unknown as {
      buffer: Buffer;
      engine: { bytesWritten: number };
    };
    yield { stored: rest.subarray(0, engine.bytesWritten), raw: buffer };
    rest = rest.subarray(engine.bytesWritten);
  }
}

/** Below this, handing the bytes to another thread takes longer than decompressing them. */
const ASYNC_BYTES = 16 * 2 ** 10;
const MAX_CHUNK_BYTES = 4 * 2 ** 20;

/**
 * Decompresses large bytes on another thread, so that a LIST sends one page while the next is unpacked. `rawSize` is only
 * a hint. If it is right, the result fits in one chunk and is not copied.
 */
export async function decompressAsync(bytes: Buffer, rawSize: number = 0): Promise<Buffer> {
  if (bytes.length < ASYNC_BYTES) return decompress(bytes);
  const chunkSize = rawSize < bytes.length ? chunkFor(bytes) : Math.min(rawSize + 1, MAX_CHUNK_BYTES);
  return promisify(brotliDecompress)(bytes, { maxOutputLength: MAX_RAW_BYTES, chunkSize });
}

// Each output chunk costs a call into native code, so the chunk is sized for objects that compress well.
function chunkFor(bytes: Buffer): number {
  return Math.min(2 ** 18, Math.max(2 ** 12, bytes.length * 8));
}
