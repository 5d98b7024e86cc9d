import { oneLine } from '../common/text.ts';
import type { KubeReply } from '../kube/client.ts';
import type { JsonObject } from '../kube/json.ts';
import type { Redactor } from '../kube/redactor.ts';
import { isSensitive } from '../kube/sensitive.ts';

const MOST_WARNINGS = 10;
const LONGEST_WARNING = 1000;
const WITHHELD = 'the API server sent a warning, which is withheld as it may quote';

/** A Warning header reads `299 - "text"`. Node joins repeated headers with commas. */
const WARNING = /299 \S+ "((?:[^"\\]|\\.)*)"/g;

/** What the server warned of in its reply to a write of this manifest. */
export function warningsIn({ headers }: KubeReply, manifest: JsonObject, redactor?: Redactor): string[] {
  const quotable = isSensitive(manifest) ? "the Secret's values" : redactor?.hasValues && 'a redacted value';
  // The server sends UTF-8, which Node reads as Latin-1.
  const header = Buffer.from(headers.warning ?? '', 'latin1').toString();
  return [...header.matchAll(WARNING)].map(([, quoted = '']) =>
    quotable ? `${WITHHELD} ${quotable}` : oneLine(quoted.replace(/\\(.)/g, '$1')).slice(0, LONGEST_WARNING),
  );
}

/** The server warns of some fields only when they change, so a later write adds to what an earlier one heard. */
export function addWarnings(known: readonly string[], heard: readonly string[]): string[] {
  return [...new Set([...known, ...heard])].slice(0, MOST_WARNINGS);
}
