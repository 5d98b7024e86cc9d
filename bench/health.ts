// Prints the figures of docs/health.md: `node bench/health.ts CASES.jsonl`. Each line is {"expected", "object"}.
import { readFileSync } from 'node:fs';
import { program } from 'commander';
import type { HealthState } from '../lib/health/health.ts';
import { healthOf } from '../lib/health/judge.ts';
import { getIn, isObject, parseJson, textIn } from '../lib/kube/json.ts';

interface JudgedCase {
  expected: string;
  state: HealthState;
}

const STATES: HealthState[] = ['Healthy', 'Unjudged', 'Progressing', 'Degraded'];

function judgeLine(line: string, index: number): JudgedCase {
  const parsed = parseJson(line);
  const [object, expected] = [getIn(parsed, 'object'), textIn(parsed, 'expected')];
  if (!isObject(object) || expected === undefined) throw new Error(`line ${index + 1} needs "expected" and "object"`);
  return { expected, state: healthOf(object).state };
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
console.log(`| Label | Cases | ${STATES.join(' | ')} |\n|${' --- |'.repeat(2 + STATES.length)}`);
for (const labels of [['Healthy'], ['Progressing'], ['Degraded'], ['Degraded', 'Progressing']]) {
  const chosen = cases.filter(({ expected }) => labels.includes(expected));
  console.log(row(labels.join(' or '), chosen));
}
