// Matches control characters (except tab and newline), Unicode's line separators, and bidirectional controls.
const UNSAFE = /(?![\t\n])[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/** Escapes the characters that a terminal would act on. Use it for any text from a cluster or a user. */
export function printable(text: string): string {
  return text.replace(UNSAFE, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** Like `printable`, but also escapes newlines, so that the text cannot fake a line of Tidemark's own output. */
export function oneLine(text: string): string {
  return printable(text).replaceAll('\n', '\\n');
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** Lists the first few names: `a, b, c, d, e and 7 more`. */
export function listSome(names: readonly string[], most: number = 5): string {
  return names.slice(0, most).join(', ') + (names.length > most ? ` and ${names.length - most} more` : '');
}
