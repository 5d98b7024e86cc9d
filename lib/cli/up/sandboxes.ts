// Starts the clusters of `up --sandbox` and `up --sandbox-cluster`.
import { join } from 'node:path';
import { messageOf, StatusError } from '../../common/errors.ts';
import { writePrivateFile } from '../../common/files.ts';
import type { Log } from '../../common/log.ts';
import { findBinaries, findControllerManager } from '../../local/sandbox/binaries.ts';
import { startControllers } from '../../local/sandbox/controllers.ts';
import { kubeconfigTextOfAll, startSandbox, type Sandbox, type SandboxOptions } from '../../local/sandbox/server.ts';
import { note, print } from '../output.ts';

/** Each cluster is three programs, so a mistake in a script could exhaust the machine's memory. */
const MOST_CLUSTERS = 8;
/** The name is also a label's value and a folder's name, on file systems that may ignore case. */
const NAME = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;

export interface SandboxPrograms {
  binaries: SandboxOptions['binaries'];
  controllerManager: string | undefined;
}

interface SandboxSettings extends SandboxPrograms {
  log: Log;
  interrupted: AbortSignal;
  /** Takes a step that stops what has been started. The steps must be run in reverse order. */
  defer: (step: () => unknown) => void;
}

export function checkSandboxNames(names: readonly string[]): void {
  if (names.length > MOST_CLUSTERS)
    throw new StatusError(`--sandbox-cluster may be given at most ${MOST_CLUSTERS} times`);
  for (const [i, name] of names.entries()) {
    if (!NAME.test(name)) {
      const rule = 'at most 63 lower-case letters, digits and inner hyphens. For more clusters, repeat the flag';
      throw new StatusError(`--sandbox-cluster "${name}": a name is ${rule}`);
    }
    if (names.indexOf(name) < i) throw new StatusError(`--sandbox-cluster ${name} is given twice`);
  }
}

export async function findSandboxPrograms(): Promise<SandboxPrograms> {
  const binaries = await findBinaries(['kube-apiserver', 'etcd'], note);
  return { binaries, controllerManager: await findControllerManager(note).catch(noteNoControllers) };
}

/**
 * Starts a cluster for each name, or the one cluster `sandbox` if there are no names. Returns the path of a kubeconfig
 * with a context for each, or undefined if it was interrupted.
 */
export async function startSandboxes(
  dataDir: string,
  names: readonly string[] | undefined,
  settings: SandboxSettings,
): Promise<string | undefined> {
  const starts = (names ?? ['sandbox']).map(async (name) => ({
    name,
    ...(await startOne(names ? join(dataDir, 'sandboxes', name) : join(dataDir, 'sandbox'), settings)),
  }));
  // If one fails, the others must have ended their start before they can be stopped.
  await Promise.allSettled(starts);
  const started = await Promise.all(starts);
  if (settings.interrupted.aborted) return undefined;

  const kubeconfig = join(dataDir, names ? '' : 'sandbox', 'kubeconfig');
  if (names) writePrivateFile(kubeconfig, kubeconfigTextOfAll(started));
  for (const [i, { name, hasControllers }] of started.entries()) {
    const parts = hasControllers ? 'controllers and a simulated node' : 'no nodes and no controllers';
    const reach = `. To reach ${i === 0 ? 'it' : 'them'}: export KUBECONFIG=${kubeconfig}`;
    print(
      `sandbox${names ? ` ${name}` : ''}: a real API server, with ${parts}${i === started.length - 1 ? reach : ''}`,
    );
  }
  return kubeconfig;
}

async function startOne(dir: string, settings: SandboxSettings): Promise<Sandbox & { hasControllers: boolean }> {
  const { binaries, controllerManager: program, log, interrupted, defer } = settings;
  const sandbox = await startSandbox({ dir, binaries });
  defer(() => sandbox.stop());
  const controllers =
    program === undefined || interrupted.aborted
      ? undefined
      : await startControllers({ program, dir, sandbox, log }).catch(noteNoControllers);
  defer(() => controllers?.stop());
  return { ...sandbox, hasControllers: controllers !== undefined };
}

function noteNoControllers(error: unknown): undefined {
  note('The sandbox runs without controllers: no pod starts, and a deleted namespace stays Terminating.');
  for (const line of messageOf(error).split('\n')) note(`  ${line}`);
}
