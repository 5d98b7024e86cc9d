import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { expect, onTestFinished } from 'vitest';
import type { CliResult } from '../support/tidemark.ts';

/**
 * Someone with a new home folder, who has only this kubeconfig and the programs in the folder `programs`. Go sends
 * every request that is not for loopback to the proxy, which passes none on, and fails the test if it got one.
 */
export async function newUser(programs: string, kubeconfig: string) {
  const home = mkdtempSync(join(tmpdir(), 'tidemark-client-'));
  const outbound: string[] = [];
  const proxy = createServer((socket) =>
    socket.once('data', (request) => {
      outbound.push(String(request).split('\r')[0]!);
      socket.destroy();
    }),
  );
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    proxy.close();
    rmSync(home, { recursive: true, force: true });
    expect(outbound).toEqual([]);
  });
  const proxyUrl = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  const env = {
    HOME: home,
    TMPDIR: home,
    USER: 'test',
    PATH: `${programs}${delimiter}${process.env['PATH']}`,
    KUBECONFIG: join(home, 'kubeconfig'),
    HTTP_PROXY: proxyUrl,
    HTTPS_PROXY: proxyUrl,
  };
  writeFileSync(env.KUBECONFIG, kubeconfig, { mode: 0o600 });

  function run(line: string) {
    const [program = '', ...args] = line.split(' ');
    return new Promise<CliResult>((resolve, reject) => {
      execFile(program, args, { env, maxBuffer: 2 ** 26 }, (error, stdout, stderr) => {
        const code = error === null ? 0 : error.code;
        if (typeof code === 'number') resolve({ code, stdout, stderr });
        else reject(error);
      });
    });
  }

  /** k9s on a pseudo-terminal, until the test ends. `drawn` gives all the text that it has drawn so far. */
  function startK9s(args: string) {
    const config = join(home, 'k9s');
    mkdirSync(config);
    writeFileSync(join(config, 'config.yaml'), 'k9s:\n  skipLatestRevCheck: true\n');
    const command = `stty rows 40 cols 200; exec k9s --splashless ${args}`;
    const child = spawn('script', ['--quiet', '--command', command, '/dev/null'], {
      env: { ...env, SHELL: '/bin/sh', TERM: 'xterm-256color', LANG: 'C.UTF-8', K9S_CONFIG_DIR: config },
    });
    const closed = once(child, 'close');
    let output = '';
    child.stdout.setEncoding('utf8').on('data', (text) => (output += text));
    onTestFinished(async () => {
      child.kill();
      await closed;
    });
    return { drawn: () => stripVTControlCharacters(output).replace(/ +/g, ' ') };
  }

  return { home, run, startK9s };
}
