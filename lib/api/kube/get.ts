import { viewOf } from '../../history/read/read.ts';
import { objectKey } from '../../kube/resource.ts';
import { hasRedactedValues } from '../../kube/sensitive.ts';
import { DetailedStatusError } from '../../kube/status-errors.ts';
import type { ApiResponse } from '../http.ts';
import { negotiate } from './accept.ts';
import { definitionOf } from './definition.ts';
import { parseGetOptions } from './options.ts';
import { joinBytes, rendererOf } from './render.ts';
import { sourceOf, type ObjectsRequest } from './request.ts';
import { checkApiResource } from './selection.ts';
import { replyHeaders } from './warning.ts';

export async function getObject(request: ObjectsRequest, name: string): Promise<ApiResponse> {
  const { call, path } = request;
  const format = negotiate(call.headers['accept'], call.query, false);
  const wanted = parseGetOptions(call.query);
  const source = await sourceOf(request);
  const view = await viewOf(call, source, wanted);
  checkApiResource(path, view.apiResource);

  const entry = await view.get(objectKey(path.namespace, name));
  if (entry === undefined) {
    const { group, resource } = path;
    const details = { name, ...(group !== '' && { group }), kind: resource };
    throw new DetailedStatusError(`${resource}${group && `.${group}`} ${JSON.stringify(name)} not found`, 404, details);
  }
  const apiResource = format.as === 'table' ? await definitionOf(request, source, view.apiResource) : view.apiResource;
  const body = joinBytes(rendererOf(format, apiResource, source.now).single(entry), '\n');
  return { status: 200, headers: replyHeaders(source, wanted, format, hasRedactedValues(entry.body)), body };
}
