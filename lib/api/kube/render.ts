import { printJson, type Json } from '../../kube/json.ts';
import { membersOf } from '../../kube/scan.ts';
import { objectOf, typedBody, typePrefix, type Entry } from '../../wire/entries.ts';
import type { ApiResource } from '../../wire/messages.ts';
import type { Format } from './accept.ts';
import { columnsOf } from './printers/columns.ts';

/** Turns entries into the bytes of a reply. Only a Table needs to parse them. */
export interface Renderer {
  /** The start of a list, up to the `[` that opens its items. */
  listStart: string;
  item: (entry: Entry) => Buffer;
  /** Renders an entry on its own, for a GET or a watch event. */
  single: (entry: Entry) => Buffer;
}

export function joinBytes(...parts: (string | Buffer)[]): Buffer {
  return Buffer.concat(parts.map((part) => (typeof part === 'string' ? Buffer.from(part) : part)));
}

export function rendererOf(format: Format, apiResource: ApiResource, now: () => number): Renderer {
  if (format.as === 'table') return tableRenderer(format, apiResource, now);
  if (format.as === 'metadata') {
    const item = (entry: Entry): Buffer => metadataOf(entry, format.apiVersion);
    return {
      listStart: `{"kind":"PartialObjectMetadataList","apiVersion":"${format.apiVersion}","items":[`,
      item,
      single: item,
    };
  }
  return {
    listStart: `${typePrefix({ ...apiResource, kind: apiResource.custom?.listKind || `${apiResource.kind}List` })}"items":[`,
    item: ({ body }) => body,
    single: (entry) => typedBody(entry, apiResource),
  };
}

function metadataOf({ key, body }: Entry, apiVersion: string): Buffer {
  for (const [name, value] of membersOf(body)) {
    if (name === 'metadata')
      return joinBytes(`{"kind":"PartialObjectMetadata","apiVersion":"${apiVersion}","metadata":`, value, '}');
  }
  throw new Error(`the recorded object ${key} has no metadata`);
}

function tableRenderer(
  { apiVersion, include }: Format & { as: 'table' },
  apiResource: ApiResource,
  now: () => number,
): Renderer {
  const columns = columnsOf(apiResource);
  const definitions = printJson(columns.map((column) => ({ ...column, cell: undefined })));
  const start = (shown: string): string =>
    `{"kind":"Table","apiVersion":"${apiVersion}","columnDefinitions":${shown},"rows":[`;
  const row = (entry: Entry): Buffer => {
    const object = objectOf(entry, apiResource);
    const cells = columns.map(({ cell }): Json => cell(object, now()));
    const included =
      include === 'None'
        ? 'null'
        : include === 'Object'
          ? typedBody(entry, apiResource)
          : metadataOf(entry, apiVersion);
    return joinBytes(`{"cells":${printJson(cells)},"object":`, included, '}');
  };
  // In a watch, only the first event defines the columns.
  let singles = 0;
  const single = (entry: Entry): Buffer =>
    joinBytes(
      start(singles++ === 0 ? definitions : 'null'),
      row(entry),
      `],"metadata":{"resourceVersion":"${entry.version}"}}`,
    );
  return { listStart: start(definitions), item: row, single };
}
