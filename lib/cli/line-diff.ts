import { structuredPatch } from 'diff';
import { print, type Colour } from './output.ts';

const MAX_EDITS = 2000;
const MAX_LINE_LENGTH = 400;
const LINE_COLOURS: Record<string, Colour> = { '+': 'green', '-': 'red', '@': 'dim' };

/** Prints a unified diff. If one text is absent, every line of the other is shown as added or removed. */
export function printLineDiff(before: string | undefined, after: string | undefined, indent: string = ''): void {
  for (const line of lineDiff(before, after)) print(indent + line, LINE_COLOURS[line.charAt(0)]);
}

/** The lines of a unified diff. Long ones are cut. */
export function lineDiff(before: string | undefined, after: string | undefined): string[] {
  return diffLines(before, after).map((line) =>
    line.length > MAX_LINE_LENGTH ? `${line.slice(0, MAX_LINE_LENGTH)}… (${line.length} characters)` : line,
  );
}

function diffLines(before: string | undefined, after: string | undefined): string[] {
  const marked = (mark: string, text: string | undefined): string[] =>
    text === undefined
      ? []
      : text
          .replace(/\n$/, '')
          .split('\n')
          .map((line) => mark + line);
  if (before === undefined || after === undefined || ![before, after].some((text) => text.includes('\n'))) {
    return [...marked('-', before), ...marked('+', after)];
  }
  const patch = structuredPatch('', '', before, after, '', '', { context: 3, maxEditLength: MAX_EDITS });
  if (patch === undefined) return [`@@ more than ${MAX_EDITS} lines differ: see -o json @@`];
  return patch.hunks.flatMap(({ oldStart, lines }) => [`@@ line ${oldStart} @@`, ...lines]);
}
