import { listSome } from '../common/text.ts';

/** One line for each reason, however many resources it holds for. */
export function describeUnrecorded(
  unrecorded: readonly { resource: string; reason: string }[],
  most?: number,
): string[] {
  return [...new Set(unrecorded.map(({ reason }) => reason))].map((reason) => {
    const names = unrecorded.filter((one) => one.reason === reason).map(({ resource }) => resource);
    return `${listSome(names, most)} ${names.length === 1 ? 'is' : 'are'} not recorded: ${reason}`;
  });
}
