import { Document, visit, type Scalar } from 'yaml';
import type { Json } from './json.ts';
import { resolvePlain } from './yaml-scalars.ts';

// What YAML forbids or folds, and what a terminal would act on.
const NEEDS_ESCAPE = /(?!\n)[\p{Cc}\u2028-\u202e\u2066-\u2069\ufeff\ufffe\uffff]/gu;
// Strings to kubectl, but a merge, a date or a base-60 number to other readers.
const SPECIAL_ELSEWHERE = /^(<<$|=$|\d{4}-\d\d?-\d\d?|[-+]?\d[\d_]*:[\d:._]+$)/;

/** One document, which kubectl and `readManifests` read back as the same value. */
export function printYaml(value: Json): string {
  const document = new Document(value, { aliasDuplicateObjects: false });
  visit(document, {
    Scalar(place, node) {
      if (typeof node.value === 'string') node.type = styleOf(node.value, place === 'key');
    },
  });
  // The library leaves some of these raw. By now they stand only in double quotes, where an escape is understood.
  return document
    .toString({ lineWidth: 0, indentSeq: false, singleQuote: false, doubleQuotedAsJSON: true })
    .replace(NEEDS_ESCAPE, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/** The library falls back to quotes by itself where the syntax needs them. */
function styleOf(text: string, isKey: boolean): Scalar.Type {
  if (text.search(NEEDS_ESCAPE) >= 0) return 'QUOTE_DOUBLE';
  if (text.includes('\n')) return isKey || /^\s|\s\n$| $/.test(text) ? 'QUOTE_DOUBLE' : 'BLOCK_LITERAL';
  const isAmbiguous = resolvePlain(text) !== text || SPECIAL_ELSEWHERE.test(text) || /^(---|\.\.\.)/.test(text);
  return isAmbiguous ? 'QUOTE_DOUBLE' : 'PLAIN';
}
