import { StatusError } from '../../common/errors.ts';

const META_GROUP = 'meta.k8s.io';

/** The form in which the Accept header asks for objects. */
export type Format =
  | { as: 'objects' }
  | { as: 'metadata'; apiVersion: string }
  | { as: 'table'; apiVersion: string; include: 'None' | 'Metadata' | 'Object' };

/** The parameters of each media range that JSON satisfies, in the client's order of preference. */
export function jsonRanges(accept: string | undefined): Map<string, string>[] {
  return (accept?.trim() || '*/*')
    .split(',')
    .map((range) => range.split(';').map((part) => part.trim()))
    .filter(([type = '']) => ['application/json', 'application/*', '*/*'].includes(type.toLowerCase()))
    .map(([, ...parameters]) => new Map(parameters.map(splitParameter)))
    .sort((a, b) => Number(b.get('q') ?? 1) - Number(a.get('q') ?? 1));
}

function splitParameter(parameter: string): [string, string] {
  const [name = '', value = ''] = parameter.split('=', 2);
  return [name, value];
}

/** `isList` is false for a GET of one object, and also for a watch, because each of its events holds one object. */
export function negotiate(accept: string | undefined, query: URLSearchParams, isList: boolean): Format {
  for (const range of jsonRanges(accept)) {
    const kind = range.get('as');
    if (kind === undefined) return { as: 'objects' };
    if (range.get('g') !== META_GROUP || !['v1', 'v1beta1'].includes(range.get('v') ?? '')) continue;
    const apiVersion = `${META_GROUP}/${range.get('v')}`;
    if (kind === 'Table') return { as: 'table', apiVersion, include: includeIn(query) };
    if (kind !== 'PartialObjectMetadata' && kind !== 'PartialObjectMetadataList') continue;
    if (kind.endsWith('List') === isList) return { as: 'metadata', apiVersion };
    throw new StatusError(
      `you requested ${kind}, but the requested object is ${isList ? 'a list' : 'not a list'}`,
      406,
    );
  }
  throw new StatusError('Tidemark serves application/json only: add it to the Accept header', 406);
}

function includeIn(query: URLSearchParams): 'None' | 'Metadata' | 'Object' {
  const include = query.get('includeObject') || 'Metadata';
  if (include === 'None' || include === 'Metadata' || include === 'Object') return include;
  throw new StatusError(
    `Unable to convert to Table as requested: includeObject: Invalid value: ${JSON.stringify(include)}: must be 'Metadata', 'Object', 'None', or empty`,
  );
}
