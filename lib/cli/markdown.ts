// Puts users' text into Markdown. It always goes inside code, where GitHub and GitLab make no links, mentions or HTML of
// it. It never starts a line, where GitLab would take "/merge" for a command.
import { oneLine } from '../common/text.ts';

const MAX_TEXT_LENGTH = 2000;
/** GitHub does not see a delimiter of more than 80 backticks. */
const LONG_RUN = /`{65,}/g;
const DIRECTION_MARKS = /[\u061c\u200e\u200f]/g;

function visible(text: string): string {
  const cut = text.length > MAX_TEXT_LENGTH ? `${text.slice(0, MAX_TEXT_LENGTH)}… (${text.length} characters)` : text;
  return oneLine(cut)
    .replace(DIRECTION_MARKS, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, '0')}`)
    .replace(LONG_RUN, (run) => `(${run.length} backticks)`);
}

function delimiterFor(text: string, least: number): string {
  return '`'.repeat((text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length + 1), least));
}

export function codeSpan(text: string): string {
  const shown = visible(text).trim() || '""';
  const delimiter = delimiterFor(shown, 1);
  const space = shown.includes('`') ? ' ' : '';
  return `${delimiter}${space}${shown}${space}${delimiter}`;
}

/** Like `codeSpan`, for a place inside an HTML tag, where Markdown is not read. */
export function codeTag(text: string): string {
  return `<code>${visible(text).replace(/[^\p{L}\p{N} ,./-]/gu, (char) => `&#${char.codePointAt(0)};`)}</code>`;
}

/** A folded section. `summary` is HTML, and each line starts with its mark in a unified diff. */
export function foldedDiff(summary: string, lines: readonly string[]): string {
  const body = lines.map(visible).join('\n');
  const fence = delimiterFor(body, 3);
  return `<details><summary>${summary}</summary>\n\n${fence}diff\n${body}\n${fence}\n\n</details>`;
}
