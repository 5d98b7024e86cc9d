import { getIn, isObject, type Json } from '../../../kube/json.ts';

/** One step of a path: it returns the values that it selects in its input. */
type JsonPathStep = (value: Json) => Json[];

const MAX_PATH_LENGTH = 1024;
/** Repeated `..` and unions multiply the matches, so they are capped. A column shows only the first anyway. */
const MAX_MATCHES = 10_000;

const FIELD = /^\.((?:\\.|[^\\.,[\]$@{}\s])*)/;
const FILTER = /^\[\?\(((?:"[^"]*"|'[^']*'|[^)"'])*)\)\]/;
const BRACKETS = /^\[([^\]]*)\]/;
const COMPARISON = /^([^!<>=]+)([!<>=]+)(.+)$/;
const SLICE = /^(-?\d+)?(?:(:)(-?\d+)?(?::(\d+)?)?)?$/;

/**
 * Compiles Kubernetes' dialect of JSONPath, which standard libraries do not read: `.metadata.labels.app\.io/name`,
 * `.spec.ports[0]`, `.status.conditions[?(@.type=="Ready")].status`. It returns undefined for an unknown syntax.
 */
export function compileJsonPath(path: string): JsonPathStep | undefined {
  if (path.length > MAX_PATH_LENGTH) return undefined;
  const steps: JsonPathStep[] = [];
  for (let rest = path.trim().replace(/^[$@]/, ''); rest !== '';) {
    const next = nextStep(rest);
    if (next?.step === undefined) return undefined;
    steps.push(next.step);
    rest = rest.slice(next.length);
  }
  return (root) => steps.reduce(applyStep, [root]);
}

function applyStep(values: Json[], step: JsonPathStep): Json[] {
  const found: Json[] = [];
  for (const value of values) {
    for (const match of step(value)) if (found.push(match) >= MAX_MATCHES) return found;
  }
  return found;
}

function nextStep(rest: string): { step: JsonPathStep | undefined; length: number } | undefined {
  if (rest.startsWith('..')) return { step: descendants, length: /^\.\.\w/.test(rest) ? 1 : 2 };
  for (const [pattern, compile] of [
    [FIELD, field],
    [FILTER, filter],
    [BRACKETS, union],
  ] as const) {
    const match = pattern.exec(rest);
    if (match) return { step: compile(match[1] ?? ''), length: match[0].length };
  }
  return undefined;
}

function children(value: Json): Json[] {
  return Array.isArray(value) ? value : isObject(value) ? Object.values(value) : [];
}

function descendants(value: Json): Json[] {
  return children(value).length === 0 ? [] : [value, ...children(value).flatMap(descendants)];
}

function field(name: string): JsonPathStep {
  if (name === '*') return children;
  const key = name.replaceAll('\\', '');
  return (value) => {
    const found = key === '' ? value : getIn(value, key);
    return found === undefined ? [] : [found];
  };
}

function union(text: string): JsonPathStep | undefined {
  const steps = text.split(',').map((part) => subscript(part.trim()));
  return steps.every((step) => step !== undefined) ? (value) => steps.flatMap((step) => step(value)) : undefined;
}

function subscript(text: string): JsonPathStep | undefined {
  // As on the server, a dot inside quotes still separates two fields unless it is escaped.
  if (/^'[^']*'$/.test(text)) return compileJsonPath(`.${text.slice(1, -1)}`);
  const match = SLICE.exec(text === '*' ? ':' : text);
  if (match === null) return undefined;
  const [, start = '0', colon, end, stride = '1'] = match;
  return (value) => {
    if (!Array.isArray(value)) return [];
    if (colon === undefined) return [value.at(Number(start))].filter((item) => item !== undefined);
    return value.slice(Number(start), Number(end ?? value.length)).filter((_, index) => index % Number(stride) === 0);
  };
}

function filter(text: string): JsonPathStep | undefined {
  const [, leftText = text, operator, rightText = ''] = COMPARISON.exec(text) ?? [];
  const left = operand(leftText.trim());
  const right = operand(rightText.trim());
  if (left === undefined || right === undefined) return undefined;
  const passes = (item: Json): boolean =>
    operator === undefined ? left(item).length > 0 : compare(left(item)[0], operator, right(item)[0]);
  return (value) => (Array.isArray(value) ? value.filter(passes) : []);
}

function operand(text: string): JsonPathStep | undefined {
  if (/^(["']).*\1$/.test(text)) return () => [text.slice(1, -1)];
  if (/^[+-]?\d+(\.\d+)?$/.test(text)) return () => [Number(text)];
  if (text === 'true' || text === 'false') return () => [text === 'true'];
  return compileJsonPath(text);
}

function compare(a: Json | undefined, operator: string, b: Json | undefined): boolean {
  if (a === undefined || b === undefined || typeof a === 'object' || typeof b === 'object') return false;
  if (typeof a !== typeof b) return false;
  const outcomes: Record<string, boolean> = {
    '==': a === b,
    '!=': a !== b,
    '<': a < b,
    '>': a > b,
    '<=': a <= b,
    '>=': a >= b,
  };
  return outcomes[operator] ?? false;
}
