import { pipeline, Readable } from 'node:stream';
import { constants, createGzip } from 'node:zlib';
import type { ApiResponse } from './http.ts';

const MIN_BYTES_TO_COMPRESS = 2048;

/** Compresses a reply for a client that asks for it. Each chunk is flushed, so that a watch is not held back. */
export function compressed(response: ApiResponse, acceptEncoding: string = ''): ApiResponse {
  const { body, headers } = response;
  const isWhole = typeof body === 'string' || Buffer.isBuffer(body);
  const accepts = /(^|,)\s*gzip\s*(,|$|;\s*q=(1|0\.\d*[1-9]))/i.test(acceptEncoding);
  if (!accepts || (isWhole && body.length < MIN_BYTES_TO_COMPRESS)) return response;
  const gzip = createGzip({ level: 1, flush: constants.Z_SYNC_FLUSH, chunkSize: 2 ** 16 });
  // The callback can ignore errors: the pipeline destroys `gzip` with the error, so its reader sees it.
  pipeline(Readable.from(isWhole ? [body] : body, { objectMode: false }), gzip, () => undefined);
  return { ...response, headers: { ...headers, 'content-encoding': 'gzip', vary: 'accept-encoding' }, body: gzip };
}
