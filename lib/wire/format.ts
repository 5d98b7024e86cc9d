import { promisify } from 'node:util';
import { brotliCompress, brotliCompressSync, brotliDecompressSync, constants, type BrotliOptions } from 'node:zlib';

/** The version of every item and event that this release writes. */
export const FORMAT = 1;

export const CODEC = 'br';

const MAX_RAW_BYTES = 128 * 2 ** 20;

/** Reading a later format as this one could give a wrong answer. */
export function checkFormat(format: unknown, what: string): void {
  if (format !== FORMAT) {
    throw new Error(`${what} has format ${JSON.stringify(format)}, and this release reads ${FORMAT}: upgrade Tidemark`);
  }
}

/** Brotli's. The second makes a tenth less in twice the time, which pays where the time is a forwarder's. */
export const QUALITY = { quick: 4, thorough: 5 };

export function compress(raw: Buffer, quality: number = QUALITY.quick): Buffer {
  return brotliCompressSync(raw, optionsFor(raw, quality));
}

/** On another thread. A page takes 30 ms, for which a repair in the same process must not wait. */
export function compressAsync(raw: Buffer): Promise<Buffer> {
  return promisify(brotliCompress)(raw, { ...optionsFor(raw, QUALITY.quick), chunkSize: 2 ** 16 });
}

function optionsFor(raw: Buffer, quality: number): BrotliOptions {
  return { params: { [constants.BROTLI_PARAM_QUALITY]: quality, [constants.BROTLI_PARAM_SIZE_HINT]: raw.length } };
}

export function decompress(bytes: Buffer): Buffer {
  return brotliDecompressSync(bytes, { maxOutputLength: MAX_RAW_BYTES, chunkSize: chunkFor(bytes) });
}

// Objects compress well, and each chunk is a trip into native code.
function chunkFor(bytes: Buffer): number {
  return Math.min(2 ** 18, Math.max(2 ** 12, bytes.length * 8));
}
