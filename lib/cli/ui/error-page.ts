// What the proxy shows in place of the page while Tidemark cannot serve it.
import { createHash } from 'node:crypto';
import type { ServerResponse } from 'node:http';
import type { StatusError } from '../../common/errors.ts';
import { printable } from '../../common/text.ts';

const STYLE = `
:root { color-scheme: light dark; background: light-dark(#f4f6f8, #0d1218); color: light-dark(#17222d, #e3eaf1) }
main { max-width: 520px; margin: 18vh auto; padding: 0 12px; font: 15px/1.5 Inter, system-ui, sans-serif }
h1 { font-size: 22px; font-weight: 600 }
p { overflow-wrap: anywhere }
.cause { padding: 10px 14px; border-radius: 8px; background: light-dark(#fdeaec, #3a1b20) }`;

// A `Refresh` header would not do: it does not reload an address that has a hash.
const SCRIPT = `(function poll() {
  setTimeout(() => fetch('/').then((reply) => (reply.ok ? location.reload() : poll()), poll), 2000);
})()`;

const hashOf = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;
const POLICY = `default-src 'none'; style-src ${hashOf(STYLE)}; script-src ${hashOf(SCRIPT)}; connect-src 'self'; frame-ancestors 'none'`;

export function sendErrorPage(response: ServerResponse, { code, message }: StatusError): void {
  const cause = printable(message).replace(/[&<>]/g, (char) => `&#${char.charCodeAt(0)};`);
  response.writeHead(code, {
    'content-type': 'text/html; charset=utf-8',
    'content-security-policy': POLICY,
    'cache-control': 'no-store',
  });
  response.end(`<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>No answer · Tidemark</title>
<style>${STYLE}</style>
<main>
<h1>Tidemark is not answering</h1>
<p class="cause">${cause}</p>
<p><code>tidemark ui</code> is still running, and this page comes back by itself when Tidemark does. In local mode,
check that <code>tidemark up</code> is running. Otherwise, try <code>tidemark doctor</code>.</p>
</main>
<script>${SCRIPT}</script>
</html>`);
}
