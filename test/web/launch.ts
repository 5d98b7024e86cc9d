// Starts Chromium, cut off from every host but 127.0.0.1.
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium, type Browser } from 'playwright-core';

const OFFLINE = [
  '--disable-gpu',
  '--disable-quic',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
];

export function findProgram(variable: string, names: string[]): string {
  const onPath = (process.env['PATH'] ?? '').split(delimiter).flatMap((dir) => names.map((name) => join(dir, name)));
  const found = process.env[variable] || onPath.find((path) => existsSync(path));
  if (found === undefined) throw new Error(`these tests need ${names[0]}: put it on the PATH, or set ${variable}`);
  return found;
}

export function startBrowser(): Promise<Browser> {
  const executablePath = findProgram('CHROMIUM', ['chromium', 'chromium-browser', 'google-chrome']);
  return chromium.launch({ executablePath, args: OFFLINE });
}
