import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import type { TestProject } from 'vitest/node';
import { messageOf } from '../../lib/common/errors.ts';
import { terminalLog } from '../../lib/cli/up/terminal-log.ts';
import { findBinaries, findControllerManager, type BinaryName } from '../../lib/local/sandbox/binaries.ts';
import { startControllers } from '../../lib/local/sandbox/controllers.ts';
import { startSandbox, type Sandbox } from '../../lib/local/sandbox/server.ts';
import { buildCli } from '../../scripts/build-cli.ts';
import { SERVER_ENV } from './server-env.ts';

declare module 'vitest' {
  interface ProvidedContext {
    binaries: Record<BinaryName, string>;
    /** Answers with the way to the shared cluster, and starts it when first asked. */
    sharedClusterUrl: string;
    /** The same for the shared cluster that has controllers. */
    controllersClusterUrl: string;
  }
}

export default async function setup(project: TestProject) {
  const binaries = await findBinaries(['kube-apiserver', 'etcd', 'kubectl'], (message) => console.error(message));
  const controllerManager = findControllerManager((message) => console.error(message));
  // Without it the tests that ask for controllers fail; all others can still run.
  await controllerManager.catch((error) => console.error(messageOf(error)));
  // So that commands which tests start find the same programs, whatever home folder they are given.
  process.env['KUBEBUILDER_ASSETS'] ||= dirname(binaries['kube-apiserver']);
  // The tests of the built command then fail; all others can still run.
  await buildCli().catch((error) => console.error(`cannot build the command: ${messageOf(error)}`));
  const dir = mkdtempSync(join(tmpdir(), 'tidemark-shared-'));
  const running: { stop(): Promise<void> }[] = [];
  const clusters = new Map<string, Promise<Sandbox>>();

  async function start(name: string) {
    const program = name === 'controllers' ? await controllerManager : undefined;
    const sandbox = await startSandbox({ dir: join(dir, name), binaries, env: SERVER_ENV });
    running.push(sandbox);
    if (program)
      running.push(
        await startControllers({ program, dir: join(dir, name), sandbox, log: terminalLog(), env: SERVER_ENV }),
      );
    return sandbox;
  }

  const starter = createServer((request, response) => {
    const name = request.url?.slice(1);
    if (name !== 'cluster' && name !== 'controllers')
      return void response.writeHead(400).end('{"message":"this AWS client was given no endpoint"}');
    const sandbox = clusters.get(name) ?? start(name);
    clusters.set(name, sandbox);
    sandbox.then(
      (started) => response.end(JSON.stringify(started)),
      (error) => response.writeHead(500).end(messageOf(error)),
    );
  });
  await once(starter.listen(0, '127.0.0.1'), 'listening');

  const url = `http://127.0.0.1:${(starter.address() as AddressInfo).port}`;
  // A client that a test forgot to give an endpoint ends up here, and not at AWS.
  process.env['AWS_ENDPOINT_URL'] = url;
  project.provide('binaries', binaries);
  project.provide('sharedClusterUrl', `${url}/cluster`);
  project.provide('controllersClusterUrl', `${url}/controllers`);

  return async () => {
    starter.close();
    await Promise.allSettled(clusters.values());
    for (const part of running.toReversed()) await part.stop();
    rmSync(dir, { recursive: true, force: true });
  };
}
