const PLAIN = /^[\w@%+:,./-][\w@%+=:,./-]*$/;
const UNSEEN = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/u;

/** Joins words into a command, quoted so that a shell reads back exactly those words. */
export function shellCommand(words: readonly string[]): string {
  return words.map(shellWord).join(' ');
}

function shellWord(word: string): string {
  if (PLAIN.test(word)) return word;
  if (!UNSEEN.test(word)) return `'${word.replaceAll("'", `'\\''`)}'`;
  // A terminal acts on a pasted control character before the shell sees any quotes, so it is written as octal bytes.
  const octal = (char: string): string =>
    Array.from(new TextEncoder().encode(char), (byte) => `\\${byte.toString(8).padStart(3, '0')}`).join('');
  return `$'${word.replace(/[^\w ]/gu, octal)}'`;
}
