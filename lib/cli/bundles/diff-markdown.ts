// Lays a diff out as a comment for a pull request, and leaves out what matters least if it is too long.
import { plural } from '../../common/text.ts';
import { codeSpan, foldedDiff } from '../markdown.ts';
import { describeDiffCounts, type ClusterDiff } from './diff-actions.ts';
import {
  diffEntries,
  diffHunks,
  SECTIONS,
  type DiffEntry,
  type DiffNotices,
  type ObjectHunks,
} from './diff-entries.ts';

/** GitHub allows this many characters, and no character is shorter than a byte. */
const MAX_COMMENT_BYTES = 65_536;
/** For the headings, and the note on what is left out. */
const RESERVED_BYTES = 1000;

interface ListLine {
  section: DiffEntry['section'];
  text: string;
  /** Lines of a lower rank are kept first. */
  rank: number;
  isReason: boolean;
}

export function diffAsMarkdown(bundle: string, notices: DiffNotices, diffs: readonly ClusterDiff[]): string {
  const head = [
    `<!-- tidemark-diff: ${encodeURIComponent(bundle)} -->`,
    `### Tidemark diff of ${codeSpan(bundle)}`,
    describeTotals(diffs),
  ].join('\n\n');
  const lines = diffEntries(notices, diffs)
    .filter(({ section }) => section !== 'Counts' || diffs.length > 1)
    .flatMap(linesOf);
  let room = MAX_COMMENT_BYTES - RESERVED_BYTES - Buffer.byteLength(head);
  const kept = new Set<ListLine>();
  for (const line of lines.toSorted((a, b) => a.rank - b.rank)) {
    room -= Buffer.byteLength(line.text) + 1;
    if (room < 0) break;
    kept.add(line);
  }
  const lists = SECTIONS.flatMap((section) => {
    const items = lines.filter((line) => line.section === section && kept.has(line)).map(({ text }) => text);
    return items.length === 0 ? [] : [`#### ${section}`, items.join('\n')];
  });
  const { folded, missingLines } = foldWithin(diffHunks(diffs), room);
  const missing = describeMissing(
    lines.filter((line) => !kept.has(line)),
    missingLines,
  );
  return [head, ...missing, ...lists, ...(folded.length === 0 ? [] : ['#### Differences']), ...folded].join('\n\n');
}

function describeTotals(diffs: readonly ClusterDiff[]): string {
  const results = diffs.flatMap((diff) => ('error' in diff ? [] : diff));
  const counts = describeDiffCounts({
    differences: results.flatMap(({ differences }) => differences),
    hooks: results.flatMap(({ hooks = [] }) => hooks),
    unchanged: results.reduce((sum, { unchanged }) => sum + unchanged, 0),
  });
  const [first] = results;
  const where = first && results.length === 1 ? codeSpan(first.cluster) : plural(results.length, 'cluster');
  const failed = diffs.length - results.length;
  return [
    ...(failed === 0 ? [] : [`**${plural(failed, 'cluster')} could not be compared.**`]),
    ...(first === undefined ? [] : [`**${counts}** in ${where}.`]),
  ].join(' ');
}

/** The names of deletions rank first. A reason never ranks before its entry, so it is never shown without it. */
function linesOf({ section, text, reason }: DiffEntry): ListLine[] {
  const rank = section === 'Deletions' ? -1 : SECTIONS.indexOf(section);
  const item = { section, text: `- ${text}`, rank, isReason: false };
  if (reason === undefined) return [item];
  return [item, { section, text: `  - ${reason}`, rank: Math.max(rank, SECTIONS.indexOf('Hooks')), isReason: true }];
}

/** Shows as many objects whole as it can, by taking the shortest first. The next one is cut between two lines. */
function foldWithin(all: readonly ObjectHunks[], bytes: number): { folded: string[]; missingLines: number } {
  const sizeOf = (text: string): number => Buffer.byteLength(text) + 2;
  const sections = all.map((hunks) => {
    const text = foldedDiff(hunks.summary, hunks.lines);
    return { ...hunks, text, size: sizeOf(text) };
  });
  let [room, missingLines] = [bytes, 0];
  for (const section of sections.toSorted((a, b) => a.size - b.size)) {
    const { summary, lines } = section;
    let shown = lines.length;
    while (shown > 0 && sizeOf(section.text) > room) {
      shown = room <= 0 ? 0 : Math.floor((shown * room) / sizeOf(section.text));
      const rest = `@@ ${plural(lines.length - shown, 'more line')} left out @@`;
      section.text = shown === 0 ? '' : foldedDiff(summary, [...lines.slice(0, shown), rest]);
    }
    room = shown < lines.length ? 0 : room - section.size;
    missingLines += lines.length - shown;
  }
  return { folded: sections.map(({ text }) => text).filter(Boolean), missingLines };
}

function describeMissing(lines: readonly ListLine[], diffLines: number): string[] {
  const counted = (count: number, noun: string, where: string = ''): string[] =>
    count === 0 ? [] : [`${plural(count, noun)}${where}`];
  const items = lines.filter(({ isReason }) => !isReason);
  const parts = [
    ...SECTIONS.flatMap((name) =>
      counted(items.filter(({ section }) => section === name).length, 'item', ` of "${name}"`),
    ),
    ...counted(lines.length - items.length, 'reason'),
    ...counted(diffLines, 'line', ' of differences'),
  ];
  if (parts.length === 0) return [];
  return [`**Left out to fit in a comment:** ${parts.join(', ')}. Run the command without \`-o markdown\` to see all.`];
}
