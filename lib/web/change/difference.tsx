import { structuredPatch } from 'diff';
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { SECOND } from '../../common/time.ts';
import type { ChangeDetail, FieldChange } from '../../contract/changes.ts';
import { isObject, type Json, type JsonObject } from '../../kube/json.ts';
import { isSensitive } from '../../kube/sensitive.ts';
import { printYaml } from '../../kube/yaml-out.ts';
import { counted } from '../format.ts';
import { Empty } from '../states.tsx';

const MOST_LINES = 1000;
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
      <Lines before={before} after={after} />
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

function linesOf(before: JsonObject | undefined, after: JsonObject | undefined): string[] | undefined {
  const [old, next] = [yamlOf(before, COUNTERS), yamlOf(after, COUNTERS)];
  if (!before || !after)
    return (old || next)
      .split('\n')
      .slice(0, -1)
      .map((line) => (old ? '-' : '+') + line);
  const patch = structuredPatch('', '', old, next, '', '', { context: 3, timeout: SECOND });
  return patch?.hunks.flatMap(({ lines }, i) => (i === 0 ? lines : ['@⋯', ...lines]));
}

function Lines({ before, after }: Omit<ChangeDetail, 'fields'>): VNode {
  const lines = useMemo(() => linesOf(before, after), [before, after]);
  if (lines === undefined) return <p class="notice">The versions differ too much to compare. See Before and After.</p>;
  if (lines.length === 0) return <p class="muted">Only the server's bookkeeping differs.</p>;
  return (
    <>
      <div class="code lines">
        {lines.slice(0, MOST_LINES).map((line) => {
          const [sign, text] = [line.charAt(0), line.slice(1)];
          if (sign === '+') return <ins>{text}</ins>;
          return sign === '-' ? <del>{text}</del> : <div class={sign === '@' ? 'hunk' : 'same'}>{text}</div>;
        })}
      </div>
      {lines.length > MOST_LINES && (
        <p class="notice">{counted(lines.length - MOST_LINES, 'more line')} not shown. See Before and After.</p>
      )}
    </>
  );
}
