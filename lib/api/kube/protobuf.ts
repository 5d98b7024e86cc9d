// Decodes as much of Kubernetes' protobuf encoding as a self-review needs: strings, and messages that hold them.
import { StatusError } from '../../common/errors.ts';
import type { JsonObject } from '../../kube/json.ts';

export const PROTOBUF = 'application/vnd.kubernetes.protobuf';

/** Maps each field number to the name of a string, or to the name and fields of a message. Other fields are skipped. */
export interface Fields {
  [number: number]: string | [name: string, fields: Fields];
}

const MAGIC = Buffer.from('k8s\0');
const WIRE_TYPE = { varint: 0, fixed64: 1, bytes: 2, fixed32: 5 };
const MAX_VARINT_BYTES = 10;

/** Decodes a body to its JSON form. After the magic number comes a `runtime.Unknown`, with the type and the object. */
export function decodeObject(body: Buffer, fields: Fields): JsonObject {
  if (!body.subarray(0, MAGIC.length).equals(MAGIC)) throw malformed('it does not start with "k8s"');
  const envelope = bytesByNumber(body.subarray(MAGIC.length));
  const part = (number: number): Buffer => envelope.get(number) ?? Buffer.alloc(0);
  return { ...decodeMessage(part(1), { 1: 'apiVersion', 2: 'kind' }), ...decodeMessage(part(2), fields) };
}

function decodeMessage(message: Buffer, fields: Fields): JsonObject {
  const object: JsonObject = {};
  for (const [number, bytes] of bytesByNumber(message)) {
    const field = fields[number];
    if (Array.isArray(field)) object[field[0]] = decodeMessage(bytes, field[1]);
    // Go's protobuf encoding includes the empty strings that its JSON omits.
    else if (field !== undefined && bytes.length > 0) object[field] = bytes.toString();
  }
  return object;
}

/** The length-delimited fields of a message. */
function bytesByNumber(message: Buffer): Map<number, Buffer> {
  let offset = 0;
  const take = (length: number): Buffer => {
    if (length > message.length - offset) throw malformed('it is cut short');
    return message.subarray(offset, (offset += length));
  };
  const varint = (): number => {
    for (let value = 0, i = 0; i < MAX_VARINT_BYTES; i++) {
      const byte = take(1).readUInt8();
      value += (byte & 0x7f) * 128 ** i;
      if (byte < 0x80) return value;
    }
    throw malformed('a number is too long');
  };

  const found = new Map<number, Buffer>();
  while (offset < message.length) {
    const tag = varint();
    const type = tag % 8;
    if (type === WIRE_TYPE.bytes) found.set(Math.floor(tag / 8), take(varint()));
    else if (type === WIRE_TYPE.varint) varint();
    else if (type === WIRE_TYPE.fixed64) take(8);
    else if (type === WIRE_TYPE.fixed32) take(4);
    else throw malformed(`a field has the wire type ${type}`);
  }
  return found;
}

function malformed(why: string): StatusError {
  return new StatusError(`the request body is not Kubernetes protobuf: ${why}`);
}
