import type { Command } from 'commander';
import { clusterNameOf } from '../up/cluster-name.ts';
import { apiOf } from '../api-client.ts';

/** Lets `--cluster` take a context's name, such as 'Prod (EU)', for the cluster that `up` made from that context. */
export async function resolveContextNames(command: Command): Promise<void> {
  const given = command.getOptionValue('cluster') as string | string[] | undefined;
  if (given === undefined || [given].flat().every((name) => clusterNameOf(name) === name)) return;
  // Errors are ignored here, because the command will meet the same error and report it.
  const known = await Promise.resolve()
    .then(() => apiOf(command).clusterNames())
    .catch((): string[] => []);
  const resolve = (name: string): string => (known.includes(clusterNameOf(name)) ? clusterNameOf(name) : name);
  command.setOptionValue('cluster', Array.isArray(given) ? given.map(resolve) : resolve(given));
}
