import { listSome, oneLine, plural } from '../../common/text.ts';
import { formatDuration } from '../../common/time.ts';
import { formatLocal } from '../../common/when.ts';
import { describeUser, type FieldChange, type GapItem, type ObjectChange } from '../../contract/changes.ts';
import { shortCommit } from '../../contract/git.ts';
import { printReadableJson, type Json } from '../../kube/json.ts';
import { printYaml } from '../../kube/yaml-out.ts';
import { describeObject } from '../../manifests/manifests.ts';
import { printLineDiff } from '../line-diff.ts';
import { print, type Colour } from '../output.ts';
import type { FoldedItem } from './fold.ts';

const COLOURS: Partial<Record<ObjectChange['action'], Colour>> = {
  created: 'green',
  deleted: 'red',
  replaced: 'yellow',
};
const RESOURCES_NAMED = 4;
const MANAGER_ALONE = '"by" names a field manager: what a program calls itself, not a person.';
const MANAGER_BESIDE_USERS = 'Where no user is known, "by" names a field manager: what a program calls itself.';

type ClusterGap = GapItem & Pick<FoldedItem, 'cluster'>;

/**
 * Prints items as they arrive. A restart of the API server leaves a gap in every resource, so overlapping gaps are
 * printed as one line.
 */
export class TimelinePrinter {
  readonly #style: 'changes' | 'net' | 'history';
  #gaps: ClusterGap[] = [];
  #namedManager = false;
  #namedUser = false;

  constructor(style: 'changes' | 'net' | 'history') {
    this.#style = style;
  }

  add(items: readonly FoldedItem[]): void {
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
    print(this.#namedUser ? MANAGER_BESIDE_USERS : MANAGER_ALONE, 'dim');
  }

  #change(change: ObjectChange & FoldedItem): void {
    const { time, action, managers, fields, fieldCount, version, user, root, folded = [] } = change;
    const when = `${this.#style === 'net' ? '' : `${formatLocal(time)}  `}${clusterColumn(change)}`;
    if (root !== undefined)
      return print(`${when}for ${describeObject(root)}, controllers ${summaryOf([change, ...folded])}`, 'dim');
    const by = byWhom(change);
    this.#namedManager ||= by !== '' && user === undefined;
    this.#namedUser ||= user !== undefined;
    const what =
      this.#style === 'history'
        ? `${action === 'existing' ? 'existed when history begins' : action}${by}, version ${version}`
        : `${action === 'existing' ? 'found' : action} ${describeObject(change)}${by}`;
    if (this.#style === 'history') print();
    print(`${when}${what}${remark(change)}`, change.drift ? 'yellow' : change.write ? 'cyan' : COLOURS[action]);
    for (const field of fields) {
      const path = `    ${field.path}${managers.length > 1 && field.manager ? ` (${field.manager})` : ''}`;
      if (this.#style === 'history') printAsDiff(path, field);
      else print(`${path}: ${inline(field.old, field)} → ${inline(field.new, field)}`);
    }
    if (fieldCount > fields.length)
      print(`    and ${plural(fieldCount - fields.length, 'more field')}: see -o json`, 'dim');
    if (folded.length > 0) print(`    controllers then ${summaryOf(folded)}`, 'dim');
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
    print(`${from}  ${clusterColumn(first)}GAP until ${to}: ${why}`, 'yellow');
  }
}

function clusterColumn({ cluster }: Pick<FoldedItem, 'cluster'>): string {
  return cluster === undefined ? '' : `${cluster}  `;
}

/** As in ` by ann with kubectl-edit`, ` by probably ann` or ` by kubectl-edit`. */
function byWhom({ action, managers, user }: ObjectChange): string {
  if (action === 'existing') return '';
  const programs = managers.join(', ');
  if (user === undefined) return programs && ` by ${programs}`;
  return ` by ${describeUser(user)}${programs && ` with ${programs}`}`;
}

/** As in `created 1 ReplicaSet, 3 Pods; deleted 3 Pods`. It counts objects, and not changes. */
function summaryOf(changes: readonly ObjectChange[]): string {
  const parts = (['created', 'modified', 'replaced', 'deleted'] as const).flatMap((action) => {
    const byKind = new Map<string, Set<string>>();
    for (const change of changes.filter((one) => one.action === action))
      byKind.set(change.kind, (byKind.get(change.kind) ?? new Set<string>()).add(describeObject(change)));
    const counts = [...byKind].map(([kind, { size }]) => (kind.endsWith('s') ? `${size} ${kind}` : plural(size, kind)));
    return counts.length === 0 ? [] : `${action} ${counts.join(', ')}`;
  });
  return parts.join('; ');
}

function isSameOutage(a: ClusterGap, b: ClusterGap): boolean {
  return (
    a.cluster === b.cluster &&
    a.reason === b.reason &&
    a.time <= b.until &&
    b.time <= a.until &&
    !a.resource === !b.resource
  );
}

function remark({ write, drift, inGap, purged, earliest, time, fields }: ObjectChange): string {
  const remarks = [
    fields.some(({ path, old }) => path === 'metadata.deletionTimestamp' && old === undefined) && 'deletion requested',
    inGap && 'at some time in the gap',
    !inGap && earliest !== undefined && `at some time since ${formatLocal(earliest)}, while the forwarder was away`,
    drift &&
      `DRIFT from bundle ${drift.bundle}, undone ${formatDuration(drift.repairedAt - time)} later by version ${drift.repairedVersion}`,
    write?.cause === 'repair' &&
      `REPAIR for bundle ${write.bundle}${write.undoes ? `, undoes version ${write.undoes}` : ''}${write.driftedBy ? ` by ${describeUser(write.driftedBy)}` : ''}`,
    write?.cause === 'revision' &&
      `bundle ${write.bundle}, revision ${write.revision}${write.revisionDeleted ? ' (no longer kept)' : ''}${write.git ? `, commit ${shortCommit(write.git)}` : ''}`,
    purged && 'values purged',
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
