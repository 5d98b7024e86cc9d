// Deployments, StatefulSets and DaemonSets are Healthy exactly when `kubectl rollout status` would end well.
import { getIn, textIn, type JsonObject } from '../kube/json.ts';
import type { Health } from './health.ts';
import { degraded, healthy, joined, progressing, unjudged } from './reasons.ts';
import { conditionOf, numberIn } from './status.ts';

const count = (object: JsonObject, field: string): number => numberIn(object, 'status', field) ?? 0;
const wantedBy = (object: JsonObject): number => numberIn(object, 'spec', 'replicas') ?? 1;
const isOnDelete = (object: JsonObject): boolean => textIn(object, 'spec', 'updateStrategy', 'type') === 'OnDelete';

const revisionOf = (object: JsonObject | undefined): number =>
  Number(textIn(object, 'metadata', 'annotations', 'deployment.kubernetes.io/revision'));

/** Returns the name of the ReplicaSet that passed the Deployment's progress deadline, if one did. */
export function timedOutReplicaSetOf(deployment: JsonObject): string | undefined {
  const progress = conditionOf(deployment, 'Progressing');
  if (progress?.reason !== 'ProgressDeadlineExceeded') return undefined;
  return /^ReplicaSet "([^"]+)"/.exec(progress.message ?? '')?.[1];
}

/**
 * After a rollback, Kubernetes keeps ProgressDeadlineExceeded until the replicas next change, even at the new
 * generation. That is about the template which was left, and must not fail the rollback:
 *
 *   Deployment at revision 3, "ReplicaSet web-b has timed out", web-b at revision 2      Progressing
 */
export function deploymentHealth(object: JsonObject, { replicaSet }: { replicaSet?: JsonObject }): Health {
  const progress = conditionOf(object, 'Progressing');
  const isOfEarlierRevision = revisionOf(replicaSet) < revisionOf(object);
  if (progress?.reason === 'ProgressDeadlineExceeded' && !isOfEarlierRevision) {
    return degraded(joined(progress.reason, replicaFailure(object) ?? progress.message));
  }
  const note = getIn(object, 'spec', 'paused') === true ? 'the rollout is paused' : replicaFailure(object);
  const wanted = wantedBy(object);
  const updated = count(object, 'updatedReplicas');
  const old = count(object, 'replicas') - updated;
  const available = count(object, 'availableReplicas');
  if (updated < wanted) return progressing(joined(`${updated} of ${wanted} replicas are updated`, note));
  if (old > 0) return progressing(joined(`${old} old ${old === 1 ? 'replica remains' : 'replicas remain'}`, note));
  const reason = `${available} of ${updated} replicas are available`;
  return available < updated ? progressing(joined(reason, note)) : healthy(reason);
}

export function statefulSetHealth(object: JsonObject): Health {
  const wanted = wantedBy(object);
  const ready = count(object, 'readyReplicas');
  const updated = count(object, 'updatedReplicas');
  const readiness = `${ready} of ${wanted} replicas are ready`;
  if (ready < wanted) return progressing(readiness);
  if (isOnDelete(object)) return updated < wanted ? awaitsDeletion(updated, wanted) : healthy(readiness);

  const partition = numberIn(object, 'spec', 'updateStrategy', 'rollingUpdate', 'partition');
  const isUpdated =
    partition === undefined
      ? textIn(object, 'status', 'updateRevision') === textIn(object, 'status', 'currentRevision')
      : updated >= wanted - partition;
  return isUpdated
    ? healthy(readiness)
    : progressing(`${updated} of ${wanted - (partition ?? 0)} replicas are updated`);
}

export function daemonSetHealth(object: JsonObject): Health {
  const wanted = count(object, 'desiredNumberScheduled');
  const updated = count(object, 'updatedNumberScheduled');
  const available = count(object, 'numberAvailable');
  const availability = `${available} of ${wanted} pods are available`;
  if (updated < wanted && !isOnDelete(object)) return progressing(`${updated} of ${wanted} pods are updated`);
  if (available < wanted) return progressing(availability);
  return updated < wanted ? awaitsDeletion(updated, wanted) : healthy(availability);
}

/** Also for a ReplicationController. A quota that refuses a pod may be freed, so `ReplicaFailure` only waits. */
export function replicaSetHealth(object: JsonObject): Health {
  const wanted = wantedBy(object);
  const available = count(object, 'availableReplicas');
  const reason = `${available} of ${wanted} replicas are available`;
  return available < wanted ? progressing(joined(reason, replicaFailure(object))) : healthy(reason);
}

export function jobHealth(object: JsonObject): Health {
  // `FailureTarget` is final. It comes before `Failed`, while the last pods are still ending.
  const failure = [conditionOf(object, 'Failed'), conditionOf(object, 'FailureTarget')].find(
    (condition) => condition?.status === 'True',
  );
  if (failure !== undefined) return degraded(joined(failure.reason || 'Failed', failure.message));
  if (conditionOf(object, 'Complete')?.status === 'True') return healthy('it is complete');
  if (getIn(object, 'spec', 'suspend') === true) return progressing('it is suspended');
  const pods = ['active', 'succeeded', 'failed'].map((field) => `${count(object, field)} ${field}`);
  return progressing(`it is not complete: ${pods.join(', ')}`);
}

function replicaFailure(object: JsonObject): string | undefined {
  const failure = conditionOf(object, 'ReplicaFailure');
  return failure?.status === 'True' ? joined(failure.reason, failure.message) : undefined;
}

/** Waiting would never end, and the new template has not been seen to work. */
function awaitsDeletion(updated: number, wanted: number): Health {
  return unjudged(`${updated} of ${wanted} pods are updated, and under OnDelete the rest wait to be deleted`);
}
