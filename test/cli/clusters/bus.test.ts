import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { eventBridgeBus } from '../../../lib/aws/eventbridge.ts';
import type { BusEntry } from '../../../lib/wire/bus.ts';
import { BUS, startAws, type TestAws } from './mock-aws.ts';

const entry = { Source: 'tidemark.cluster/prod', DetailType: 'batch', Detail: '{}' };
let aws: TestAws;
let delivered: BusEntry[];

beforeEach(async () => {
  delivered = [];
  aws = await startAws((one) => delivered.push(one));
  vi.stubEnv('AWS_ENDPOINT_URL', aws.env.AWS_ENDPOINT_URL);
});
afterEach(() => (aws.stop(), vi.unstubAllEnvs()));

test('an entry that fails inside a 200 for a temporary reason is sent again', async () => {
  aws.failures = ['ThrottlingException', 'InternalFailure'];
  await eventBridgeBus(BUS).send(entry);
  expect(delivered).toEqual([{ ...entry, EventBusName: BUS }]);
});

test('retries come to an end', async () => {
  aws.failures = Array(20).fill('ThrottlingException');
  await expect(eventBridgeBus(BUS).send(entry)).rejects.toThrow('ThrottlingException');
  expect(aws.puts).toBe(5);
});

test.each(['AccessDeniedException', 'NotAuthorizedForSourceException', 'MalformedDetail'])(
  '%s is final',
  async (code) => {
    aws.failures = [code];
    await expect(eventBridgeBus(BUS).send(entry)).rejects.toThrow(`from tidemark.cluster/prod: ${code}`);
    expect(aws.puts).toBe(1);
  },
);

test('size is counted in bytes, and too much is not sent', async () => {
  const bus = eventBridgeBus(BUS);
  await bus.send({ ...entry, Detail: JSON.stringify({ text: 'e'.repeat(500_000) }) });
  const wide = bus.send({ ...entry, Detail: JSON.stringify({ text: 'é'.repeat(500_000) }) });
  await expect(wide).rejects.toThrow('over the limit');
  expect(aws.puts).toBe(1);
});

test('the check refuses a bus that does not exist, and only warns if it may not describe the bus', async () => {
  expect(await eventBridgeBus(BUS).check()).toBeUndefined();
  await expect(eventBridgeBus(`${BUS}x`).check()).rejects.toThrow(`there is no bus "${BUS}x" in eu-west-1`);
  aws.mayDescribe = false;
  expect(await eventBridgeBus(`${BUS}x`).check()).toContain('AccessDenied');
});
