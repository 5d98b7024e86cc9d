// Finds the redaction rules whose path is probably mistyped. Such a rule would let the value be recorded, in silence.
import { timeFor, type HasTime } from '../../common/deadline.ts';
import { SECOND } from '../../common/time.ts';
import type { Stream } from '../../history/model/streams.ts';
import { clusterHealth } from '../../history/read/health.ts';
import { openView } from '../../history/read/view.ts';
import { parseUnlessTooDeep, type JsonObject } from '../../kube/json.ts';
import { selects } from '../../kube/object-selector.ts';
import { hasValueAt, likelyPath } from '../../kube/path-hints.ts';
import { coversKind, parseRedactionRule } from '../../kube/redaction-rules.ts';
import { splitObjectKey } from '../../kube/resource.ts';
import type { Services } from '../../store/services.ts';
import type { Table } from '../../store/table.ts';

const LONGEST_SEARCH = 3 * SECOND;

/** These are only warnings, since the field may come later. A rule that names no object yet gets none. */
export async function unmatchedRules(services: Services, cluster: string, rules: readonly string[]): Promise<string[]> {
  const { streams } = await clusterHealth(services, cluster);
  const hasTime = timeFor(LONGEST_SEARCH);
  const warnings: string[] = [];
  for (const rule of rules) {
    const warning = await warningFor(services.table, streams, rule, hasTime);
    if (warning !== undefined) warnings.push(warning);
  }
  return warnings;
}

async function warningFor(
  table: Table,
  streams: readonly Stream[],
  text: string,
  hasTime: HasTime,
): Promise<string | undefined> {
  const rule = parseRedactionRule(text);
  let hasObjects = false;
  let likely: string | undefined;
  const hint = (): string => (likely === undefined ? '. Check its path' : `. Did you mean ${likely}?`);
  for (const stream of streams) {
    const { kind } = stream.apiResource;
    if (!coversKind([rule], kind) || stream.goneAt !== undefined) continue;
    const opened = await openView(table, stream, stream.watermark);
    if (opened.kind !== 'view') continue;
    for await (const entries of opened.view.scan()) {
      for (const { key, body } of entries) {
        if (!hasTime()) return `the search for a value that ${text} matches ran out of time${hint()}`;
        if (!selects(rule, { kind, name: splitObjectKey(key).name })) continue;
        const object = parseUnlessTooDeep(body) as JsonObject | undefined;
        if (object === undefined) continue;
        if (hasValueAt(object, rule.path)) return undefined;
        hasObjects = true;
        likely ??= likelyPath(object, rule.path);
      }
    }
  }
  return hasObjects
    ? `${text} matches nothing in the objects that it names, so it hides nothing yet${hint()}`
    : undefined;
}
