import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { SECOND } from '../../common/time.ts';
import { startChild } from './child.ts';
import { freePort } from './ports.ts';

export interface Etcd {
  url: string;
  stop(): Promise<void>;
}

export async function startEtcd(program: string, dir: string, env: NodeJS.ProcessEnv = {}): Promise<Etcd> {
  const url = `http://127.0.0.1:${await freePort()}`;
  const peer = `http://127.0.0.1:${await freePort()}`;
  const name = randomUUID();
  const child = startChild(
    program,
    [
      `--name=${name}`,
      `--data-dir=${join(dir, 'etcd')}`,
      `--listen-client-urls=${url}`,
      `--advertise-client-urls=${url}`,
      `--listen-peer-urls=${peer}`,
      `--initial-advertise-peer-urls=${peer}`,
      `--initial-cluster=${name}=${peer}`,
      // A single member has nobody to wait for before it elects itself.
      '--heartbeat-interval=20',
      '--election-timeout=200',
    ],
    join(dir, 'etcd.log'),
    // These are environment variables, because etcd ignores an unknown variable but exits on an unknown flag.
    {
      ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL: '1s',
      ...(process.arch === 'arm64' ? { ETCD_UNSUPPORTED_ARCH: 'arm64' } : {}),
      ...env,
    },
  );
  try {
    await child.waitUntil(() => answersAs(url, name));
  } catch (error) {
    await child.stop('SIGKILL');
    throw error;
  }
  return { url, stop: () => child.stop('SIGTERM') };
}

/** Checks the member's name, so that another etcd that took the port is not mistaken for this one. */
async function answersAs(url: string, name: string): Promise<boolean> {
  try {
    const signal = AbortSignal.timeout(2 * SECOND);
    const reply = await fetch(`${url}/v3/cluster/member/list`, { method: 'POST', body: '{}', signal });
    return (await reply.text()).includes(name);
  } catch {
    return false;
  }
}
