export type ScalarValue = null | boolean | number | bigint | string;

const WORDS = new Map<string, ScalarValue>([
  ...spellings(true, 'y Y yes Yes YES true True TRUE on On ON'),
  ...spellings(false, 'n N no No NO false False FALSE off Off OFF'),
  ...spellings(null, ' ~ null Null NULL'),
  ...spellings(NaN, '.nan .NaN .NAN'),
  ...spellings(Infinity, '.inf .Inf .INF +.inf +.Inf +.INF'),
  ...spellings(-Infinity, '-.inf -.Inf -.INF'),
]);

const INTEGER = /^([-+]?)(?:(0[xX][\da-fA-F]{1,64}|0[oO][0-7]{1,64}|0[bB][01]{1,128}|[1-9]\d{0,19})|0([0-7]{0,64}))$/;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?$/;
const INT64 = 2n ** 63n;

function spellings(value: ScalarValue, words: string): [string, ScalarValue][] {
  return words.split(' ').map((word) => [word, value]);
}

/**
 * Returns what an unquoted scalar means to kubectl, which follows neither YAML 1.1 nor 1.2. An integer is returned as
 * a bigint, and a float as a number.
 *
 *   0644 → 420n    089 → 89    1_000 → 1000n    1e3 → 1000    off → false    12:30, 2026-01-02 → the same text
 */
export function resolvePlain(text: string): ScalarValue {
  const word = WORDS.get(text);
  if (word !== undefined) return word;
  if (!/^[-+.\d]/.test(text)) return text;
  // After a leading dot, an underscore counts only between two digits.
  const bare = text.replace(text.startsWith('.') ? /(?<=\d)_(?=\d)/g : /_/g, '');
  const integer = parseInteger(bare);
  if (integer !== undefined) return integer;
  return FLOAT.test(bare) && Number.isFinite(Number(bare)) ? Number(bare) : text;
}

function parseInteger(text: string): bigint | undefined {
  const match = INTEGER.exec(text);
  if (match === null) return undefined;
  const [, sign, digits, octal] = match;
  const value = BigInt(digits ?? `0o0${octal}`) * (sign === '-' ? -1n : 1n);
  return value >= -INT64 && value < (sign === '' ? 2n * INT64 : INT64) ? value : undefined;
}

/** Returns the number that kubectl sends. An int64 stays exact, and any other becomes a double as Go prints it. */
export function jsonNumber(value: number | bigint): number | bigint {
  const double = Number(value);
  if (Number.isSafeInteger(double)) return double === 0 ? 0 : double;
  if (typeof value === 'bigint' && value < INT64) return value;
  return Number.isInteger(double) && Math.abs(double) < 1e21 ? BigInt(String(double)) : double;
}

/** kubectl turns every key into a string, and prints a float as a float32:  on → "true", 0x10 → "16", 1.10 → "1.1". */
export function keyText(key: Exclude<ScalarValue, null>): string {
  if (typeof key !== 'number') return String(key);
  const single = Math.fround(key);
  if (!Number.isFinite(single)) return Number.isNaN(single) ? '.nan' : `${single < 0 ? '-' : ''}.inf`;
  if (Object.is(single, -0)) return '-0';
  const candidates = Array.from({ length: 9 }, (_, digits) => single.toExponential(digits));
  const shortest = candidates.find((text) => Math.fround(Number(text)) === single) ?? '';
  const exponent = Number(shortest.split('e')[1]);
  return exponent < -4 || exponent >= 6 ? shortest.replace(/e([-+])(\d)$/, 'e$10$2') : String(Number(shortest));
}
