import type { AttributeValue } from '@aws-sdk/client-dynamodb';
import type { Attributes, ItemUpdate, Condition, Value } from '../store/table.ts';

function marshal(value: Value): AttributeValue {
  if (typeof value === 'string') return { S: value };
  if (typeof value === 'number') return { N: String(value) };
  return typeof value === 'boolean' ? { BOOL: value } : { B: value };
}

export function marshalItem(item: Attributes): Record<string, AttributeValue> {
  const marshalled: Record<string, AttributeValue> = {};
  for (const [name, value] of Object.entries(item)) if (value !== undefined) marshalled[name] = marshal(value);
  return marshalled;
}

export function unmarshalItem(item: Record<string, AttributeValue>): Attributes {
  const attributes: Attributes = {};
  for (const [name, { S, N, B, BOOL }] of Object.entries(item)) {
    attributes[name] = S ?? BOOL ?? (B === undefined ? Number(N) : Buffer.from(B.buffer, B.byteOffset, B.length));
  }
  return attributes;
}

/** Builds the expressions of one request. Every name and value goes in as a placeholder, never as text. */
export class Expressions {
  readonly #names: Record<string, string> = {};
  readonly #values: Record<string, AttributeValue> = {};
  #count = 0;

  name(name: string): string {
    const placeholder = `#n${this.#count++}`;
    this.#names[placeholder] = name;
    return placeholder;
  }

  value(value: Value): string {
    const placeholder = `:v${this.#count++}`;
    this.#values[placeholder] = marshal(value);
    return placeholder;
  }

  condition(condition: Condition): string {
    if ('absent' in condition) return `attribute_not_exists(${this.name(condition.absent)})`;
    if ('present' in condition) return `attribute_exists(${this.name(condition.present)})`;
    if ('equals' in condition) return `${this.name(condition.equals[0])} = ${this.value(condition.equals[1])}`;
    if ('below' in condition) return `${this.name(condition.below[0])} < ${this.value(condition.below[1])}`;
    const [parts, operator] = 'all' in condition ? [condition.all, ' AND '] : [condition.any, ' OR '];
    return parts
      .map((part) => ('all' in part || 'any' in part ? `(${this.condition(part)})` : this.condition(part)))
      .join(operator);
  }

  update({ set = {}, add = {} }: ItemUpdate): string {
    const clauses: Record<'SET' | 'REMOVE' | 'ADD', string[]> = { SET: [], REMOVE: [], ADD: [] };
    for (const [name, value] of Object.entries(set)) {
      if (value === undefined) clauses.REMOVE.push(this.name(name));
      else clauses.SET.push(`${this.name(name)} = ${this.value(value)}`);
    }
    for (const [name, value] of Object.entries(add)) clauses.ADD.push(`${this.name(name)} ${this.value(value)}`);
    return Object.entries(clauses)
      .flatMap(([verb, parts]) => (parts.length > 0 ? `${verb} ${parts.join(', ')}` : []))
      .join(' ');
  }

  /** Leaves out a map that is empty, because DynamoDB refuses one. */
  placeholders(): {
    ExpressionAttributeNames?: Record<string, string>;
    ExpressionAttributeValues?: Record<string, AttributeValue>;
  } {
    return {
      ...(Object.keys(this.#names).length > 0 ? { ExpressionAttributeNames: this.#names } : {}),
      ...(Object.keys(this.#values).length > 0 ? { ExpressionAttributeValues: this.#values } : {}),
    };
  }
}
