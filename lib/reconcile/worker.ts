import type { ClusterServices } from '../desired/clusters.ts';
import type { ReconcileMessage } from '../desired/work.ts';
import { repairChanged } from './bundle/changed.ts';
import { checkBundle } from './bundle/check.ts';
import { runJob } from './jobs.ts';

/** Throws only when the table or a queue fails. An object's or a cluster's failure is recorded, and tried again later. */
export async function reconcile(services: ClusterServices, message: ReconcileMessage, deadline: number): Promise<void> {
  switch (message.type) {
    case 'check':
      return checkBundle(services, message, deadline);
    case 'changed':
      return repairChanged(services, message, deadline);
    case 'job':
      return runJob(services, message.cluster, message.id, deadline);
  }
}
