// Control characters but for tab and newline, Unicode's own line breaks, and the marks that reorder text.
const UNSAFE = /(?![\t\n])[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/** Text from a cluster or a user, with nothing left in it that a terminal would act on. */
export function printable(text: string): string {
  return text.replace(UNSAFE, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** As `printable`, and a newline is shown as `\n`, so that what follows it cannot pass for a line of Tidemark's own. */
export function oneLine(text: string): string {
  return printable(text).replaceAll('\n', '\\n');
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** `a, b, c, d, e and 7 more` */
export function listSome(names: readonly string[], most: number = 5): string {
  return names.slice(0, most).join(', ') + (names.length > most ? ` and ${names.length - most} more` : '');
}
