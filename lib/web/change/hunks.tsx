import { structuredPatch } from 'diff';
import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { SECOND } from '../../common/time.ts';
import type { Json } from '../../kube/json.ts';
import { printYaml } from '../../kube/yaml-out.ts';
import { counted } from '../format.ts';

const LINES_AT_ONCE = 1000;

interface HunksProps {
  /** A text of several lines is compared as it is, and any other value as YAML. An absent side did not exist. */
  before: Json | undefined;
  after: Json | undefined;
  /** What to say if the two are equal. */
  same?: string;
  /** Lines are cut after this many characters. */
  longest?: number;
}

interface DiffLine {
  sign: string;
  text: string;
}

/** YAML would print a text with a tab or a trailing space as one quoted line, which has no hunks. */
function textOf(value: Json | undefined): string {
  if (value === undefined) return '';
  return typeof value === 'string' && value.includes('\n') ? value : printYaml(value);
}

/** Returns undefined if comparing takes too long. */
function linesBetween(before: Json | undefined, after: Json | undefined): DiffLine[] | undefined {
  const [old, next] = [textOf(before), textOf(after)];
  if (before === undefined || after === undefined) {
    const lines = old + next === '' ? [] : (old + next).replace(/\n$/, '').split('\n');
    return lines.map((text) => ({ sign: after === undefined ? '-' : '+', text }));
  }
  const patch = structuredPatch('', '', old, next, '', '', { context: 3, timeout: SECOND });
  // A missing newline at the end is worth a line only if the other side has one.
  const showsEnd = old.endsWith('\n') !== next.endsWith('\n');
  return patch?.hunks.flatMap(({ oldStart, lines }) => [
    ...(oldStart > 1 ? [{ sign: '@', text: `Line ${oldStart}` }] : []),
    ...lines
      .filter((line) => showsEnd || !line.startsWith('\\'))
      .map((line) => ({ sign: line.charAt(0), text: line.slice(1) })),
  ]);
}

/** Shows the lines that differ between two texts or values, with three lines around them. */
export function Hunks({ before, after, same = 'They are the same.', longest = Infinity }: HunksProps): VNode {
  const lines = useMemo(() => linesBetween(before, after), [before, after]);
  const [count, setCount] = useState(LINES_AT_ONCE);
  if (lines === undefined) return <p class="notice">The two differ too much to compare line by line.</p>;
  if (lines.length === 0) return <p class="muted">{same}</p>;
  return (
    <div class="code lines">
      {lines.slice(0, count).map(({ sign, text: whole }) => {
        const text = whole.length > longest ? `${whole.slice(0, longest)}…` : whole;
        if (sign === '+') return <ins>{text}</ins>;
        return sign === '-' ? <del>{text}</del> : <div class={sign === ' ' ? 'same' : 'hunk'}>{text}</div>;
      })}
      {lines.length > count && (
        <div class="hunk">
          {counted(lines.length - count, 'more line')}{' '}
          <button class="link" onClick={() => setCount(count + LINES_AT_ONCE)}>
            Show more
          </button>
        </div>
      )}
    </div>
  );
}
