// Prints the figures of docs/health.md: `node bench/health.ts CASES.jsonl`. Each line is {"expected", "object"}.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { program } from 'commander';
import type { HealthState } from '../lib/health/health.ts';
import { healthOf } from '../lib/health/judge.ts';
import { getIn, isObject, parseJson, textIn } from '../lib/kube/json.ts';
import { splitApiVersion } from '../lib/kube/resource.ts';

interface JudgedCase {
  half: string;
  expected: string;
  state: HealthState;
}

const STATES: HealthState[] = ['Healthy', 'Unjudged', 'Progressing', 'Degraded'];

function judgeLine(line: string, index: number): JudgedCase {
  const parsed = parseJson(line);
  const [object, expected] = [getIn(parsed, 'object'), textIn(parsed, 'expected')];
  if (!isObject(object) || expected === undefined) throw new Error(`line ${index + 1} needs "expected" and "object"`);
  // A whole API group falls in one half, so the second half shows how the rule does on groups that are new to it.
  const { group } = splitApiVersion(textIn(object, 'apiVersion') ?? '');
  const half = createHash('sha256').update(group).digest().readUInt8(0) % 2 === 0 ? 'first' : 'second';
  return { half, expected, state: healthOf(object).state };
}

function row(title: string, cases: JudgedCase[]): string {
  const cells = STATES.map((state) => {
    const count = cases.filter((each) => each.state === state).length;
    return `${count} (${((100 * count) / (cases.length || 1)).toFixed(1)}%)`;
  });
  return `| ${[title, cases.length, ...cells].join(' | ')} |`;
}

const [path = ''] = program.argument('<cases>', 'a file with one labelled object on each line').parse().args;
const cases = readFileSync(path, 'utf8').trim().split('\n').map(judgeLine);
console.log(`| Groups | Label | Cases | ${STATES.join(' | ')} |\n|${' --- |'.repeat(3 + STATES.length)}`);
for (const half of ['first', 'second', 'all']) {
  for (const labels of [['Healthy'], ['Degraded', 'Progressing']]) {
    const chosen = cases.filter((each) => [each.half, 'all'].includes(half) && labels.includes(each.expected));
    console.log(row(`${half} | ${labels.join(' or ')}`, chosen));
  }
}
