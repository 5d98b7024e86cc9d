import { expect, onTestFinished, test, vi } from 'vitest';
import { ApiClient } from '../../lib/cli/api-client.ts';
import { reportCommit } from '../../lib/cli/bundles/wait.ts';
import { startUiProxy } from '../../lib/cli/ui/proxy.ts';
import { cert, serve } from './support.ts';

vi.mock('../../lib/common/wait.ts', async (original) => ({ ...(await original()), sleep: async () => undefined }));

type Answer = [status: number, body: object | string];
const THROTTLED: Answer = [429, { Message: 'Rate Exceeded.' }];
const FORBIDDEN: Answer = [403, { Message: 'Forbidden' }];
const FAILED: Answer = [502, 'Internal Server Error'];
const FINE: Answer = [200, { fine: true }];

/** Starts a function URL that gives these answers in turn, and then repeats the last one. */
async function answering(...answers: Answer[]) {
  const calls = { count: 0 };
  const port = await serve((request, response) => {
    const [status, body] = answers[Math.min(calls.count++, answers.length - 1)]!;
    request.resume();
    response.writeHead(status).end(typeof body === 'string' ? body : JSON.stringify(body));
  });
  return { calls, api: new ApiClient({ endpoint: `https://127.0.0.1:${port}`, token: 't', ca: cert }) };
}

test('a request that Lambda rejected is sent again, even a write', async () => {
  const { api } = await answering(THROTTLED, FORBIDDEN, THROTTLED, FINE);
  expect(await api.send('POST', '/v1/pauses')).toEqual({ fine: true });
});

test('after a failure of the function, a read is sent again and a write is not', async () => {
  expect(await (await answering(FAILED, FINE)).api.get('/v1/bundles')).toEqual({ fine: true });
  const { api, calls } = await answering(FAILED, FINE);
  await expect(api.send('POST', '/v1/pauses')).rejects.toThrow('may or may not have been made');
  expect(calls.count).toBe(1);
});

test.for([
  [THROTTLED, /429 \(Rate Exceeded\.\).*concurrency/],
  [FORBIDDEN, /403 \(Forbidden\).*lambda:InvokeFunctionUrl/],
] as const)("an answer that lasts is explained, and is not taken for Tidemark's: %j", async ([answer, message]) => {
  const { api } = await answering(answer);
  await expect(api.get('/v1/bundles')).rejects.toMatchObject({ code: 503, message: expect.stringMatching(message) });
});

test('an error from Tidemark itself is not retried', async () => {
  const { api, calls } = await answering([403, { kind: 'Status', message: 'not yours' }], FINE);
  await expect(api.get('/v1/bundles')).rejects.toMatchObject({ code: 403, message: 'not yours' });
  expect(calls.count).toBe(1);
});

test('--wait outlasts a long throttle', async () => {
  const done: Answer = [200, { revision: 1, clusters: [], revisions: [] }];
  const { api } = await answering(...Array.from({ length: 20 }, () => THROTTLED), done);
  const [out, err] = [process.stdout, process.stderr].map((stream) => vi.spyOn(stream, 'write').mockReturnValue(true));
  onTestFinished(() => void vi.restoreAllMocks());
  const committed = { bundle: 'shop', number: 1, ends: [], leftOut: [], warnings: [] };
  await reportCommit(api, { output: 'json', wait: true, timeout: 60_000 }, committed as never);
  expect(JSON.parse(out!.mock.calls.join('')).status.revision).toBe(1);
  expect(err!.mock.calls).toEqual([[expect.stringMatching(/^Still waiting.*throttled/)]]);
});

test("the page's proxy retries too, and passes on Tidemark's errors unchanged", async () => {
  const forbidden = { kind: 'Status', message: 'not yours' };
  const proxy = await startUiProxy((await answering(THROTTLED, [403, forbidden])).api.config, 0);
  onTestFinished(() => proxy.stop());
  const reply = await fetch(new URL('/v1/bundles', proxy.link));
  expect([reply.status, await reply.json()]).toEqual([403, forbidden]);
});
