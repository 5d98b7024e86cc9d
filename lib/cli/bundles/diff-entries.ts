// Sorts what a diff found into the sections of its Markdown form. What is the same in several clusters is one entry.
import type { DiffResult, HookDiff, ObjectDiff } from '../../contract/diff.ts';
import type { StartedDiffs } from '../../contract/jobs.ts';
import { printYaml } from '../../kube/yaml-out.ts';
import { describeObject } from '../../manifests/manifests.ts';
import { lineDiff } from '../line-diff.ts';
import { codeSpan, codeTag } from '../markdown.ts';
import { actionOf, ACTIONS, describeDiffCounts, type ClusterDiff } from './diff-actions.ts';
import { HOOK_ACTIONS } from './diff-hooks.ts';
import { describeEnding } from './notices.ts';
import { stageLines } from './rollout-text.ts';

export const SECTIONS = [
  'Counts',
  'Deletions',
  'Errors',
  'What this revision stops doing',
  'Hooks',
  'Warnings',
  'Stages',
  'Writes',
  'Not written',
] as const;
export type DiffSection = (typeof SECTIONS)[number];

/** One item of a list. `text` and `reason` are Markdown. */
export interface DiffEntry {
  section: DiffSection;
  text: string;
  reason?: string | undefined;
}

/** One object's unified diff. `summary` is HTML. */
export interface ObjectHunks {
  summary: string;
  lines: string[];
}

export type DiffNotices = Partial<Omit<StartedDiffs, 'jobs'>>;

const SECTION_OF: Record<ObjectDiff['action'], DiffSection> = {
  create: 'Writes',
  patch: 'Writes',
  delete: 'Deletions',
  keep: 'Not written',
  skip: 'Not written',
  fail: 'Errors',
};

export function diffEntries(notices: DiffNotices, diffs: readonly ClusterDiff[]): DiffEntry[] {
  const { ends = [], warnings = [], stages = [] } = notices;
  return [
    ...ends.map((ending) => entry('What this revision stops doing', codeSpan(describeEnding(ending)))),
    ...warnings.map((warning) => entry('Warnings', codeSpan(warning))),
    ...stageLines(stages).map(({ text }) => entry('Stages', codeSpan(text))),
    ...grouped(diffs, entriesOf).map(({ found, clusters }) => {
      // The counts name every cluster, so that "every cluster" is clear in the other entries.
      const where = found.section === 'Counts' ? codeSpan(clusters.join(', ')) : placeOf(clusters, diffs, codeSpan);
      return { ...found, text: where === undefined ? found.text : `${found.text} in ${where}` };
    }),
  ];
}

export function diffHunks(diffs: readonly ClusterDiff[]): ObjectHunks[] {
  const hunksOf = (diff: ClusterDiff): ObjectHunks[] =>
    ('error' in diff ? [] : [...diff.differences, ...(diff.hooks ?? [])]).flatMap((one) => {
      if (one.after === undefined) return [];
      const before = 'before' in one ? one.before : undefined;
      const lines = lineDiff(before && printYaml(before), printYaml(one.after));
      return lines.length === 0 ? [] : { summary: codeTag(describeObject(one.object)), lines };
    });
  return grouped(diffs, hunksOf).map(({ found, clusters }) => {
    const where = placeOf(clusters, diffs, codeTag);
    return where === undefined ? found : { ...found, summary: `${found.summary} in ${where}` };
  });
}

function grouped<T>(
  diffs: readonly ClusterDiff[],
  find: (diff: ClusterDiff) => T[],
): { found: T; clusters: string[] }[] {
  const groups = new Map<string, { found: T; clusters: string[] }>();
  for (const diff of diffs) {
    // Two objects can read the same, if their kinds differ only by group. Each is still listed.
    const repeats = new Map<string, number>();
    for (const found of find(diff)) {
      const text = JSON.stringify(found);
      repeats.set(text, (repeats.get(text) ?? 0) + 1);
      const key = `${repeats.get(text)} ${text}`;
      const group = groups.get(key) ?? { found, clusters: [] };
      group.clusters.push(diff.cluster);
      groups.set(key, group);
    }
  }
  return [...groups.values()];
}

function placeOf(clusters: string[], all: readonly ClusterDiff[], code: (text: string) => string): string | undefined {
  if (all.length === 1) return undefined;
  return clusters.length === all.length ? 'every cluster' : code(clusters.join(', '));
}

function entry(section: DiffSection, text: string, reason?: string): DiffEntry {
  return { section, text, reason: reason ? codeSpan(reason) : undefined };
}

function nameOf({ object }: Pick<ObjectDiff, 'object'>): string {
  return codeSpan(describeObject(object));
}

function entriesOf(diff: ClusterDiff): DiffEntry[] {
  if ('error' in diff) return [entry('Counts', 'Not compared'), entry('Errors', 'The comparison failed', diff.error)];
  return [
    entry('Counts', describeDiffCounts(diff)),
    ...diff.differences.flatMap(objectEntries),
    ...(diff.hooks ?? []).flatMap(hookEntries),
    ...untouchedEntries(diff),
  ];
}

function objectEntries(difference: ObjectDiff): DiffEntry[] {
  const { action, recreate, reason, warnings = [] } = difference;
  const what = `${ACTIONS[actionOf(difference)].what}${recreate ? ' and created again' : ''}`;
  return [
    entry(SECTION_OF[action], `${nameOf(difference)} ${what}`, reason),
    ...warnings.map((warning) => entry('Warnings', nameOf(difference), warning)),
  ];
}

function hookEntries(hook: HookDiff): DiffEntry[] {
  const { phase, action, reason, deletesFirst, deletedAfter = [] } = hook;
  const end = deletedAfter.length === 0 ? '' : `, and will be deleted once it has ${deletedAfter.join(' or ')}`;
  const text = `${nameOf(hook)}, a ${phase} hook, ${HOOK_ACTIONS[action].what}${end}`;
  const run = entry(action === 'fail' ? 'Errors' : 'Hooks', text, deletesFirst ? undefined : reason);
  if (!deletesFirst) return [run];
  return [run, entry('Deletions', `${nameOf(hook)} will be deleted before it runs as a ${phase} hook`, reason)];
}

function untouchedEntries({ leftOut = [], managed = [] }: DiffResult): DiffEntry[] {
  return [
    ...leftOut.map((one) => entry('Not written', `${nameOf(one)} is left out`, one.reason)),
    ...managed.map((one) =>
      entry('Not written', `${nameOf(one)} is in sync, and ${codeSpan(one.managedBy)} manages it`),
    ),
  ];
}
