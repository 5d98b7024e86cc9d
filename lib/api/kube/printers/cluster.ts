import type { Json } from '../../../kube/json.ts';
import {
  AGE,
  column,
  conditionOf,
  flag,
  hasCondition,
  integer,
  listAt,
  NAME,
  NONE,
  pairsAt,
  text,
  textAt,
  UNKNOWN,
  valueAt,
  wide,
  type Cell,
  type Printers,
} from './cells.ts';

function nodeStatus(node: Json): string {
  const readiness = hasCondition(node, 'Ready') ? 'Ready' : conditionOf(node, 'Ready') ? 'NotReady' : 'Unknown';
  return valueAt(node, 'spec.unschedulable') === true ? `${readiness},SchedulingDisabled` : readiness;
}

function nodeRoles(node: Json): string {
  const roles = pairsAt(node, 'metadata.labels').map(([key, value]) =>
    key === 'kubernetes.io/role' ? value : (/^node-role\.kubernetes\.io\/(.*)/.exec(key)?.[1] ?? ''),
  );
  return (
    [...new Set(roles)]
      .filter((role) => role !== '')
      .sort()
      .join(',') || NONE
  );
}

function nodeAddress(type: string): Cell {
  return (node) =>
    textAt(
      listAt(node, 'status.addresses').find((entry) => textAt(entry, 'type') === type),
      'address',
    ) || NONE;
}

/** Prints a quota's use, as in `pods: 3/10, requests.cpu: 1/4`. */
function quotaUse(ofLimits: boolean): Cell {
  return (quota) => {
    const used = new Map(pairsAt(quota, 'status.used'));
    return pairsAt(quota, 'status.hard')
      .filter(([name]) => name.startsWith('limits.') === ofLimits)
      .map(([name, hard]) => `${name}: ${used.get(name) ?? '0'}/${hard}`)
      .join(', ');
  };
}

function subjects(kind: string): Cell {
  return (binding) =>
    listAt(binding, 'subjects')
      .filter((subject) => textAt(subject, 'kind') === kind)
      .map(
        (subject) => `${kind === 'ServiceAccount' ? `${textAt(subject, 'namespace')}/` : ''}${textAt(subject, 'name')}`,
      )
      .join(', ');
}

function backingService(apiService: Json): string {
  const service = valueAt(apiService, 'spec.service');
  return service === undefined ? 'Local' : `${textAt(service, 'namespace')}/${textAt(service, 'name')}`;
}

function availability(apiService: Json): string {
  const condition = conditionOf(apiService, 'Available');
  const status = textAt(condition, 'status') || 'Unknown';
  const reason = textAt(condition, 'reason');
  return status === 'True' || reason === '' ? status : `${status} (${reason})`;
}

const BINDING = [
  NAME,
  column('Role', (binding) => `${textAt(binding, 'roleRef.kind')}/${textAt(binding, 'roleRef.name')}`),
  AGE,
  wide('Users', subjects('User')),
  wide('Groups', subjects('Group')),
  wide('ServiceAccounts', subjects('ServiceAccount')),
];
const WEBHOOKS = [NAME, column('Webhooks', (object) => listAt(object, 'webhooks').length, 'integer'), AGE];

export const CLUSTER_PRINTERS: Printers = {
  namespaces: [NAME, column('Status', text('status.phase')), AGE],
  nodes: [
    NAME,
    column('Status', nodeStatus),
    column('Roles', nodeRoles),
    AGE,
    column('Version', text('status.nodeInfo.kubeletVersion')),
    wide('Internal-IP', nodeAddress('InternalIP')),
    wide('External-IP', nodeAddress('ExternalIP')),
    wide('OS-Image', text('status.nodeInfo.osImage', UNKNOWN)),
    wide('Kernel-Version', text('status.nodeInfo.kernelVersion', UNKNOWN)),
    wide('Container-Runtime', text('status.nodeInfo.containerRuntimeVersion', UNKNOWN)),
  ],
  serviceaccounts: [NAME, column('Secrets', (account) => listAt(account, 'secrets').length), AGE],
  resourcequotas: [NAME, column('Request', quotaUse(false)), column('Limit', quotaUse(true)), AGE],
  'rbac.authorization.k8s.io/rolebindings': BINDING,
  'rbac.authorization.k8s.io/clusterrolebindings': BINDING,
  'admissionregistration.k8s.io/mutatingwebhookconfigurations': WEBHOOKS,
  'admissionregistration.k8s.io/validatingwebhookconfigurations': WEBHOOKS,
  'apiregistration.k8s.io/apiservices': [
    NAME,
    column('Service', backingService),
    column('Available', availability),
    AGE,
  ],
  'coordination.k8s.io/leases': [NAME, column('Holder', text('spec.holderIdentity')), AGE],
  'node.k8s.io/runtimeclasses': [NAME, column('Handler', text('handler')), AGE],
  'scheduling.k8s.io/priorityclasses': [
    NAME,
    integer('Value', 'value'),
    flag('Global-Default', 'globalDefault'),
    AGE,
    column('PreemptionPolicy', text('preemptionPolicy')),
  ],
};
