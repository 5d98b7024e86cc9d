import { brotliDecompressSync } from 'node:zlib';

/** Decompresses an object of the bucket, of which a pack is many brotli streams end to end. Throws if any is not one. */
export function unpacked(bytes: Buffer): Buffer {
  const parts: Buffer[] = [];
  for (let offset = 0; offset < bytes.length;) {
    const result: unknown = brotliDecompressSync(bytes.subarray(offset), { info: true });
    const { buffer, engine } = result as { buffer: Buffer; engine: { bytesWritten: number } };
    parts.push(buffer);
    offset += engine.bytesWritten;
  }
  return Buffer.concat(parts);
}
