import { getIn, isObject, textIn, type Json, type JsonObject } from '../kube/json.ts';

// The server fills a few fields by copying others. A merge knows nothing of that, so the manifest is adjusted first.

const POD_SPECS = new Map([
  ['v1/Pod', ['spec']],
  ['v1/PodTemplate', ['template', 'spec']],
  ['batch/v1/CronJob', ['spec', 'jobTemplate', 'spec', 'template', 'spec']],
  ...[
    'v1/ReplicationController',
    'apps/v1/DaemonSet',
    'apps/v1/Deployment',
    'apps/v1/ReplicaSet',
    'apps/v1/StatefulSet',
    'batch/v1/Job',
  ].map((type): [string, string[]] => [type, ['spec', 'template', 'spec']]),
]);

const UID_LABELS = ['controller-uid', 'batch.kubernetes.io/controller-uid'];

/** Changes `manifest` in place. */
export function normalizeCopiedFields(manifest: JsonObject): void {
  const type = `${textIn(manifest, 'apiVersion')}/${textIn(manifest, 'kind')}`;
  const path = POD_SPECS.get(type);
  if (path) nameAccountTwice(getIn(manifest, ...path));
  if (type === 'batch/v1/Job') dropCopiesOfUid(manifest);
}

/**
 * `serviceAccountName` and the deprecated `serviceAccount` each default to the other. Changing or removing only one
 * would leave the old account in force, so both are set.
 */
function nameAccountTwice(pod: Json | undefined): void {
  if (!isObject(pod)) return;
  const account =
    pod.serviceAccountName === '' ? (pod.serviceAccount ?? '') : (pod.serviceAccountName ?? pod.serviceAccount);
  if (account !== undefined) pod.serviceAccountName = pod.serviceAccount = account;
}

/** An exported Job selects its pods by its own uid, which no other Job can have. */
function dropCopiesOfUid({ metadata, spec }: JsonObject): void {
  if (!isObject(spec) || spec.manualSelector === true) return;
  if (!UID_LABELS.some((label) => getIn(spec, 'selector', 'matchLabels', label))) return;
  delete spec.selector;
  for (const labels of [getIn(metadata, 'labels'), getIn(spec, 'template', 'metadata', 'labels')]) {
    if (isObject(labels)) for (const label of UID_LABELS) delete labels[label];
  }
}
