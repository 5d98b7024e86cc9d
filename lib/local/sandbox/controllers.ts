import { join } from 'node:path';
import { writePrivateFile } from '../../common/files.ts';
import type { Log } from '../../common/log.ts';
import { createClient } from '../../kube/client.ts';
import { startChild } from './child.ts';
import { runKubelet } from './kubelet/kubelet.ts';
import { registerNode } from './kubelet/node.ts';
import type { Sandbox } from './server.ts';

export interface ControllersOptions {
  /** The path of kube-controller-manager. */
  program: string;
  /** The sandbox's folder. */
  dir: string;
  sandbox: Sandbox;
  log: Log;
  /** Environment variables for the program, which inherits none. */
  env?: NodeJS.ProcessEnv;
}

export interface Controllers {
  stop(): Promise<void>;
}

/** Gives a sandbox a real kube-controller-manager, and one simulated node for the pods that it makes. */
export async function startControllers({ program, dir, sandbox, log, env }: ControllersOptions): Promise<Controllers> {
  const [caFile, logFile] = [join(dir, 'ca.crt'), join(dir, 'kube-controller-manager.log')];
  writePrivateFile(caFile, sandbox.ca);
  const child = startChild(
    program,
    [
      `--kubeconfig=${sandbox.kubeconfig}`,
      '--secure-port=0',
      '--leader-elect=false',
      `--service-account-private-key-file=${sandbox.signingKeyFile}`,
      `--root-ca-file=${caFile}`,
      // The first would evict the pods of a node that sends no heartbeats. The second would delete the pods that a user
      // has put on nodes that do not exist.
      '--controllers=*,-node-lifecycle-controller,-pod-garbage-collector-controller',
      // The controller manager creates this folder, which by default is under /usr.
      `--flex-volume-plugin-dir=${join(dir, 'volume-plugins')}`,
      // At the default of 20 requests a second, emptying one namespace takes several seconds more.
      '--kube-api-qps=200',
      '--kube-api-burst=400',
    ],
    logFile,
    env,
  );
  const headers = { authorization: `Bearer ${sandbox.token}` };
  const client = createClient(sandbox.server, () =>
    // The user agent becomes the field manager, and these writes must not be mistaken for Tidemark's.
    Promise.resolve({ ca: sandbox.ca, headers: { ...headers, 'user-agent': 'kubelet' } }),
  );
  const stopping = new AbortController();
  let kubelet: Promise<void> | undefined;
  async function stop(): Promise<void> {
    stopping.abort();
    client.close();
    await Promise.all([kubelet, child.stop('SIGKILL')]);
  }

  try {
    // This service account shows that the controllers are running. After a restart it exists already, so a failed start
    // is then reported only by the warning below.
    const path = '/api/v1/namespaces/default/serviceaccounts/default';
    await child.waitUntil(async () => (await client.send({ path })).status === 200);
    await registerNode(client);
  } catch (error) {
    await stop();
    throw error;
  }
  kubelet = runKubelet(client, log, stopping.signal);
  void child.ended.then((how) => {
    if (!stopping.signal.aborted)
      log.warn('kube-controller-manager ended, so the sandbox has no controllers', { how, logFile });
  });
  return { stop };
}
