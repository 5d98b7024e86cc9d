import { parseRfc3339 } from '../../../common/time.ts';
import type { Json } from '../../../kube/json.ts';
import {
  AGE,
  column,
  formatAge,
  formatLabels,
  formatSelector,
  hasCondition,
  integer,
  isTerminating,
  listAt,
  NAME,
  NONE,
  numberAt,
  since,
  text,
  textAt,
  textsAt,
  valueAt,
  wide,
  type Column,
  type Printers,
} from './cells.ts';

function containersIn(spec: string): Column[] {
  const path = `${spec}.template.spec.containers`;
  return [
    wide('Containers', (object) => textsAt(object, path, 'name').join(',')),
    wide('Images', (object) => textsAt(object, path, 'image').join(',')),
  ];
}

const CONTAINERS = containersIn('spec');
const SELECTOR = wide('Selector', (object) => formatSelector(object, 'spec.selector'));
const READY = column(
  'Ready',
  (object) => `${numberAt(object, 'status.readyReplicas')}/${numberAt(object, 'spec.replicas')}`,
);
const REPLICAS = [
  integer('Desired', 'spec.replicas'),
  integer('Current', 'status.replicas'),
  integer('Ready', 'status.readyReplicas'),
];

function jobStatus(job: Json): string {
  const first = (...types: string[]): string | undefined => types.find((type) => hasCondition(job, type));
  const ended = first('Complete', 'Failed') ?? (isTerminating(job) ? 'Terminating' : undefined);
  return ended ?? first('Suspended', 'FailureTarget', 'SuccessCriteriaMet') ?? 'Running';
}

function jobCompletions(job: Json): string {
  const parallelism = numberAt(job, 'spec.parallelism');
  const wanted = textAt(job, 'spec.completions') || (parallelism > 1 ? `1 of ${parallelism}` : '1');
  return `${numberAt(job, 'status.succeeded')}/${wanted}`;
}

function jobDuration(job: Json, now: number): string {
  const start = parseRfc3339(textAt(job, 'status.startTime'));
  return start === undefined ? '' : formatAge((parseRfc3339(textAt(job, 'status.completionTime')) ?? now) - start);
}

function lastSchedule(cronJob: Json, now: number): string {
  const time = textAt(cronJob, 'status.lastScheduleTime');
  return time === '' ? NONE : since(time, now);
}

function controllerOf(revision: Json): string {
  const owner = listAt(revision, 'metadata.ownerReferences').find(
    (reference) => valueAt(reference, 'controller') === true,
  );
  if (owner === undefined) return NONE;
  const group = textAt(owner, 'apiVersion').split('/').slice(0, -1);
  return `${[textAt(owner, 'kind').toLowerCase(), ...group].join('.')}/${textAt(owner, 'name')}`;
}

const METRIC_FIELDS: Record<string, string> = {
  Resource: 'resource',
  ContainerResource: 'containerResource',
  Pods: 'pods',
  Object: 'object',
  External: 'external',
};

/** Prints an autoscaler's metric, as in `cpu: 40%/80%` or `<unknown>/100 (avg)`. */
function formatMetric(metric: Json, status: Json | undefined): string {
  const field = METRIC_FIELDS[textAt(metric, 'type')];
  if (field === undefined) return '<unknown type>';
  const target = (name: string): string => textAt(metric, `${field}.target.${name}`);
  const reading = (name: string, unit: string = ''): string => {
    const current = textAt(status, `${field}.current.${name}`);
    return `${current === '' ? '<unknown>' : current + unit}/${target(name) === '' ? '<auto>' : target(name) + unit}`;
  };
  if (field === 'pods') return reading('averageValue');
  if (field === 'object' || field === 'external') {
    return target('averageValue') === '' ? reading('value') : `${reading('averageValue')} (avg)`;
  }
  const usage = target('averageValue') === '' ? reading('averageUtilization', '%') : reading('averageValue');
  return `${textAt(metric, `${field}.name`)}: ${usage}`;
}

function autoscalerTargets(autoscaler: Json): string {
  const statuses = listAt(autoscaler, 'status.currentMetrics');
  const all = listAt(autoscaler, 'spec.metrics').map((metric, index) => formatMetric(metric, statuses[index]));
  return (all.slice(0, 2).join(', ') || NONE) + (all.length > 2 ? ` + ${all.length - 2} more...` : '');
}

export const WORKLOAD_PRINTERS: Printers = {
  'apps/deployments': [
    NAME,
    READY,
    column('Up-to-date', (object) => numberAt(object, 'status.updatedReplicas')),
    column('Available', (object) => numberAt(object, 'status.availableReplicas')),
    AGE,
    ...CONTAINERS,
    SELECTOR,
  ],
  'apps/replicasets': [NAME, ...REPLICAS, AGE, ...CONTAINERS, SELECTOR],
  replicationcontrollers: [
    NAME,
    ...REPLICAS,
    AGE,
    ...CONTAINERS,
    wide('Selector', (object) => formatLabels(object, 'spec.selector')),
  ],
  'apps/statefulsets': [NAME, READY, AGE, ...CONTAINERS],
  'apps/daemonsets': [
    NAME,
    integer('Desired', 'status.desiredNumberScheduled'),
    integer('Current', 'status.currentNumberScheduled'),
    integer('Ready', 'status.numberReady'),
    integer('Up-to-date', 'status.updatedNumberScheduled'),
    integer('Available', 'status.numberAvailable'),
    column('Node Selector', (object) => formatLabels(object, 'spec.template.spec.nodeSelector')),
    AGE,
    ...CONTAINERS,
    SELECTOR,
  ],
  'apps/controllerrevisions': [
    NAME,
    column('Controller', controllerOf),
    column('Revision', (object) => numberAt(object, 'revision')),
    AGE,
  ],
  'batch/jobs': [
    NAME,
    column('Status', jobStatus),
    column('Completions', jobCompletions),
    column('Duration', jobDuration),
    AGE,
    ...CONTAINERS,
    SELECTOR,
  ],
  'batch/cronjobs': [
    NAME,
    column('Schedule', text('spec.schedule')),
    column('Timezone', text('spec.timeZone', NONE)),
    column('Suspend', (object) => (valueAt(object, 'spec.suspend') === true ? 'True' : 'False'), 'boolean'),
    column('Active', (object) => listAt(object, 'status.active').length, 'integer'),
    column('Last Schedule', lastSchedule),
    AGE,
    ...containersIn('spec.jobTemplate.spec'),
    wide('Selector', (object) => formatSelector(object, 'spec.jobTemplate.spec.selector')),
  ],
  'autoscaling/horizontalpodautoscalers': [
    NAME,
    column(
      'Reference',
      (object) => `${textAt(object, 'spec.scaleTargetRef.kind')}/${textAt(object, 'spec.scaleTargetRef.name')}`,
    ),
    column('Targets', autoscalerTargets),
    column('MinPods', text('spec.minReplicas', '<unset>')),
    column('MaxPods', (object) => numberAt(object, 'spec.maxReplicas')),
    column('Replicas', (object) => numberAt(object, 'status.currentReplicas')),
    AGE,
  ],
  'policy/poddisruptionbudgets': [
    NAME,
    column('Min Available', text('spec.minAvailable', 'N/A')),
    column('Max Unavailable', text('spec.maxUnavailable', 'N/A')),
    integer('Allowed Disruptions', 'status.disruptionsAllowed'),
    AGE,
  ],
};
