import { expect, test, vi } from 'vitest';
import { reportCommit } from '../../../lib/cli/bundles/wait.ts';

test('--wait goes on while a repair is writing an object, though the check has ended', async () => {
  const objects = [
    { kind: 'Secret', name: 'a', state: 'Pending', reason: 'it is being written' },
    { kind: 'Secret', name: 'a', state: 'InSync' },
  ];
  const get = async (path: string) => {
    if (path.endsWith('/revisions')) return { revisions: [] };
    const object = objects.shift()!;
    const cluster = { cluster: 'c', state: object.state, atRest: true, finished: true, objects: [object], dropped: [] };
    return { revision: 1, clusters: [cluster] };
  };
  for (const stream of [process.stdout, process.stderr]) vi.spyOn(stream, 'write').mockReturnValue(true);
  const committed = { bundle: 'app', number: 1, askedAt: 0, options: {}, warnings: [] };
  await reportCommit({ get } as never, { output: 'json', wait: true, timeout: 60_000 }, committed as never);
  const { exitCode } = process;
  process.exitCode = undefined;
  expect([objects, exitCode]).toEqual([[], undefined]);
});
