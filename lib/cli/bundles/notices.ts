import type { Ending, Notices } from '../../contract/bundles.ts';
import type { LeftOut } from '../../contract/diff.ts';
import { describeObject } from '../../manifests/manifests.ts';
import { note, print, type OutputFlags } from '../output.ts';

export function describeEnding({ message }: Ending): string {
  return `This revision ${message}`;
}

export function describeLeftOut({ object, reason }: LeftOut): string {
  return `${describeObject(object)} is left out: ${reason}`;
}

/** Comes before the rest of a report. With `-o json` the report holds all this, and only the warnings are repeated. */
export function printNotices(flags: OutputFlags, { ends = [], leftOut = [], warnings = [] }: Partial<Notices>): void {
  if (flags.output === 'text') {
    for (const line of [...ends.map(describeEnding), ...leftOut.map(describeLeftOut)]) print(line, 'yellow');
  }
  for (const warning of warnings) note(`Warning: ${warning}`);
}
