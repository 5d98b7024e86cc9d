// Finds values inside JSON text without parsing them, so that objects can pass on as the bytes that the server sent.
// The text comes from the API server; these functions check its structure only as far as they need to.

const [QUOTE, BACKSLASH, COMMA, COLON] = [0x22, 0x5c, 0x2c, 0x3a];
const [OPEN_BRACE, CLOSE_BRACE, OPEN_BRACKET, CLOSE_BRACKET] = [0x7b, 0x7d, 0x5b, 0x5d];

function malformed(at: number): Error {
  return new Error(`malformed JSON at byte ${at}`);
}

function skipSpace(text: Buffer, start: number): number {
  let at = start;
  while ((text[at] ?? Infinity) <= 0x20) at++;
  return at;
}

/** Returns the position just after the value that starts at `start`. */
function valueEnd(text: Buffer, start: number): number {
  let depth = 0;
  for (let at = start; at < text.length; at++) {
    const byte = text[at];
    if (byte === QUOTE) {
      for (at++; at < text.length && text[at] !== QUOTE; at++) if (text[at] === BACKSLASH) at++;
      if (depth === 0 && at < text.length) return at + 1;
    } else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) {
      depth++;
    } else if (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) {
      if (depth === 0) return at;
      if (--depth === 0) return at + 1;
    } else if (byte === COMMA && depth === 0) {
      return at;
    }
  }
  throw malformed(text.length);
}

function* children(text: Buffer, open: number, close: number): Generator<[name: string, value: Buffer]> {
  let at = skipSpace(text, 0);
  if (text[at] !== open) throw malformed(at);
  if (text[skipSpace(text, at + 1)] === close) return;
  do {
    at = skipSpace(text, at + 1);
    let name = '';
    if (open === OPEN_BRACE) {
      const nameEnd = valueEnd(text, at);
      name = text.toString('utf8', at + 1, nameEnd - 1);
      at = skipSpace(text, nameEnd);
      if (text[at] !== COLON) throw malformed(at);
      at = skipSpace(text, at + 1);
    }
    const end = valueEnd(text, at);
    if (end === at) throw malformed(at);
    yield [name, text.subarray(at, end)];
    at = skipSpace(text, end);
  } while (text[at] === COMMA);
  if (text[at] !== close) throw malformed(at);
}

/** Yields an object's keys and values lazily. Escapes in keys are not decoded. */
export function membersOf(text: Buffer): Generator<[name: string, value: Buffer]> {
  return children(text, OPEN_BRACE, CLOSE_BRACE);
}

export function elementsOf(text: Buffer): Buffer[] {
  return Array.from(children(text, OPEN_BRACKET, CLOSE_BRACKET), ([, value]) => value);
}
