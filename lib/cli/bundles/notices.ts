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

/**
 * Call this before the rest of a report. With `-o json` the report contains the notices, so only warnings are printed.
 */
export function printNotices(flags: OutputFlags, { ends = [], leftOut = [], warnings = [] }: Partial<Notices>): void {
  if (flags.output === 'text') {
    for (const line of [...ends.map(describeEnding), ...leftOut.map(describeLeftOut)]) print(line, 'yellow');
  }
  for (const warning of warnings) note(`Warning: ${warning}`);
}
