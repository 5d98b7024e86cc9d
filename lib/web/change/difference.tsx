import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { ChangeDetail, FieldChange } from '../../contract/changes.ts';
import { isObject, type Json, type JsonObject } from '../../kube/json.ts';
import { isRedacted, isSensitive } from '../../kube/sensitive.ts';
import { printYaml } from '../../kube/yaml-out.ts';
import { counted } from '../format.ts';
import { Empty } from '../states.tsx';
import { Hunks } from './hunks.tsx';

const MOST_FIELDS = 50;

const LONGEST_LINE = 400;

/** A copy of the whole manifest on one line, which changes along with any field. */
const LAST_APPLIED = '/last-applied-configuration';

function without(object: Json | undefined, isHidden: (key: string) => boolean): JsonObject {
  return Object.fromEntries(Object.entries(isObject(object) ? object : {}).filter(([key]) => !isHidden(key)));
}

/** Prints an object without managedFields, as kubectl does. */
function yamlOf(object: JsonObject): string {
  const { apiVersion = null, kind = null, ...rest } = object;
  return printYaml({
    apiVersion,
    kind,
    ...rest,
    metadata: without(rest['metadata'], (key) => key === 'managedFields'),
  });
}

/** Prints an object without what changes at almost every write. */
function yamlToCompare(object: JsonObject | undefined): string | undefined {
  if (object === undefined) return undefined;
  const metadata = without(object['metadata'], (key) => key === 'resourceVersion' || key === 'generation');
  const annotations = without(metadata['annotations'], (key) => key.endsWith(LAST_APPLIED));
  if (Object.keys(annotations).length > 0) metadata['annotations'] = annotations;
  else delete metadata['annotations'];
  return yamlOf({ ...object, metadata });
}

function SecretNote({ object = {} }: { object?: JsonObject }): VNode | null {
  if (isSensitive(object))
    return <p class="notice">A Secret's values are never recorded. These are digests of them.</p>;
  return isRedacted(object) ? <p class="notice">Some values are redacted. Digests stand in their place.</p> : null;
}

export function HistoryStart({ object }: { object?: JsonObject }): VNode {
  return (
    <>
      <Empty title="History starts here">The object is older than the record. What it was before is not known.</Empty>
      {object && <Manifest object={object} when="after" />}
    </>
  );
}

export function Manifest({ object, when }: { object?: JsonObject; when: 'before' | 'after' }): VNode {
  const text = useMemo(() => object && yamlOf(object), [object]);
  if (object === undefined) return <Empty title={`It did not exist ${when} this change`} />;
  return (
    <>
      <SecretNote object={object} />
      <pre class="code manifest">{text}</pre>
    </>
  );
}

function isLongText(value: Json | undefined): boolean {
  return typeof value === 'string' && value.includes('\n');
}

export function Difference({ detail: { before, after, fields: all } }: { detail: ChangeDetail }): VNode {
  const [old, next] = useMemo(() => [before, after].map(yamlToCompare), [before, after]);
  const copies = all.filter(
    ({ path }) => path.startsWith('metadata.annotations') && path.endsWith(`${LAST_APPLIED}"]`),
  );
  const fields = all.filter((field) => !copies.includes(field));
  // The hunks of the manifest would only repeat those of its texts.
  const isAllText =
    fields.length > 0 &&
    fields.length <= MOST_FIELDS &&
    fields.every((field) => isLongText(field.old) && isLongText(field.new));
  return (
    <>
      <SecretNote object={after ?? before} />
      {fields.length > 0 && (
        <>
          <h3>{counted(fields.length, 'field')}</h3>
          <Fields fields={fields} />
        </>
      )}
      {!isAllText && (
        <>
          <h3>Manifest</h3>
          <Hunks
            before={old}
            after={next}
            same="Only bookkeeping differs."
            longest={fields.length > 0 ? LONGEST_LINE : undefined}
          />
        </>
      )}
      {copies.length > 0 && (
        <details class="aside">
          <summary>{counted(copies.length, 'annotation')} that a tool keeps for itself</summary>
          <Fields fields={copies} />
        </details>
      )}
    </>
  );
}

function Fields({ fields }: { fields: readonly FieldChange[] }): VNode {
  return (
    <ul class="fields">
      {fields.slice(0, MOST_FIELDS).map((field) => (
        <Field {...field} />
      ))}
      {fields.length > MOST_FIELDS && <li class="muted">and {fields.length - MOST_FIELDS} more</li>}
    </ul>
  );
}

function Field({ path, old, new: next, manager }: FieldChange): VNode {
  return (
    <li class="code">
      <p>
        <strong>{path.split(/(?<=\.)/).flatMap((step) => [step, <wbr />])}</strong>
        <span class="muted">{manager}</span>
      </p>
      <Hunks before={old} after={next} />
    </li>
  );
}
