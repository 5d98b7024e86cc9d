import { StatusError } from '../common/errors.ts';

/** `a=b` is `in` with one value, and `a!=b` is `notin` with one. */
type Requirement =
  | { key: string; operator: 'exists' | 'absent' }
  | { key: string; operator: 'in' | 'notin'; values: string[] }
  | { key: string; operator: '>' | '<'; bound: bigint };

/** Every requirement must hold, so the empty selector matches everything. */
export type LabelSelector = readonly Requirement[];

export const MAX_SELECTOR_LENGTH = 65_536;

const TOKEN = /!=|==|[=!(),<>]|[^=!(),<> \t\r\n]+/g;
const END = '';
const NAME = /^[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?$/;
const DNS_LABEL = /^[a-z0-9](?:[a-z0-9-]*[a-z0-9])?$/;
const NAME_RULE = `alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric character`;

/** The unread tokens in reverse order, so that `pop` takes the next one. */
type Tokens = string[];

const peek = (tokens: Tokens): string => tokens.at(-1) ?? END;
const take = (tokens: Tokens): string => tokens.pop() ?? END;
const isWord = (token: string): boolean => /^[^=!(),<>]/.test(token);
const startsRequirement = (token: string): boolean => token === '!' || isWord(token);
const endsRequirement = (token: string): boolean => token === END || token === ',';

/** Accepts and rejects the same selectors as the API server, with the same messages. */
export function parseLabelSelector(text: string): LabelSelector {
  if (text.length > MAX_SELECTOR_LENGTH) {
    throw new StatusError(`the label selector is longer than ${MAX_SELECTOR_LENGTH} characters`);
  }
  const tokens = (text.match(TOKEN) ?? []).toReversed();
  if (peek(tokens) === END) return [];
  if (!startsRequirement(peek(tokens))) {
    throw new StatusError(`found '${peek(tokens)}', expected: !, identifier, or 'end of string'`);
  }
  const requirements: Requirement[] = [];
  for (;;) {
    requirements.push(parseRequirement(tokens));
    const next = take(tokens);
    if (next === END) return requirements;
    if (next !== ',') throw new StatusError(`found '${next}', expected: ',' or 'end of string'`);
    if (!startsRequirement(peek(tokens)))
      throw new StatusError(`found '${peek(tokens)}', expected: identifier after ','`);
  }
}

function parseRequirement(tokens: Tokens): Requirement {
  const negated = peek(tokens) === '!';
  if (negated) take(tokens);
  const key = takeWord(tokens);
  checkKey(key);
  if (negated) return { key, operator: 'absent' };
  if (endsRequirement(peek(tokens))) return { key, operator: 'exists' };

  const operator = take(tokens);
  if (operator === 'in' || operator === 'notin') return { key, operator, values: checkValues(key, parseSet(tokens)) };
  if (!['=', '==', '!=', '>', '<'].includes(operator)) throw unexpected(operator, 'in, notin, =, ==, !=, gt, lt');
  const value = endsRequirement(peek(tokens)) ? '' : takeWord(tokens);
  if (operator !== '>' && operator !== '<') {
    return { key, operator: operator === '!=' ? 'notin' : 'in', values: checkValues(key, [value]) };
  }
  const bound = parseInt64(value);
  if (bound === undefined) throw invalid('values[0]', value, `for 'Gt', 'Lt' operators, the value must be an integer`);
  checkValues(key, [value]);
  return { key, operator, bound };
}

/** `()` and `(a,)` hold the empty value. The server reads commas in pairs, so it refuses `(a,,)`. */
function parseSet(tokens: Tokens): string[] {
  const open = take(tokens);
  if (open !== '(') throw malformed(`found '${open}' expected: '('`);
  const values = new Set<string>();
  if (peek(tokens) === ')') values.add('');
  else if (peek(tokens) !== ',' && !isWord(peek(tokens))) throw unexpected(peek(tokens), `',', ')' or identifier`);

  while (peek(tokens) !== ')') {
    const token = take(tokens);
    if (isWord(token)) {
      values.add(token);
      if (peek(tokens) !== ',' && peek(tokens) !== ')') throw unexpected(peek(tokens), `',' or ')'`);
      continue;
    }
    if (token !== ',') throw unexpected(token, `',', or identifier`);
    if (values.size === 0 || peek(tokens) === ')' || peek(tokens) === ',') values.add('');
    if (peek(tokens) !== ',') continue;
    take(tokens);
    if (peek(tokens) === ')') throw unexpected(')', `',', or identifier`);
  }
  take(tokens);
  return [...values].sort();
}

function takeWord(tokens: Tokens): string {
  const token = take(tokens);
  if (!isWord(token)) throw unexpected(token, 'identifier');
  return token;
}

function checkKey(key: string): void {
  const slash = key.indexOf('/');
  const prefix = key.slice(0, Math.max(slash, 0));
  const name = key.slice(slash + 1);
  if (slash >= 0 && (prefix.length > 253 || !prefix.split('.').every((part) => DNS_LABEL.test(part)))) {
    throw invalid('key', key, 'prefix part must be a lowercase RFC 1123 subdomain of no more than 253 characters');
  }
  if (name.length > 63) throw invalid('key', key, 'name part must be no more than 63 characters');
  if (!NAME.test(name)) throw invalid('key', key, `name part must consist of ${NAME_RULE}`);
}

function checkValues(key: string, values: string[]): string[] {
  for (const [index, value] of values.entries()) {
    const field = `values[${index}][${key}]`;
    if (value.length > 63) throw invalid(field, value, 'must be no more than 63 characters');
    if (value !== '' && !NAME.test(value)) {
      throw invalid(field, value, `a valid label must be an empty string or consist of ${NAME_RULE}`);
    }
  }
  return values;
}

function malformed(why: string): StatusError {
  return new StatusError(`unable to parse requirement: ${why}`);
}

function unexpected(token: string, expected: string): StatusError {
  return malformed(`found '${token}', expected: ${expected}`);
}

function invalid(field: string, value: string, why: string): StatusError {
  return malformed(`${field}: Invalid value: ${JSON.stringify(value)}: ${why}`);
}

/** Parses an integer as Go's `strconv.ParseInt` does. */
export function parseInt64(text: string): bigint | undefined {
  if (!/^[+-]?\d{1,100}$/.test(text)) return undefined;
  const value = BigInt(text);
  return BigInt.asIntN(64, value) === value ? value : undefined;
}

export function matchesLabels(selector: LabelSelector, labels: Record<string, string>): boolean {
  return selector.every((requirement) =>
    holds(requirement, Object.hasOwn(labels, requirement.key) ? labels[requirement.key] : undefined),
  );
}

function holds(requirement: Requirement, value: string | undefined): boolean {
  switch (requirement.operator) {
    case 'exists':
      return value !== undefined;
    case 'absent':
      return value === undefined;
    case 'in':
      return value !== undefined && requirement.values.includes(value);
    case 'notin':
      return value === undefined || !requirement.values.includes(value);
    default: {
      const number = parseInt64(value ?? '');
      if (number === undefined) return false;
      return requirement.operator === '>' ? number > requirement.bound : number < requirement.bound;
    }
  }
}
