import { openSource, type AsOf, type ReadSource } from '../../history/read/read.ts';
import { resourceId } from '../../kube/resource.ts';
import type { Call } from '../http.ts';
import type { ObjectsPath } from './paths.ts';

/** A GET, LIST or watch whose token has been checked against the cluster and the namespace. */
export interface ObjectsRequest {
  call: Call;
  cluster: string;
  asOf: AsOf;
  path: ObjectsPath;
}

export async function sourceOf(
  { call, cluster, asOf, path }: ObjectsRequest,
  tokenEpoch?: number,
): Promise<ReadSource> {
  const resource = resourceId({ group: path.group, name: path.resource });
  return openSource(call, { cluster, resource, asOf, epoch: tokenEpoch });
}
