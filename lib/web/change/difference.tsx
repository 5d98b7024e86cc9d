import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { ChangeDetail, FieldChange } from '../../contract/changes.ts';
import { isObject, type Json, type JsonObject } from '../../kube/json.ts';
import { isSensitive } from '../../kube/sensitive.ts';
import { printYaml } from '../../kube/yaml-out.ts';
import { counted } from '../format.ts';
import { Empty } from '../states.tsx';
import { Hunks } from './hunks.tsx';

const MOST_FIELDS = 50;

/** These fields change with almost every write, so the diff hides them. */
const COUNTERS = ['resourceVersion', 'generation'];

/** Prints an object without managedFields, as kubectl does. */
function yamlOf(object: JsonObject | undefined, hidden: string[] = []): string {
  if (object === undefined) return '';
  const entries = Object.entries(isObject(object['metadata']) ? object['metadata'] : {});
  const metadata = Object.fromEntries(entries.filter(([key]) => key !== 'managedFields' && !hidden.includes(key)));
  const { apiVersion = null, kind = null, ...rest } = object;
  return printYaml({ apiVersion, kind, ...rest, metadata });
}

function SecretNote({ object }: { object?: JsonObject }): VNode | null {
  return isSensitive(object ?? {}) ? (
    <p class="notice">A Secret's values are never recorded. These are digests of them.</p>
  ) : null;
}

export function Manifest({ object, when }: { object?: JsonObject; when: 'before' | 'after' }): VNode {
  const text = useMemo(() => yamlOf(object), [object]);
  if (object === undefined) return <Empty title={`It did not exist ${when} this change`} />;
  return (
    <>
      <SecretNote object={object} />
      <pre class="code manifest">{text}</pre>
    </>
  );
}

export function Difference({ detail: { before, after, fields } }: { detail: ChangeDetail }): VNode {
  return (
    <>
      <SecretNote object={after ?? before} />
      {before && after && fields.length > 0 && (
        <>
          <h3>{counted(fields.length, 'field')}</h3>
          <ul class="fields">
            {fields.slice(0, MOST_FIELDS).map((field) => (
              <Field {...field} />
            ))}
          </ul>
          {fields.length > MOST_FIELDS && <p class="muted">The first {MOST_FIELDS} are shown.</p>}
        </>
      )}
      <h3>Manifest</h3>
      <Hunks
        before={before && yamlOf(before, COUNTERS)}
        after={after && yamlOf(after, COUNTERS)}
        same="Only the server's bookkeeping differs."
      />
    </>
  );
}

function Field({ path, old, new: next, truncated, manager }: FieldChange): VNode {
  const text = (value: Json): string => (truncated && typeof value === 'string' ? value : printYaml(value).trimEnd());
  return (
    <li class="code">
      <p>
        <strong>{path.split(/(?<=\.)/).flatMap((step) => [step, <wbr />])}</strong>
        <span class="muted">{[truncated && 'excerpt', manager].filter(Boolean).join(' · ')}</span>
      </p>
      {old !== undefined && <del>{text(old)}</del>}
      {next !== undefined && <ins>{text(next)}</ins>}
    </li>
  );
}
