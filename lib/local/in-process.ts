// Calls dynalite's operations directly, because the AWS SDK and a socket cost more than answering a request does.
// Each request still passes dynalite's validation.
import { createRequire } from 'node:module';
import type { Store } from 'dynalite/db/index.js';
import type { TableOperation, SendRequest } from '../aws/dynamodb.ts';

/** dynalite gives a refusal the body that DynamoDB would send. */
type Refusal = Error & { body?: { __type: string; message?: string; Message?: string } };
type Callback = (error: Refusal | null, result?: object) => void;

interface Validations {
  checkTypes(request: unknown, types: object): object;
  checkValidations(request: object, types: object, custom: unknown, store: Store): void;
}

const load = createRequire(import.meta.url);
const validations = load('dynalite/validations/index.js') as Validations;

/** The tables that it is used on must not be deleted or redefined. */
export function inProcess(shared: Store): SendRequest {
  const store = { ...shared, getTable: remembering(shared) };
  const operations = new Map<TableOperation, ReturnType<typeof loadOperation>>();
  return async (name, input) => {
    const operation = operations.get(name) ?? loadOperation(name);
    operations.set(name, operation);
    try {
      const request = validations.checkTypes(encoded(input), operation.types);
      validations.checkValidations(request, operation.types, operation.custom, store);
      const reply = await new Promise((resolve, reject) =>
        operation.run(store, request, (error, result) => (error ? reject(error) : resolve(result))),
      );
      decodeInPlace(reply);
      return reply as never;
    } catch (error) {
      const { body } = error as Refusal;
      if (body === undefined) throw error;
      throw refusal(400, body.__type.replace(/.*#/, ''), body.message ?? body.Message);
    }
  };
}

/** Has the members by which an error of the AWS SDK is told apart. */
export function refusal(httpStatusCode: number, name: string, message?: string): Error {
  return Object.assign(new Error(message), { name, $metadata: { httpStatusCode } });
}

function loadOperation(name: TableOperation): {
  types: object;
  custom: unknown;
  run: (store: Store, request: object, done: Callback) => void;
} {
  const file = `${name.charAt(0).toLowerCase()}${name.slice(1)}.js`;
  return { ...load(`dynalite/validations/${file}`), run: load(`dynalite/actions/${file}`) };
}

/** dynalite reads the table's definition from LevelDB for each key of each request. */
function remembering(store: Store): Store['getTable'] {
  const tables = new Map<string, object>();
  return (name, done) => {
    const known = tables.get(name);
    if (known !== undefined) return done(null, known);
    store.getTable(name, (error, table) => {
      if (table !== undefined) tables.set(name, table);
      done(error, table);
    });
  };
}

/** Makes a copy, as JSON would carry it: bytes are in base64, and undefined members are left out. */
function encoded(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (value instanceof Uint8Array) return Buffer.from(value.buffer, value.byteOffset, value.length).toString('base64');
  if (Array.isArray(value)) return value.map(encoded);
  const copy: Record<string, unknown> = {};
  for (const [name, member] of Object.entries(value)) if (member !== undefined) copy[name] = encoded(member);
  return copy;
}

/** Only the bytes of an attribute are a string named `B`. An attribute of that name is an object. */
function decodeInPlace(value: unknown): void {
  if (typeof value !== 'object' || value === null) return;
  const members = value as Record<string, unknown>;
  if (typeof members['B'] === 'string') members['B'] = Buffer.from(members['B'], 'base64');
  else for (const name in members) decodeInPlace(members[name]);
}
