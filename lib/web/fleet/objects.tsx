import type { VNode } from 'preact';
import { MINUTE } from '../../common/time.ts';
import { describeUser } from '../../contract/changes.ts';
import type { DriftedFields, ObjectStatus } from '../../contract/status.ts';
import { printReadableJson, type Json } from '../../kube/json.ts';
import { objectId } from '../../manifests/manifests.ts';
import { urlOf, useGet } from '../api.ts';
import { counted, fullName, kubectlKind, localTime, withLocalTimes } from '../format.ts';
import { hashOf } from '../view.ts';
import { Badge, labelOf } from './badge.tsx';
import type { PlacedObject } from './problem-kinds.ts';

const FIELDS_SHOWN = 3;

/** With `valuesFrom`, which names a bundle, an object that differs shows its wanted and live values. */
export function ObjectList({ objects, valuesFrom }: { objects: PlacedObject[]; valuesFrom?: string }): VNode {
  return (
    <ul class="objects">
      {objects.map(({ cluster, object }) => {
        const { namespace, name } = object;
        return (
          <li key={`${cluster} ${objectId(object)}`}>
            <a href={hashOf({ view: 'timeline', cluster, since: '24h', kind: kubectlKind(object), namespace, name })}>
              <span>
                {object.kind} {fullName(object)} <span class="muted">in {cluster}</span>
              </span>
            </a>
            {'state' in object ? (
              <ObjectState {...{ cluster, object, valuesFrom }} />
            ) : (
              <p class="why">{withLocalTimes(object.reason)}</p>
            )}
          </li>
        );
      })}
    </ul>
  );
}

function ObjectState({
  cluster,
  object,
  valuesFrom,
}: {
  cluster: string;
  object: ObjectStatus;
  valuesFrom?: string;
}): VNode {
  const { state, lastKnown, health } = object;
  return (
    <>
      <span class="states">
        {state === 'Paused' && lastKnown && <Badge state={lastKnown} />}
        <Badge state={state} />
        {isUnhealthy(object) && <Badge state={health} />}
      </span>
      <p class="why">{explain(object).join('\n')}</p>
      {differs(object) && valuesFrom !== undefined && <Values bundle={valuesFrom} cluster={cluster} object={object} />}
    </>
  );
}

export function differs({ state, lastKnown }: ObjectStatus): boolean {
  return ['Drifted', 'Contested'].includes(lastKnown ?? state);
}

function isUnhealthy({ health }: ObjectStatus): boolean {
  return health === 'Degraded' || health === 'Progressing';
}

/** The last known state of a paused object is left to a badge. */
export function explain(object: ObjectStatus): string[] {
  const { state, reason, health, healthReason, hook, lastKnown, lastRepair, warnings = [], yielded = [] } = object;
  const repaired = lastRepair?.action === 'create' ? 'created again' : lastRepair?.fields.join(', ');
  const by = lastRepair?.driftedBy ? `, after a change by ${describeUser(lastRepair.driftedBy)}` : '';
  const isUnjudged = health === 'Unjudged' || (health === 'Unknown' && state !== 'Unknown');
  // The health of an object that could not be written repeats the reason, perhaps shortened.
  const addsHealth = (isUnhealthy(object) || isUnjudged) && !reason?.startsWith(healthReason.slice(0, 40));
  return [
    ...(hook ? ['A hook'] : []),
    ...(lastKnown && state !== 'Paused' ? [`Last known: ${labelOf(lastKnown).toLowerCase()}`] : []),
    ...(reason ? [withLocalTimes(reason)] : []),
    ...(addsHealth ? [withLocalTimes(healthReason)] : []),
    ...(lastRepair ? [`Repaired at ${localTime(lastRepair.at)}${by}: ${repaired}`] : []),
    ...warnings.map((warning) => `Warning: ${warning}`),
    ...yielded.map((field) => `Left to others: ${field.path} (${field.reason})`),
  ];
}

export function Values({
  bundle,
  cluster,
  object,
}: {
  bundle: string;
  cluster: string;
  object: ObjectStatus;
}): VNode | null {
  const { apiVersion, kind, namespace, name } = object;
  const url = urlOf(['bundles', bundle, 'drift'], { cluster, apiVersion, kind, namespace, name });
  const { data, error } = useGet<DriftedFields>(url, { every: MINUTE / 2 });
  if (error !== undefined) return <p class="why muted">The values could not be loaded: {error}</p>;
  if (!data?.fields.length) return null;
  const more = data.fields.length - FIELDS_SHOWN;
  return (
    <div class="values">
      {data.fields.slice(0, FIELDS_SHOWN).map((field) => (
        <p>
          <code>{field.path}</code>
          <span>
            <span class="muted">wanted</span> <Value value={field.new} />
          </span>
          <span>
            <span class="muted">live</span> <Value value={field.old} />
          </span>
        </p>
      ))}
      {more > 0 && <p class="muted">and {counted(more, 'more field')}</p>}
    </div>
  );
}

function Value({ value }: { value: Json | undefined }): VNode {
  return value === undefined ? <em>absent</em> : <code>{printReadableJson(value)}</code>;
}
