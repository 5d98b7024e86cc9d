import { Document, visit, type Scalar } from 'yaml';
import type { Json } from './json.ts';
import { resolvePlain } from './yaml-scalars.ts';

// YAML forbids or folds these characters, or a terminal would act on them.
const NEEDS_ESCAPE = /(?!\n)[\p{Cc}\u2028-\u202e\u2066-\u2069\ufeff\ufffe\uffff]/gu;
// kubectl reads these as strings, but other YAML readers see a merge key, a date or a base-60 number.
const SPECIAL_ELSEWHERE = /^(<<$|=$|\d{4}-\d\d?-\d\d?|[-+]?\d[\d_]*:[\d:._]+$)/;

/** Prints one document, which kubectl and `readManifests` read back as the same value. */
export function printYaml(value: Json): string {
  const document = new Document(value, { aliasDuplicateObjects: false });
  visit(document, {
    Scalar(position, node) {
      if (typeof node.value === 'string') node.type = styleOf(node.value, position === 'key');
    },
  });
  // The library leaves some of NEEDS_ESCAPE unescaped. `styleOf` put them all in double quotes, where escapes work.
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
