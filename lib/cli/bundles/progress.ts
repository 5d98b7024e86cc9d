// Shows a rollout's progress on standard error: redrawn in place on a terminal, and as a line for each change elsewhere.
import { styleText } from 'node:util';
import { oneLine } from '../../common/text.ts';
import type { BundleStatus, ClusterStatus } from '../../contract/status.ts';
import { note } from '../output.ts';
import { describeBundleHealth, passes } from './health-text.ts';
import { indented, line, type Line } from './lines.ts';
import { clusterLine, describePhase, holdsStage, stageLine } from './rollout-text.ts';

export interface ProgressDisplay {
  show(status: BundleStatus): void;
  /** Writes a line that stays. */
  say(text: string): void;
  /** Call this before anything else is printed. */
  clear(): void;
}

export function createProgressDisplay(): ProgressDisplay {
  return process.stderr.isTTY && process.env['TERM'] !== 'dumb' && !process.env['CI'] ? liveDisplay() : plainDisplay();
}

function headlineOf(status: BundleStatus, now?: number): string {
  const { bundle, revision, rollout } = status;
  if (rollout === undefined || rollout.phase === 'Finished') {
    return `${bundle}: revision ${revision} is ${describeBundleHealth(status)}`;
  }
  return `${bundle}: the rollout of revision ${revision} ${describePhase(rollout, now)}`;
}

/** The lines that say what differs from the status before. A cluster that only waits for its stage has none. */
export function changesSince(before: BundleStatus | undefined, status: BundleStatus): string[] {
  const linesOf = (one: BundleStatus): string[] => {
    const clusters = one.clusters
      .filter(({ rollout }) => rollout?.state !== 'Waiting')
      .map((at) => clusterLine(at).text);
    // A stage starts before its clusters do anything, and soaks after they are done.
    return one.rollout?.phase === 'Soaking' ? [...clusters, headlineOf(one)] : [headlineOf(one), ...clusters];
  };
  // A reason such as "silent for 12s" is no news when it becomes "silent for 14s".
  const withoutAges = (text: string): string => text.replaceAll(/(?<=for |is )(\d+[dhms])+\b/g, '');
  const known = new Set(before && linesOf(before).map(withoutAges));
  return linesOf(status).filter((text) => !known.has(withoutAges(text)));
}

function plainDisplay(): ProgressDisplay {
  let before: BundleStatus | undefined;
  return {
    show(status) {
      for (const text of changesSince(before, status)) note(text);
      before = status;
    },
    say: note,
    clear: () => undefined,
  };
}

interface Screen {
  columns: number;
  rows: number;
}

/**
 * A frame that scrolled or wrapped could not be erased, so it stays a row and a column short of the screen. The current
 * stage and the clusters that hold it are the last to be cut. The text that this returns is escaped.
 */
export function frameOf(status: BundleStatus, now: number, { columns, rows }: Screen): Line[] {
  const { rollout, clusters } = status;
  const room = Math.max(1, rows - 1);
  const current = rollout?.stage ?? 1;
  const allStages = rollout?.stages.map((_, i) => stageLine(rollout, i + 1, clusters)) ?? [];
  const isCrowded = allStages.length > room / 2;
  const upToCurrent = allStages.slice(isCrowded ? current - 1 : 0, current);
  const later = isCrowded ? [] : allStages.slice(current);

  const rank = (one: ClusterStatus): number =>
    one.health === 'Degraded' ? 0 : holdsStage(one) || !passes(one) ? 1 : 2;
  const members = clusters
    .filter((one) => rollout === undefined || one.rollout?.stage === current || holdsStage(one))
    .toSorted((a, b) => rank(a) - rank(b))
    .map(clusterLine);
  const free = Math.max(1, room - 1 - upToCurrent.length - later.length);
  const shown =
    members.length <= free ? members : [...members.slice(0, free - 1), line(`and ${members.length - free + 1} more`)];
  return [line(headlineOf(status, now), 'bold'), ...indented([...upToCurrent, ...indented(shown), ...later])]
    .slice(0, room)
    .map(({ text, colour }) => line(cut(oneLine(text).replaceAll('\t', ' '), columns - 1), colour));
}

function cut(text: string, width: number): string {
  return text.length <= width ? text : `${text.slice(0, Math.max(0, width - 1)).replace(/[\ud800-\udbff]$/, '')}…`;
}

// A wide character takes two columns, so a line may still be too long. With wrapping off, the terminal cuts it.
const [WRAP_OFF, WRAP_ON] = ['\u001b[?7l', '\u001b[?7h'];

function liveDisplay(): ProgressDisplay {
  const { stderr } = process;
  let drawn = 0;
  const paint = ({ text, colour }: Line): string =>
    `${colour && stderr.hasColors() ? styleText(colour, text, { validateStream: false }) : text}\n`;
  // Each frame is one write that leaves the terminal as it found it, since the command may be killed at any time.
  const draw = (lines: readonly Line[]): void => {
    const erase = drawn === 0 ? '' : `\r\u001b[${drawn}A\u001b[J`;
    stderr.write(lines.length === 0 ? erase : `${erase}${WRAP_OFF}${lines.map(paint).join('')}${WRAP_ON}`);
    drawn = lines.length;
  };
  return {
    show: (status) => draw(frameOf(status, Date.now(), { columns: stderr.columns || 80, rows: stderr.rows || 24 })),
    say(text) {
      draw([]);
      note(text);
    },
    clear: () => draw([]),
  };
}
