import { listSome } from '../common/text.ts';

/** Groups the unrecorded resources by reason, and returns one line for each reason. */
export function describeUnrecorded(
  unrecorded: readonly { resource: string; reason: string }[],
  most?: number,
): string[] {
  return [...new Set(unrecorded.map(({ reason }) => reason))].map((reason) => {
    const names = unrecorded.filter((one) => one.reason === reason).map(({ resource }) => resource);
    return `${listSome(names, most)} ${names.length === 1 ? 'is' : 'are'} not recorded: ${reason}`;
  });
}
