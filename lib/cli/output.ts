import { styleText } from 'node:util';
import { oneLine, printable } from '../common/text.ts';
import { printReadableJson } from '../kube/json.ts';

export const EXIT = { fine: 0, differences: 1, error: 2 } as const;

export interface OutputFlags {
  output: 'text' | 'json' | 'markdown';
}

export type Colour = 'red' | 'green' | 'yellow' | 'cyan' | 'dim' | 'bold';

/** Prints exactly one line: newlines in the text are escaped. For a whole document, use `printLines`. */
export function print(text: string = '', colour?: Colour): void {
  const safe = oneLine(text);
  const coloured = colour !== undefined && (process.stdout.isTTY ? process.stdout.hasColors() : forcedColour());
  process.stdout.write(`${coloured ? styleText(colour, safe, { validateStream: false }) : safe}\n`);
}

/** Prints a document, such as JSON or a script, and keeps its line breaks. */
export function printLines(text: string): void {
  process.stdout.write(`${printable(text)}\n`);
}

function forcedColour(): boolean {
  return !['', '0', 'false'].includes(process.env['FORCE_COLOR'] ?? '');
}

/** Prints one line of progress or warning. It goes to standard error, so that a report can be piped. */
export function note(text: string): void {
  process.stderr.write(`${oneLine(text)}\n`);
}

/** Prints `value` as JSON under `-o json`, and otherwise calls `asText`. */
export function report<T>(flags: OutputFlags, value: T, asText: (value: T) => void): void {
  if (flags.output === 'json') printLines(printReadableJson(value, 2));
  else asText(value);
}

export function printTable(header: readonly string[], rows: readonly (readonly (string | number)[])[]): void {
  const lines = [header, ...rows].map((row) => row.map((cell) => printable(String(cell)).replace(/[\t\n]+/g, ' ')));
  const widths = header.map((_, column) => lines.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0));
  for (const row of lines) {
    const padded = row.map((cell, column) => cell.padEnd(widths[column] ?? 0));
    print(padded.join('   ').trimEnd());
  }
}
