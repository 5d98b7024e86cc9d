import { StatusError } from '../common/errors.ts';
import type { ApiRequest, ApiResponse } from './http.ts';

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // These two require Trusted Types and allow no policy, so the browser never turns a string into markup or script.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join('; ');

const TYPES: Record<string, string> = {
  html: 'text/html',
  js: 'text/javascript',
  css: 'text/css',
  svg: 'image/svg+xml',
};

export function isForPage({ method, segments }: ApiRequest): boolean {
  return method === 'GET' && (segments.length === 0 || segments[0] === 'page');
}

/** The page's files are the same for everyone and hold no data, so they need no token. */
export async function pageFile({ segments }: ApiRequest): Promise<ApiResponse> {
  const { files } = await import('./page-files.ts');
  const isIndex = segments.length === 0;
  const path = isIndex ? 'index.html' : segments.join('/');
  const body = files[path];
  if (body === undefined) throw new StatusError('the page has no such file: reload it', 404);
  const headers = {
    'content-type': `${TYPES[path.slice(path.lastIndexOf('.') + 1)]}; charset=utf-8`,
    'cache-control': isIndex ? 'no-store' : 'public, max-age=31536000, immutable',
    'content-security-policy': POLICY,
    'cross-origin-opener-policy': 'same-origin',
    'referrer-policy': 'no-referrer',
  };
  return { status: 200, headers, body };
}
