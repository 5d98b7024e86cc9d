// Which EKS cluster a cluster of Tidemark's is, for its audit log.
import * as v from 'valibot';
import type { Cluster } from '../clusters/clusters.ts';
import { EksName, type AuditSource } from '../contract/clusters.ts';

/** One that was added with `--eks` says so. Any other must have the EKS cluster's name, or its ARN as kubectl has it. */
export function eksClusterOf({ name: cluster, access }: Pick<Cluster, 'name' | 'access'>): AuditSource['eks'] {
  if (access.type === 'eks') return { name: access.eksName, region: access.region };
  const [, region, account, name = cluster] = /^arn:[\w-]+:eks:([\w-]+):(\d+):cluster\/(.+)$/.exec(cluster) ?? [];
  return v.is(EksName, name) ? { name, region, account } : undefined;
}

export function eksLogGroup(name: string): string {
  return `/aws/eks/${name}/cluster`;
}
