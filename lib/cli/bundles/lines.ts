import { print, type Colour } from '../output.ts';

/** A line of a report. Its text is escaped only when it is written. */
export interface Line {
  text: string;
  colour?: Colour | undefined;
}

export function line(text: string, colour?: Colour): Line {
  return { text, colour };
}

export function indented(lines: readonly Line[]): Line[] {
  return lines.map(({ text, colour }) => line(text && `  ${text}`, colour));
}

export function printAll(lines: readonly Line[]): void {
  for (const { text, colour } of lines) print(text, colour);
}
