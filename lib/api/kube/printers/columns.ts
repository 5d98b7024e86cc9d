// This folder gives the columns and cells that `kubectl get` shows for each kind, as the API server's printers do.
import { parseRfc3339 } from '../../../common/time.ts';
import { printJson, type Json } from '../../../kube/json.ts';
import { resourceId } from '../../../kube/resource.ts';
import type { ApiResource } from '../../../wire/messages.ts';
import { column, formatAge, NAME, text, type Column } from './cells.ts';
import { CLUSTER_PRINTERS } from './cluster.ts';
import { EVENT_PRINTERS } from './events.ts';
import { compileJsonPath } from './jsonpath.ts';
import { NETWORK_PRINTERS } from './network.ts';
import { POD_PRINTERS } from './pods.ts';
import { STORAGE_PRINTERS } from './storage.ts';
import { WORKLOAD_PRINTERS } from './workloads.ts';

type Declared = NonNullable<ApiResource['custom']>['columns'][number];

const BUILT_IN = new Map(
  [CLUSTER_PRINTERS, EVENT_PRINTERS, NETWORK_PRINTERS, POD_PRINTERS, STORAGE_PRINTERS, WORKLOAD_PRINTERS].flatMap(
    (printers) => Object.entries(printers),
  ),
);

/** The API server shows these for a built-in kind that has no printer, and for a CRD that declares no columns. */
const PLAIN = [NAME, column('Created At', text('metadata.creationTimestamp'), 'date')];
const DECLARED_AGE: Declared = { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' };

export function columnsOf(apiResource: ApiResource): Column[] {
  if (apiResource.custom === undefined) return BUILT_IN.get(resourceId(apiResource)) ?? PLAIN;
  const { columns } = apiResource.custom;
  return [NAME, ...(columns.length > 0 ? columns : [DECLARED_AGE]).map(declaredColumn)];
}

function declaredColumn({ name, type, jsonPath, format = '', description = '', priority = 0 }: Declared): Column {
  const find = compileJsonPath(jsonPath);
  return {
    name,
    type,
    format,
    description,
    priority,
    cell: (object, now) => asType(find?.(object)[0] ?? null, type, now),
  };
}

/** A string column shows any value. The others show only a value of their type. */
function asType(value: Json, type: string, now: number): Json {
  if (value === null) return null;
  if (type === 'string') return typeof value === 'object' ? printJson(value) : String(value);
  if (type === 'boolean') return typeof value === 'boolean' ? value : null;
  if (type === 'date') return typeof value === 'string' ? ageOf(value, now) : null;
  if (typeof value === 'number') return type === 'integer' ? Math.trunc(value) : value;
  return typeof value === 'bigint' ? value : null;
}

function ageOf(timestamp: string, now: number): string {
  const time = parseRfc3339(timestamp);
  return time !== undefined ? formatAge(now - time) : timestamp === '' ? '<unknown>' : '<invalid>';
}
