export function countNewlines(text: string, from: number = 0, to: number = text.length): number {
  let count = 0;
  for (let at = from; at < to; at++) if (text.charCodeAt(at) === 10) count++;
  return count;
}

/** Returns a function that finds an offset's line. It counts from the previous offset, so it needs no table of lines. */
export function lineFinder(text: string): (offset: number) => number {
  let [last, line] = [0, 1];
  return (offset) => {
    const at = Math.min(offset, text.length - 1);
    line += countNewlines(text, last, at) - countNewlines(text, at, last);
    last = at;
    return line;
  };
}
