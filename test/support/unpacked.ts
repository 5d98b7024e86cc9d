import { brotliDecompressSync, type BrotliOptions } from 'node:zlib';

/** Decompresses an object of the bucket, of which a pack is many brotli streams end to end. Throws if any is not one. */
export function unpacked(bytes: Buffer): Buffer {
  const parts: Buffer[] = [];
  for (let offset = 0; offset < bytes.length;) {
    const result: unknown = brotliDecompressSync(bytes.subarray(offset), { info: true } as BrotliOptions);
    const { buffer, engine } = result as { buffer: Buffer; engine: { bytesWritten: number } };
    parts.push(buffer);
    offset += engine.bytesWritten;
  }
  return Buffer.concat(parts);
}

/** Returns the text, and everything that base64 and brotli decoding can extract from it, at any depth. */
export function decoded(bytes: Buffer, depth = 4): string {
  const text = bytes.toString('latin1');
  if (depth === 0) return text;
  const inner = (text.match(/[A-Za-z0-9+/_-]{12,}={0,2}/g) ?? []).map((run) => Buffer.from(run, 'base64'));
  try {
    inner.push(brotliDecompressSync(bytes));
  } catch {
    // It was not compressed.
  }
  return [text, ...inner.map((some) => decoded(some, depth - 1))].join('\n');
}
