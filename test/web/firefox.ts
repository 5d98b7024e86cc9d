// Drives a stock Firefox by its own WebDriver BiDi. Playwright cannot drive ESR 140, which lacks `network.addDataCollector`.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { eventually } from '../support/eventually.ts';
import { findProgram } from './launch.ts';

/** Whatever Firefox asks of a host other than 127.0.0.1 goes to a proxy of ours, which hangs up. */
async function offlineProfile() {
  const deadEnd = createServer((socket) => socket.destroy());
  await once(deadEnd.listen(0, '127.0.0.1'), 'listening');
  const { port } = deadEnd.address() as AddressInfo;
  const preferences = {
    'network.proxy.type': 1,
    'network.proxy.http': '127.0.0.1',
    'network.proxy.http_port': port,
    'network.proxy.ssl': '127.0.0.1',
    'network.proxy.ssl_port': port,
    'network.proxy.failover_direct': false,
    'network.proxy.allow_bypass': false,
    'network.dns.disabled': true,
    'network.trr.mode': 5,
    'network.captive-portal-service.enabled': false,
    'network.connectivity-service.enabled': false,
    'datareporting.policy.dataSubmissionEnabled': false,
    'dom.push.connection.enabled': false,
    'browser.region.update.enabled': false,
  };
  const profile = mkdtempSync(join(tmpdir(), 'tidemark-firefox-'));
  const lines = Object.entries(preferences).map(([name, value]) => `user_pref("${name}", ${JSON.stringify(value)});`);
  writeFileSync(join(profile, 'user.js'), lines.join('\n'));
  onTestFinished(() => {
    deadEnd.close();
    rmSync(profile, { recursive: true, force: true, maxRetries: 10 });
  });
  return profile;
}

const plain = ({ type, value }) => (type === 'array' ? value.map(plain) : value);

/** One tab, until the test ends. The test fails if the page throws. */
export async function openFirefox() {
  const profile = await offlineProfile();
  const args = ['--headless', '--no-remote', '--profile', profile, '--remote-debugging-port=0'];
  const child = spawn(findProgram('FIREFOX', ['firefox-esr', 'firefox']), args, {
    env: { PATH: process.env['PATH'], HOME: profile, MOZ_CRASHREPORTER_DISABLE: '1' },
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const closed = once(child, 'close');
  const faults: string[] = [];
  onTestFinished(async () => {
    child.kill();
    await closed;
    expect(faults).toEqual([]);
  });
  let log = '';
  child.stderr.on('data', (text) => (log += text));
  await eventually(() => expect(log).toMatch(/ws:\S+\n/));
  const socket = new WebSocket(`${/ws:\S+/.exec(log)![0]}/session`);
  await once(socket, 'open');

  const waiting: ((reply) => void)[] = [];
  socket.addEventListener('message', ({ data }) => {
    const message = JSON.parse(data);
    if (message.params?.type === 'javascript') faults.push(message.params.text);
    waiting[message.id]?.(message);
  });
  async function send(method: string, params: object) {
    const reply = await new Promise((resolve) =>
      socket.send(JSON.stringify({ id: waiting.push(resolve) - 1, method, params })),
    );
    if (reply.error) throw new Error(`${method}: ${reply.message}`);
    return reply.result;
  }
  await send('session.new', { capabilities: {} });
  await send('session.subscribe', { events: ['log.entryAdded'] });
  const { context } = await send('browsingContext.create', { type: 'tab' });
  const act = (type: string, actions: object[]) =>
    send('input.performActions', { context, actions: [{ type, id: type, actions }] });

  async function evaluate(expression: string) {
    const { result, exceptionDetails } = await send('script.evaluate', {
      expression,
      target: { context },
      awaitPromise: true,
    });
    if (exceptionDetails) throw new Error(exceptionDetails.text);
    return plain(result);
  }
  const all = (selector: string) => `[...document.querySelectorAll(${JSON.stringify(selector)})]`;
  return {
    evaluate,
    goto: (url: string) => send('browsingContext.navigate', { context, url, wait: 'complete' }),
    setViewportSize: (viewport: object) => send('browsingContext.setViewport', { context, viewport }),
    locator: (selector: string) => ({
      allInnerTexts: () => evaluate(`${all(selector)}.map((each) => each.innerText)`),
    }),
    type: (text: string) =>
      act(
        'key',
        text.split('').flatMap((value) => ['keyDown', 'keyUp'].map((type) => ({ type, value }))),
      ),
    /** Waits for an element to be there and enabled, and clicks its middle with the mouse. */
    async click(target: string) {
      const selector = `${target}:not([aria-disabled=true], :disabled)`;
      await expect.poll(() => evaluate(`${all(selector)}.length > 0 || document.body.innerText`)).toBe(true);
      const [x, y] = await evaluate(`{
        const [found] = ${all(selector)};
        found.scrollIntoView({ block: 'center' });
        const { x, y, width, height } = found.getBoundingClientRect();
        [x + width / 2, y + height / 2].map(Math.round);
      }`);
      await act('pointer', [
        { type: 'pointerMove', x, y },
        ...['pointerDown', 'pointerUp'].map((type) => ({ type, button: 0 })),
      ]);
    },
  };
}
