import { listSome, oneLine, plural } from '../../common/text.ts';
import { formatDuration } from '../../common/time.ts';
import { formatLocal } from '../../common/when.ts';
import type { FieldChange, GapItem, ObjectChange, TimelineItem } from '../../contract/changes.ts';
import { shortCommit } from '../../contract/git.ts';
import { printReadableJson, type Json } from '../../kube/json.ts';
import { objectKey } from '../../kube/resource.ts';
import { printYaml } from '../../kube/yaml-out.ts';
import { printLineDiff } from '../line-diff.ts';
import { print, type Colour } from '../output.ts';

const COLOURS: Partial<Record<ObjectChange['action'], Colour>> = {
  created: 'green',
  deleted: 'red',
  replaced: 'yellow',
};
const RESOURCES_NAMED = 4;

/**
 * Prints items as they arrive. A restart of the API server leaves a gap in every resource, so overlapping gaps are
 * printed as one line.
 */
export class TimelinePrinter {
  readonly #style: 'changes' | 'net' | 'history';
  #gaps: GapItem[] = [];
  #namedManager = false;

  constructor(style: 'changes' | 'net' | 'history') {
    this.#style = style;
  }

  add(items: readonly TimelineItem[]): void {
    for (const item of items) {
      if (item.type === 'change' || !this.#gaps.every((gap) => isSameOutage(gap, item))) this.#flushGaps();
      if (item.type === 'gap') this.#gaps.push(item);
      else this.#change(item);
    }
  }

  end(): void {
    this.#flushGaps();
    if (!this.#namedManager) return;
    print();
    print('"by" names a field manager: what a program calls itself, not a person.', 'dim');
  }

  #change(change: ObjectChange): void {
    const { time, action, kind, namespace, name, managers, fields, fieldCount, version } = change;
    const by = managers.length > 0 && action !== 'existing' ? ` by ${managers.join(', ')}` : '';
    this.#namedManager ||= by !== '';
    const when = this.#style === 'net' ? '' : `${formatLocal(time)}  `;
    const what =
      this.#style === 'history'
        ? `${action === 'existing' ? 'existed when history begins' : action}${by}, version ${version}`
        : `${action === 'existing' ? 'found' : action} ${kind} ${objectKey(namespace, name)}${by}`;
    if (this.#style === 'history') print();
    print(`${when}${what}${remark(change)}`, change.drift ? 'yellow' : change.write ? 'cyan' : COLOURS[action]);
    for (const field of fields) {
      const path = `    ${field.path}${managers.length > 1 && field.manager ? ` (${field.manager})` : ''}`;
      if (this.#style === 'history') printAsDiff(path, field);
      else print(`${path}: ${inline(field.old, field)} → ${inline(field.new, field)}`);
    }
    if (fieldCount > fields.length)
      print(`    and ${plural(fieldCount - fields.length, 'more field')}: see -o json`, 'dim');
  }

  #flushGaps(): void {
    const gaps = this.#gaps;
    const [first] = gaps;
    if (first === undefined) return;
    this.#gaps = [];
    const [from, to] = [Math.min(...gaps.map(({ time }) => time)), Math.max(...gaps.map(({ until }) => until))].map(
      formatLocal,
    );
    const names = gaps.flatMap(({ resource }) => resource ?? []);
    const of = names.length === 0 ? '' : ` of ${listSome(names, RESOURCES_NAMED)}`;
    const why = {
      'watch expired': `the changes${of} were not recorded one by one`,
      'new epoch': 'the cluster was rebuilt or restored, and what that changed is not shown',
      'before history': `history${of} starts then`,
    }[first.reason];
    if (this.#style === 'history') print();
    print(`${from}  GAP until ${to}: ${why}`, 'yellow');
  }
}

function isSameOutage(a: GapItem, b: GapItem): boolean {
  return a.reason === b.reason && a.time <= b.until && b.time <= a.until && !a.resource === !b.resource;
}

function remark({ write, drift, inGap, time, fields }: ObjectChange): string {
  const remarks = [
    fields.some(({ path, old }) => path === 'metadata.deletionTimestamp' && old === undefined) && 'deletion requested',
    inGap && 'at some time in the gap',
    drift &&
      `DRIFT from bundle ${drift.bundle}, undone ${formatDuration(drift.repairedAt - time)} later by version ${drift.repairedVersion}`,
    write?.cause === 'repair' &&
      `REPAIR for bundle ${write.bundle}${write.undoes ? `, undoes version ${write.undoes}` : ''}`,
    write?.cause === 'revision' &&
      `bundle ${write.bundle}, revision ${write.revision}${write.revisionDeleted ? ' (no longer kept)' : ''}${write.git ? `, commit ${shortCommit(write.git)}` : ''}`,
  ].filter(Boolean);
  return remarks.length === 0 ? '' : `  [${remarks.join('; ')}]`;
}

/** Formats a value for one line. A string is quoted unless it is one plain word, so that `"1"` differs from `1`. */
function inline(value: Json | undefined, { truncated }: FieldChange): string {
  if (value === undefined) return '(none)';
  if (typeof value !== 'string') return printReadableJson(value);
  if (truncated) return oneLine(value);
  return /^[A-Za-z][\w.:/@+=-]*$/.test(value) && !['true', 'false', 'null'].includes(value)
    ? value
    : JSON.stringify(value);
}

function printAsDiff(heading: string, field: FieldChange): void {
  const text = (value: Json | undefined): string | undefined => {
    if (value === undefined || (typeof value === 'string' && value.includes('\n'))) return value;
    return typeof value === 'object' && value !== null ? printYaml(value) : inline(value, field);
  };
  print(heading);
  printLineDiff(text(field.old), text(field.new), '      ');
}
