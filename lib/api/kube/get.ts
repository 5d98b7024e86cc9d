import { objectKey } from '../../kube/resource.ts';
import type { ApiResponse } from '../http.ts';
import { DetailedStatusError } from '../status.ts';
import { negotiate } from './accept.ts';
import { definitionOf } from './definition.ts';
import { parseGetOptions } from './options.ts';
import { joinBytes, rendererOf } from './render.ts';
import { checkApiResource } from './selection.ts';
import { openSource, replyHeaders, viewOf, type Read } from '../../history/read/read.ts';

export async function getObject(read: Read, name: string): Promise<ApiResponse> {
  const { call, path } = read;
  const format = negotiate(call.headers['accept'], call.query, false);
  const wanted = parseGetOptions(call.query);
  const source = await openSource(read);
  const view = await viewOf(call, source, wanted);
  checkApiResource(path, view.apiResource);

  const entry = await view.get(objectKey(path.namespace, name));
  if (entry === undefined) {
    const { group, resource } = path;
    const details = { name, ...(group !== '' && { group }), kind: resource };
    throw new DetailedStatusError(`${resource}${group && `.${group}`} ${JSON.stringify(name)} not found`, 404, details);
  }
  const shape = format.as === 'table' ? await definitionOf(read, source, view.apiResource) : view.apiResource;
  const body = joinBytes(rendererOf(format, shape, source.now).single(entry), '\n');
  return { status: 200, headers: replyHeaders(source, wanted, format), body };
}
