/** A set of revision numbers, as runs in rising order. Both ends belong to a run. */
export type RevisionRanges = [first: number, last: number][];

export function inRanges(ranges: RevisionRanges | undefined, number: number): boolean {
  return ranges?.some(([first, last]) => first <= number && number <= last) ?? false;
}

export function withNumbers(ranges: RevisionRanges, numbers: readonly number[]): RevisionRanges {
  const all = [...ranges, ...numbers.map((number): [number, number] => [number, number])].sort((a, b) => a[0] - b[0]);
  const merged: RevisionRanges = [];
  for (const [first, last] of all) {
    const previous = merged.at(-1);
    if (previous !== undefined && first <= previous[1] + 1) previous[1] = Math.max(previous[1], last);
    else merged.push([first, last]);
  }
  return merged;
}

/** Gives "revision 3", or "revisions 1-4, 7". */
export function describeRanges(ranges: RevisionRanges): string {
  const text = ranges.map(([first, last]) => (first === last ? `${first}` : `${first}-${last}`)).join(', ');
  return `${/^\d+$/.test(text) ? 'revision' : 'revisions'} ${text}`;
}
