import { spawn } from 'node:child_process';
import type { ApiClient } from '../api-client.ts';
import { note, print } from '../output.ts';
import { untilInterrupted, whenAborted } from '../signals.ts';
import { startUiProxy } from './proxy.ts';

export interface UiFlags {
  open: boolean;
  port?: number;
}

const OPENERS: Partial<Record<NodeJS.Platform, string>> = { darwin: 'open', win32: 'explorer' };

export async function ui(api: ApiClient, flags: UiFlags): Promise<void> {
  // Make one request first, so that an outage or a wrong token is reported here and not in the browser.
  await api.get('/v1/clusters', { view: 'names' });
  const interrupted = untilInterrupted();
  const proxy = await startUiProxy(api.config, flags.port);
  print(proxy.link);
  note('This link signs in on this machine until you press Ctrl-C. Keep it to yourself.');
  note('With it, the page can also pause, resume, promote and roll back, if your token may.');
  if (flags.open) openBrowser(proxy.oneTimeLink);
  await whenAborted(interrupted);
  await proxy.stop();
}

function openBrowser(url: string): void {
  const opener = process.env['BROWSER'] || (OPENERS[process.platform] ?? 'xdg-open');
  const complain = (): void => note(`"${opener}" did not open a browser: open the link yourself.`);
  spawn(opener, [url], { stdio: 'ignore', detached: true })
    .once('error', complain)
    .once('exit', (code) => code !== 0 && complain())
    .unref();
}
