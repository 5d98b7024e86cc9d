import type { Command } from 'commander';
import { clusterNameOf } from '../up/cluster-name.ts';
import { apiOf } from '../api-client.ts';

/** Lets `--cluster 'Prod (EU)'` mean the cluster that `up` made of that context, if there is one. */
export async function resolveContextNames(command: Command): Promise<void> {
  const given = command.getOptionValue('cluster') as string | string[] | undefined;
  if (given === undefined || [given].flat().every((name) => clusterNameOf(name) === name)) return;
  // If this fails, so will the command, with its own error.
  const known = await Promise.resolve()
    .then(() => apiOf(command).clusterNames())
    .catch((): string[] => []);
  const resolve = (name: string): string => (known.includes(clusterNameOf(name)) ? clusterNameOf(name) : name);
  command.setOptionValue('cluster', Array.isArray(given) ? given.map(resolve) : resolve(given));
}
